//! This instance's own buckets, which decide during an outage.

use std::{
    hash::{BuildHasher, RandomState},
    num::NonZeroUsize,
};

use lru::LruCache;
use parking_lot::Mutex;

use crate::{
    Key,
    clock::Timestamp,
    limit::bucket::{Bucket, Quota},
};

pub(super) struct LocalBuckets {
    quota: Quota,
    /// Keys are kept as keyed hashes, so that long ones take no more room.
    hasher: RandomState,
    buckets: Mutex<LruCache<u64, Local>>,
}

#[derive(Default)]
struct Local {
    bucket: Bucket,
    /// Whether the shared bucket knows of everything that this one does.
    is_in_step: bool,
}

impl LocalBuckets {
    pub(super) fn new(quota: Quota, max_keys: NonZeroUsize) -> Self {
        Self { quota, hasher: RandomState::new(), buckets: Mutex::new(LruCache::sparse(max_keys)) }
    }

    /// Takes `cost` tokens if they are there, and gives the debt that it found.
    pub(super) fn take(&self, key: &Key, cost: u32, now: Timestamp) -> f64 {
        self.with(key, |local| {
            local.is_in_step = false;
            local.bucket.take(self.quota, cost, now)
        })
    }

    /// The debt here, if the key is new to this instance or was last checked during an outage.
    pub(super) fn unshared_debt(&self, key: &Key, now: Timestamp) -> Option<f64> {
        self.with(key, |local| (!local.is_in_step).then(|| local.bucket.debt_at(now, self.quota)))
    }

    /// Takes in what the shared bucket answered, so that an outage hands no one a fresh quota.
    pub(super) fn follow(&self, key: &Key, found: f64, cost: u32, now: Timestamp) {
        let shared = self.quota.charge(found, cost).unwrap_or(found);
        // Answers may be handled out of order.
        self.with(key, |local| {
            let debt = shared.max(local.bucket.debt_at(now, self.quota));
            *local = Local { bucket: Bucket { debt, at: now }, is_in_step: true };
        });
    }

    fn with<T>(&self, key: &Key, change: impl FnOnce(&mut Local) -> T) -> T {
        let hash = self.hasher.hash_one(key);
        change(self.buckets.lock().get_or_insert_mut(hash, Local::default))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_keys_neither_grows_the_map_nor_frees_a_busy_key() {
        let quota = Quota { tokens: 1, period_ms: 1000 };
        let local = LocalBuckets::new(quota, NonZeroUsize::new(100).unwrap());
        let (busy, now) = (Key::new("a", "b", "busy"), Timestamp::default());
        local.take(&busy, 1, now);
        for number in 0..5000 {
            local.take(&Key::new("a", "b", number), 1, now);
            if number % 50 == 0 {
                assert_eq!(local.take(&busy, 1, now), quota.price(1));
            }
        }
        assert_eq!(local.buckets.lock().len(), 100);
    }
}
