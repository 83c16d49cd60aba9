//! Time as the store sees it. An instance's own wall clock may be minutes off.

use std::{
    ops::Add,
    sync::{
        LazyLock,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
    time::{Duration, SystemTime},
};

use time::OffsetDateTime;
use tokio::time::Instant;

/// Milliseconds since the Unix epoch, on the store's clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Timestamp(u64);

impl Timestamp {
    pub(crate) const EPOCH: Self = Self(0);
    /// The length of the stored form.
    pub(crate) const LEN: usize = 6;
    /// The end of the year 9999, which both six bytes and `time` can hold.
    const MAX: u64 = 253_402_300_799_000;

    pub(crate) fn from_millis(millis: u64) -> Self {
        Self(millis.min(Self::MAX))
    }

    pub(crate) fn as_millis(self) -> u64 {
        self.0
    }

    /// The time from `earlier` to `self`, or zero if `earlier` is later.
    pub(crate) fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0))
    }

    pub(crate) fn to_bytes(self) -> [u8; Self::LEN] {
        let [_, _, bytes @ ..] = self.0.to_be_bytes();
        bytes
    }

    pub(crate) fn from_bytes([a, b, c, d, e, f]: [u8; Self::LEN]) -> Self {
        Self::from_millis(u64::from_be_bytes([0, 0, a, b, c, d, e, f]))
    }
}

impl Add<Duration> for Timestamp {
    type Output = Self;

    /// Saturates, so that no configured duration can overflow.
    fn add(self, duration: Duration) -> Self {
        let millis = u64::try_from(duration.as_millis()).unwrap_or(u64::MAX);
        Self::from_millis(self.0.saturating_add(millis))
    }
}

impl From<Timestamp> for OffsetDateTime {
    fn from(time: Timestamp) -> Self {
        Self::UNIX_EPOCH + Duration::from_millis(time.0)
    }
}

/// Another machine's clock, kept as an offset from this machine's monotonic one.
#[derive(Debug)]
pub(crate) struct Clock {
    offset: AtomicI64,
}

/// Signed milliseconds from an origin that all clocks share.
fn ticks(instant: Instant) -> i64 {
    static ORIGIN: LazyLock<std::time::Instant> = LazyLock::new(std::time::Instant::now);
    let (instant, origin) = (instant.into_std(), *ORIGIN);
    match instant.checked_duration_since(origin) {
        Some(after) => after.as_millis() as i64,
        None => -((origin - instant).as_nanos().div_ceil(1_000_000) as i64),
    }
}

impl Clock {
    /// Starts from the local wall clock.
    pub(crate) fn new() -> Self {
        let wall = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let offset = wall.as_millis() as i64 - ticks(Instant::now());
        Self { offset: AtomicI64::new(offset) }
    }

    pub(crate) fn now(&self) -> Timestamp {
        self.at(Instant::now())
    }

    pub(crate) fn at(&self, instant: Instant) -> Timestamp {
        let millis = ticks(instant) + self.offset.load(Relaxed);
        Timestamp::from_millis(millis.try_into().unwrap_or(0))
    }

    /// Records that the other clock showed `time` at some moment between `sent` and now.
    ///
    /// The offset moves only as far as that proves it wrong, so a slow reply adds no error.
    pub(crate) fn observe(&self, sent: Instant, time: Timestamp) {
        let time = time.0 as i64;
        // Both clocks are read in whole milliseconds; the slack keeps rounding from moving it.
        let (least, most) = (time - ticks(Instant::now()) - 1, time - ticks(sent) + 1);
        let offset = self.offset.load(Relaxed);
        if !(least..=most).contains(&offset) {
            self.offset.store(offset.max(least).min(most), Relaxed);
        }
    }

    pub(crate) fn follow(&self, other: &Self) {
        self.offset.store(other.offset.load(Relaxed), Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn clock_follows_the_server_and_ignores_slow_replies() {
        let clock = Clock::new();
        let server = clock.now() + Duration::from_secs(600);
        clock.observe(Instant::now(), server);
        assert!(server.since(clock.now()) <= Duration::from_millis(1));

        let (sent, before) = (Instant::now(), clock.now());
        tokio::time::advance(Duration::from_secs(5)).await;
        clock.observe(sent, server + Duration::from_secs(1));
        assert_eq!(clock.now(), before + Duration::from_secs(5));
    }

    #[test]
    fn the_longest_duration_still_gives_a_date() {
        let end = Timestamp::from_millis(1) + Duration::MAX;
        assert_eq!(OffsetDateTime::from(end).year(), 9999);
        assert_eq!(Timestamp::from_bytes(end.to_bytes()), end);
    }
}
