//! Letting other instances in at a key that this one keeps writing.
//!
//! A conditional write goes to whoever is quickest, and the winner cannot see that others are
//! losing. So an instance that has been winning at a key for a while stands back, long enough for
//! one that is further from Redis to read and write.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use xxhash_rust::xxh3::xxh3_64;

use crate::Key;

const LONGEST_STREAK: Duration = Duration::from_millis(150);
const PAUSE: Duration = Duration::from_millis(35);
/// Few keys are that busy at once. One that loses its slot only starts its streak anew.
const SLOTS: usize = 64;

pub(super) struct FairnessBackoff([Mutex<Option<Streak>>; SLOTS]);

struct Streak {
    key_hash: u64,
    began: Instant,
    last_win: Instant,
}

impl Streak {
    /// A gap as long as the pause has already given the others their chance.
    fn goes_on(&self, key_hash: u64, now: Instant) -> bool {
        self.key_hash == key_hash && now - self.last_win < PAUSE
    }
}

impl FairnessBackoff {
    pub(super) fn new() -> Self {
        Self([const { Mutex::new(None) }; SLOTS])
    }

    pub(super) fn won(&self, key: &Key, now: Instant) {
        let key_hash = xxh3_64(key.bytes());
        let mut streak = self.0[key_hash as usize % SLOTS].lock();
        let began = streak
            .as_ref()
            .filter(|streak| streak.goes_on(key_hash, now))
            .map_or(now, |streak| streak.began);
        *streak = Some(Streak { key_hash, began, last_win: now });
    }

    /// Until when to stand back before the next write, if the streak is over.
    pub(super) fn pause(&self, key: &Key, now: Instant) -> Option<Instant> {
        let key_hash = xxh3_64(key.bytes());
        let streak = self.0[key_hash as usize % SLOTS].lock();
        let is_over = |streak: &&Streak| {
            streak.goes_on(key_hash, now) && now - streak.began >= LONGEST_STREAK
        };
        streak.as_ref().filter(is_over).map(|streak| streak.last_win + PAUSE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_unbroken_run_of_wins_leads_to_a_pause() {
        let pauses_with_wins_every = |gap: Duration| {
            let (backoff, key, start) =
                (FairnessBackoff::new(), Key::new("a", "b", "c"), Instant::now());
            (0..100).map(|count| start + gap * count).any(|now| {
                backoff.won(&key, now);
                backoff.pause(&key, now) == Some(now + PAUSE)
            })
        };
        assert!(pauses_with_wins_every(PAUSE / 2));
        assert!(!pauses_with_wins_every(PAUSE));
    }
}
