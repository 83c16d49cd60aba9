//! The [`RateLimiter`] handle.

use std::{fmt, num::NonZeroUsize, sync::Arc, time::Duration};

use tokio::time::Instant;

use super::{
    Allowance, LimitError, RateLimiterBuilder,
    allowance::Policy,
    bucket::{Quota, Take, version_1},
    local::LocalBuckets,
    siblings::Registration,
};
use crate::{Error, ErrorKind, Key, Result, Store, key::Prefix, outage::Outages};

/// How long instances that write version 1 may go on after this one has started.
const ROLLOUT: Duration = Duration::from_secs(3600);

/// A token bucket for each key, shared by every instance. Clones are cheap and share all state.
///
/// ```
/// use std::time::Duration;
///
/// use cloakroom::{Store, limit::{LimitError, RateLimiter}};
///
/// # #[tokio::main] async fn main() -> Result<(), LimitError> {
/// let hour = Duration::from_secs(3600);
/// let exports = RateLimiter::builder(Store::memory(), "exports").quota(2, hour).build()?;
/// assert_eq!(exports.check("account-7").await?.remaining(), 1);
/// assert_eq!(exports.check("account-7").await?.remaining(), 0);
/// assert!(matches!(exports.check("account-7").await, Err(LimitError::Exceeded(_))));
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct RateLimiter(Arc<Inner>);

struct Inner {
    store: Store,
    prefix: Prefix,
    policy: Arc<Policy>,
    registration: Registration,
    local: LocalBuckets,
    outages: Arc<Outages>,
    /// By then every bucket of version 1 has refilled, and is no longer looked for.
    version_1_ends: Instant,
}

/// The last part of a bucket's key.
pub(super) struct BucketName {
    pub(super) current: String,
    /// What version 1 called the same client's bucket, if it had one.
    pub(super) version_1: Option<String>,
}

impl BucketName {
    pub(super) fn unchanged(name: String) -> Self {
        Self { version_1: Some(name.clone()), current: name }
    }
}

impl RateLimiter {
    /// Starts a limiter whose keys begin with `limit:<table>:`.
    ///
    /// Limiters with the same table and the same quota share their buckets.
    pub fn builder(store: Store, table: impl Into<String>) -> RateLimiterBuilder {
        RateLimiterBuilder::new(store, table.into())
    }

    pub(super) fn new(store: Store, table: &str, quota: Quota, local_keys: NonZeroUsize) -> Self {
        let prefix = store.prefix("limit", table);
        Self(Arc::new(Inner {
            registration: Registration::new(prefix.key(""), quota),
            policy: Arc::new(Policy { name: table.to_owned(), quota }),
            local: LocalBuckets::new(quota, local_keys),
            outages: Outages::new(format!("the rate limit {table:?} holds per instance")),
            version_1_ends: Instant::now() + ROLLOUT + Duration::from_millis(quota.period_ms),
            prefix,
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
        self.check_named(BucketName::unchanged(key.to_string()), cost)
    }

    pub(super) async fn check_named(
        &self,
        name: BucketName,
        cost: u32,
    ) -> Result<Allowance, LimitError> {
        let Inner { store, prefix, policy, local, .. } = &*self.0;
        let tokens = policy.quota.tokens;
        if cost > tokens {
            let message = format!("a cost of {cost} is above the whole quota of {tokens}");
            return Err(Error::new(ErrorKind::InvalidInput, message).into());
        }
        // A name's own `#` is escaped, so no key of version 1 looks like this.
        let key = Key::foreign(format!("{}#2", prefix.key(&name.current)).into());
        let debt = match self.0.take_shared(&key, name.version_1, cost).await? {
            Some(debt) => {
                local.follow(&key, debt, cost, store.now());
                debt
            }
            None => local.take(&key, cost, store.now()),
        };
        Allowance::judge(policy.clone(), debt, cost)
    }
}

impl Inner {
    /// Gives the debt that the shared bucket had, or nothing in an outage.
    async fn take_shared(
        &self,
        key: &Key,
        old_name: Option<String>,
        cost: u32,
    ) -> Result<Option<f64>> {
        let Self { store, outages, .. } = self;
        let (quota, others) = (self.policy.quota, self.registration.other_quotas());
        let deadline = store.deadline();
        let unshared = self.local.unshared_debt(key, store.now());
        let mut floor = unshared.unwrap_or_default();
        if let Some(old_name) = old_name
            && unshared.is_some()
            && store.has_redis()
            && Instant::now() < self.version_1_ends
        {
            let key = self.prefix.key(&old_name);
            let read = version_1::read(store, &key, deadline);
            if let Some(Some(old)) = outages.attempt(store, &key, read, probe).await? {
                floor = floor.max(old.debt(quota, others, store.now()));
            }
        }
        let take = Take { quota, cost, floor, others }.run(store, key, deadline);
        outages.attempt(store, key, take, probe).await
    }
}

/// Any read will do that does not mind what the key holds.
async fn probe(store: Store, key: Key) -> Result<()> {
    version_1::read(&store, &key, store.deadline()).await.map(drop)
}

impl fmt::Debug for RateLimiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RateLimiter").field("policy", &self.0.policy).finish_non_exhaustive()
    }
}
