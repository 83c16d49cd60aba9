//! How long entries live.

use std::time::Duration;

use super::{entry::Cached, row::Row};
use crate::clock::Timestamp;

#[derive(Clone, Copy, Debug)]
pub(super) struct Policy {
    pub(super) ttl: Duration,
    pub(super) absent_ttl: Duration,
    pub(super) stale_for: Duration,
    pub(super) idle_timeout: Option<Duration>,
    pub(super) jitter: f64,
}

/// In each method, `luck` is a random number from 0 to 1.
impl Policy {
    /// Jitter only shortens, so that the TTL stays a bound on staleness.
    pub(super) fn stamp(&self, row: Row, now: Timestamp, luck: f64) -> Cached {
        let (ttl, stale_for) = match row.is_absent() {
            true => (self.absent_ttl, Duration::ZERO),
            false => (self.ttl, self.stale_for),
        };
        let fresh_until = now + ttl.saturating_sub(ttl.mul_f64(self.jitter * luck));
        Cached { row, fresh_until, stale_until: fresh_until + stale_for }
    }

    /// When the store should forget `cached` if nobody reads it after `now`.
    pub(super) fn deadline(&self, cached: &Cached, now: Timestamp, luck: f64) -> Timestamp {
        // The extra eighth lets a busy row go that long between moves of its deadline.
        let idle_end = |idle: Duration| now + idle + idle.mul_f64(0.125 + self.jitter * luck);
        self.idle_timeout.map_or(cached.stale_until, |idle| idle_end(idle).min(cached.stale_until))
    }

    /// Whether a read at `now` must move `deadline`, for the row to last a whole idle timeout.
    pub(super) fn must_prolong(
        &self,
        cached: &Cached,
        deadline: Timestamp,
        now: Timestamp,
    ) -> bool {
        self.idle_timeout.is_some_and(|idle| deadline < (now + idle).min(cached.stale_until))
    }

    /// No entry outlives this.
    pub(super) fn longest_life(&self) -> Duration {
        self.ttl.saturating_add(self.stale_for).max(self.absent_ttl)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_row_outlasts_its_idle_timeout_but_never_its_ttl(
            seconds in [1..10_000_u64, 0..100, 1..10_000], jitter in 0.0..=0.5, luck in 0.0..1.0,
        ) {
            let [ttl, stale_for, idle] = seconds.map(Duration::from_secs);
            let policy = Policy { ttl, absent_ttl: ttl, stale_for, idle_timeout: Some(idle), jitter };
            let now = Timestamp::from_millis(1000);
            let cached = policy.stamp(Row { value: "row".into(), ..Row::default() }, now, luck);
            prop_assert!((now + ttl / 2..=now + ttl).contains(&cached.fresh_until));
            let deadline = policy.deadline(&cached, now, luck);
            prop_assert!(deadline <= now + policy.longest_life());
            prop_assert!(!policy.must_prolong(&cached, deadline, now + idle / 8));
        }
    }
}
