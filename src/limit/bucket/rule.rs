//! The arithmetic of a token bucket.
//!
//! A bucket counts *debt*, the tokens that are missing, so that a full one needs no key. Debt is
//! kept in parts, as many to a token as the period has milliseconds. Each millisecond then pays
//! off a whole number of parts, and nothing is rounded. The numbers are doubles, as in Lua.

use std::time::Duration;

use crate::clock::Timestamp;

/// A bucket's size, and the time in which it refills from empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Quota {
    pub(crate) tokens: u32,
    pub(crate) period_ms: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Bucket {
    pub(crate) debt: f64,
    pub(crate) at: Timestamp,
}

impl Quota {
    /// What `tokens` add to the debt.
    pub(crate) fn price(self, tokens: u32) -> f64 {
        f64::from(tokens) * self.period_ms as f64
    }

    /// The same number of tokens as `debt`, which was counted in `parts` to a token.
    pub(crate) fn convert(self, debt: f64, parts: f64) -> f64 {
        debt * (self.price(1) / parts)
    }

    /// The highest debt at which `cost` tokens can still be taken.
    pub(crate) fn ceiling(self, cost: u32) -> f64 {
        self.price(self.tokens) - self.price(cost)
    }

    /// The debt after taking `cost` tokens, if the bucket has them.
    pub(crate) fn charge(self, debt: f64, cost: u32) -> Option<f64> {
        (debt <= self.ceiling(cost)).then(|| debt + self.price(cost))
    }

    pub(crate) fn remaining(self, debt: f64) -> u32 {
        ((self.price(self.tokens) - debt) / self.price(1)) as u32
    }

    /// How long it takes until the bucket holds `tokens`.
    pub(crate) fn wait_for(self, tokens: u32, debt: f64) -> Duration {
        Duration::from_millis(((debt - self.ceiling(tokens)) / f64::from(self.tokens)).ceil() as u64)
    }
}

impl Bucket {
    pub(crate) fn debt_at(self, now: Timestamp, quota: Quota) -> f64 {
        let paid = now.since(self.at).as_millis() as f64 * f64::from(quota.tokens);
        (self.debt.min(quota.price(quota.tokens)) - paid).max(0.0)
    }

    /// Takes `cost` tokens if they are there. Gives the debt that it found, as `take.lua` does.
    pub(crate) fn take(&mut self, quota: Quota, cost: u32, now: Timestamp) -> f64 {
        let found = self.debt_at(now, quota);
        *self = Self { debt: quota.charge(found, cost).unwrap_or(found), at: now };
        found
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    fn admits(bucket: &mut Bucket, quota: Quota, cost: u32, now: Timestamp) -> bool {
        quota.charge(bucket.take(quota, cost, now), cost).is_some()
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_full_bucket_gives_exactly_its_size(tokens in 1..2000_u32, period_ms in 1..1_u64 << 35) {
            let (quota, mut bucket) = (Quota { tokens, period_ms }, Bucket::default());
            let now = Timestamp::from_millis(1);
            for left in (0..tokens).rev() {
                prop_assert!(admits(&mut bucket, quota, 1, now));
                prop_assert_eq!(quota.remaining(bucket.debt), left);
            }
            prop_assert!(!admits(&mut bucket, quota, 1, now));
        }

        #[test]
        fn no_stretch_of_time_gives_more_than_the_size_and_the_refill(
            tokens in 3..20_u32,
            period_ms in 1..500_u64,
            steps in prop::collection::vec((0..30_u64, 1..=3_u32), 0..80),
        ) {
            let (quota, mut bucket) = (Quota { tokens, period_ms }, Bucket::default());
            let (mut now, mut taken) = (0, Vec::new());
            for (pause, cost) in steps {
                now += pause;
                if admits(&mut bucket, quota, cost, Timestamp::from_millis(now)) {
                    taken.push((now, u64::from(cost)));
                    let mut sum = 0;
                    for (then, cost) in taken.iter().rev() {
                        sum += cost;
                        prop_assert!(sum * period_ms <= u64::from(tokens) * (period_ms + now - then));
                    }
                }
            }
        }

        #[test]
        fn the_wait_is_enough_and_no_longer_than_needed(
            tokens in 3..5000_u32, period_ms in 1..1_u64 << 32, cost in 1..=3_u32,
        ) {
            let quota = Quota { tokens, period_ms };
            let mut bucket = Bucket { debt: quota.price(tokens), at: Timestamp::default() };
            let wait = quota.wait_for(cost, bucket.debt).as_millis() as u64;
            prop_assert!(!admits(&mut bucket, quota, cost, Timestamp::from_millis(wait - 1)));
            prop_assert!(admits(&mut bucket, quota, cost, Timestamp::from_millis(wait)));
        }
    }
}
