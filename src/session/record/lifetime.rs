//! How long a session lives.

use std::time::Duration;

use crate::{
    clock::Timestamp,
    codec::wire::{Reader, Writer},
};

/// A deadline moves in steps of this fraction of the idle timeout, so most reads write nothing.
const STEPS: u32 = 60;
/// However it is configured, no instance trusts an older check. Revocation relies on that.
pub(crate) const LONGEST_CHECK_INTERVAL: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Timeouts {
    pub(crate) idle: Duration,
    pub(crate) absolute: Duration,
    pub(crate) remember: Duration,
}

/// How one session expires.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Expiry {
    Default,
    Remembered,
    Idle(Duration),
    At(Timestamp),
    /// Like `Default`, with timeouts of its own.
    Custom {
        idle: Duration,
        absolute: Duration,
    },
}

impl Expiry {
    /// Whether the cookie must outlive the browser.
    pub(crate) fn is_persistent(self) -> bool {
        !matches!(self, Self::Default | Self::Custom { .. })
    }

    pub(crate) fn from_tower(expiry: Option<tower_sessions::Expiry>, now: Timestamp) -> Self {
        use tower_sessions::Expiry::{AtDateTime, OnInactivity, OnSessionEnd};
        let span = |span: time::Duration| Duration::try_from(span).unwrap_or_default();
        match expiry {
            None | Some(OnSessionEnd) => Self::Default,
            Some(OnInactivity(idle)) => Self::Idle(span(idle)),
            // The app got the date from this instance's clock, which the store's may differ from.
            Some(AtDateTime(date)) => Self::At(now + span(date - time::OffsetDateTime::now_utc())),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Lifetime {
    /// When the session was created, or its user last signed in.
    pub(crate) started: Timestamp,
    /// No activity moves the deadline past this.
    pub(crate) limit: Timestamp,
    pub(crate) expiry: Expiry,
}

impl Lifetime {
    pub(crate) fn new(started: Timestamp, expiry: Expiry, timeouts: &Timeouts) -> Self {
        // Asking for more than the absolute timeout is a way of saying "remember me".
        let longest = started + timeouts.remember.max(timeouts.absolute);
        let limit = match expiry {
            Expiry::Remembered => longest,
            Expiry::Idle(idle) if idle > timeouts.absolute => longest,
            Expiry::At(time) => time.min(longest),
            Expiry::Custom { absolute, .. } => (started + absolute).min(longest),
            Expiry::Default | Expiry::Idle(_) => started + timeouts.absolute,
        };
        Self { started, limit, expiry }
    }

    fn idle(&self, timeouts: &Timeouts) -> Duration {
        match self.expiry {
            Expiry::Default => timeouts.idle,
            Expiry::Idle(idle) | Expiry::Custom { idle, .. } => idle,
            Expiry::Remembered | Expiry::At(_) => Duration::MAX,
        }
    }

    /// The deadline of a session that is active at `now`.
    pub(crate) fn deadline(&self, now: Timestamp, timeouts: &Timeouts) -> Timestamp {
        (now + self.idle(timeouts)).min(self.limit)
    }

    /// Where activity at `now` moves `deadline`: forward by at least a step, or not at all.
    pub(crate) fn slide(
        &self,
        deadline: Timestamp,
        now: Timestamp,
        timeouts: &Timeouts,
    ) -> Timestamp {
        let target = self.deadline(now, timeouts);
        let due = target == self.limit || target.since(deadline) >= self.idle(timeouts) / STEPS;
        if due { target.max(deadline) } else { deadline }
    }

    /// How often an active session is checked against its user's index and noted as seen.
    pub(crate) fn check_interval(&self, timeouts: &Timeouts) -> Duration {
        (self.idle(timeouts).min(timeouts.idle) / STEPS).min(LONGEST_CHECK_INTERVAL)
    }

    pub(crate) fn read(reader: &mut Reader<'_>) -> Option<Self> {
        let (started, limit) = (reader.time()?, reader.time()?);
        let expiry = match reader.byte()? {
            0 => Expiry::Default,
            1 => Expiry::Remembered,
            2 => Expiry::Idle(read_duration(reader)?),
            3 => Expiry::At(reader.time()?),
            4 => Expiry::Custom { idle: read_duration(reader)?, absolute: read_duration(reader)? },
            _ => return None,
        };
        Some(Self { started, limit, expiry })
    }

    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        out.time(self.started);
        out.time(self.limit);
        match self.expiry {
            Expiry::Default => out.push(0),
            Expiry::Remembered => out.push(1),
            Expiry::Idle(idle) => {
                out.push(2);
                write_duration(idle, out);
            }
            Expiry::At(time) => {
                out.push(3);
                out.time(time);
            }
            Expiry::Custom { idle, absolute } => {
                out.push(4);
                write_duration(idle, out);
                write_duration(absolute, out);
            }
        }
    }
}

fn read_duration(reader: &mut Reader<'_>) -> Option<Duration> {
    reader.number().map(Duration::from_millis)
}

fn write_duration(duration: Duration, out: &mut Vec<u8>) {
    out.number(duration.as_millis().try_into().unwrap_or(u64::MAX));
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    const TIMEOUTS: Timeouts = Timeouts {
        idle: Duration::from_secs(1800),
        absolute: Duration::from_secs(86_400),
        remember: Duration::from_secs(30 * 86_400),
    };

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_deadline_only_moves_forward_and_never_past_the_limit(
            // Gaps between requests, on clocks that may be ten minutes behind.
            gaps in proptest::collection::vec((0..1_700_000_u64, 0..600_000_u64), 1..200),
        ) {
            let start = Timestamp::from_millis(1_000_000);
            let lifetime = Lifetime::new(start, Expiry::Default, &TIMEOUTS);
            let (mut now, mut deadline) = (start.as_millis(), lifetime.deadline(start, &TIMEOUTS));
            for (gap, skew) in gaps {
                now += gap;
                let seen = Timestamp::from_millis(now - skew);
                let moved = lifetime.slide(deadline, seen, &TIMEOUTS);
                prop_assert!(deadline <= moved && moved <= start + TIMEOUTS.absolute);
                prop_assert!(lifetime.deadline(seen, &TIMEOUTS).since(moved) < TIMEOUTS.idle / STEPS);
                deadline = moved;
            }
        }
    }

    #[test]
    fn a_deadline_moves_at_most_once_a_step() {
        let start = Timestamp::default();
        let lifetime = Lifetime::new(start, Expiry::Default, &TIMEOUTS);
        let deadline = lifetime.deadline(start, &TIMEOUTS);
        let after =
            |seconds| lifetime.slide(deadline, start + Duration::from_secs(seconds), &TIMEOUTS);
        assert_eq!(after(29), deadline);
        assert_eq!(after(30), deadline + Duration::from_secs(30));
    }

    #[test]
    fn no_expiry_outlasts_a_remembered_session() {
        let start = Timestamp::default();
        let limit = |expiry| Lifetime::new(start, expiry, &TIMEOUTS).limit;
        assert_eq!(limit(Expiry::Idle(Duration::from_secs(600))), start + TIMEOUTS.absolute);
        assert_eq!(limit(Expiry::Idle(Duration::MAX)), start + TIMEOUTS.remember);
        assert_eq!(limit(Expiry::At(start + Duration::MAX)), start + TIMEOUTS.remember);
    }
}
