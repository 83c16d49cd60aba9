//! The [`RateLimiter`] handle.

use std::{fmt, num::NonZeroUsize, sync::Arc};

use super::{Allowance, LimitError, RateLimiterBuilder, allowance::Policy, local::LocalBuckets};
use crate::{
    Error, ErrorKind, Key, Result, Store,
    key::Prefix,
    limit::bucket::{self, Quota},
    outage::Outages,
};

/// A token bucket for each key, shared by every instance. Clones are cheap and share all state.
#[derive(Clone)]
pub struct RateLimiter(Arc<Inner>);

struct Inner {
    store: Store,
    table: Prefix,
    policy: Arc<Policy>,
    local: LocalBuckets,
    outages: Arc<Outages>,
}

impl RateLimiter {
    /// Starts a limiter whose keys are `limit:<table>:<key>`. Give each limit a table of its own.
    pub fn builder(store: Store, table: impl Into<String>) -> RateLimiterBuilder {
        RateLimiterBuilder::new(store, table.into())
    }

    pub(super) fn new(store: Store, table: &str, quota: Quota, local_keys: NonZeroUsize) -> Self {
        Self(Arc::new(Inner {
            table: store.prefix("limit", table),
            policy: Arc::new(Policy { name: table.to_owned(), quota }),
            local: LocalBuckets::new(quota, local_keys),
            outages: Outages::new(format!("the rate limit {table:?} holds per instance")),
            store,
        }))
    }

    /// Takes one token from the bucket of `key`, in one round trip. A refusal takes nothing.
    ///
    /// While Redis fails, this instance's own bucket decides, so an outage is not an error.
    /// A call that is cancelled may have taken its token.
    ///
    /// It fails with [`LimitError::Exceeded`] if the bucket is empty, and with
    /// [`LimitError::Store`] if the key is too long or a newer release wrote the bucket.
    pub fn check(
        &self,
        key: impl fmt::Display,
    ) -> impl Future<Output = Result<Allowance, LimitError>> + Send {
        self.check_n(key, 1)
    }

    /// Like [`check`](Self::check), but takes `cost` tokens, all or none. A cost of 0 only looks.
    ///
    /// A cost above the quota could never be met, and is an
    /// [`InvalidInput`](ErrorKind::InvalidInput) error.
    pub fn check_n(
        &self,
        key: impl fmt::Display,
        cost: u32,
    ) -> impl Future<Output = Result<Allowance, LimitError>> + Send {
        self.0.check(self.0.table.key(&key.to_string()), cost)
    }
}

impl Inner {
    async fn check(&self, key: Key, cost: u32) -> Result<Allowance, LimitError> {
        let tokens = self.policy.quota.tokens;
        if cost > tokens {
            let message = format!("a cost of {cost} is above the whole quota of {tokens}");
            return Err(Error::new(ErrorKind::InvalidInput, message).into());
        }
        let debt = match self.take_shared(&key, cost).await? {
            Some(debt) => {
                self.local.follow(&key, debt, cost, self.store.now());
                debt
            }
            None => self.local.take(&key, cost, self.store.now()),
        };
        Allowance::judge(self.policy.clone(), debt, cost)
    }

    /// Gives the debt that the shared bucket had, or nothing in an outage.
    async fn take_shared(&self, key: &Key, cost: u32) -> Result<Option<f64>> {
        let quota = self.policy.quota;
        let probe = move |store: Store, key| async move {
            bucket::take(&store, &key, quota, 0).await.map(drop)
        };
        self.outages
            .attempt(&self.store, key, bucket::take(&self.store, key, quota, cost), probe)
            .await
    }
}

impl fmt::Debug for RateLimiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RateLimiter").field("policy", &self.0.policy).finish_non_exhaustive()
    }
}
