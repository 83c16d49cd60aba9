//! Settings of a [`RateLimiter`].

use std::{num::NonZeroUsize, ops::RangeInclusive, time::Duration};

use super::RateLimiter;
use crate::{Error, Result, Store, limit::bucket::Quota, settings};

const PERIODS: RangeInclusive<Duration> =
    Duration::from_millis(1)..=Duration::from_secs(3660 * 24 * 3600);

/// Configures a [`RateLimiter`]. Start with [`RateLimiter::builder`].
#[derive(Clone, Debug)]
#[must_use]
pub struct RateLimiterBuilder {
    store: Store,
    table: String,
    quota: Option<(u32, Duration)>,
    max_local_keys: usize,
}

impl RateLimiterBuilder {
    pub(super) fn new(store: Store, table: String) -> Self {
        Self { store, table, quota: None, max_local_keys: 65_536 }
    }

    /// Gives each key a bucket of `tokens`, which refills evenly and from empty takes `per`.
    ///
    /// There is no default. `per` is rounded up to whole milliseconds.
    pub fn quota(mut self, tokens: u32, per: Duration) -> Self {
        self.quota = Some((tokens, per));
        self
    }

    /// How many keys this instance keeps a bucket for, to limit by during an outage. Past that,
    /// it forgets the one that was checked longest ago. Default: 65,536.
    pub fn max_local_keys(mut self, keys: usize) -> Self {
        self.max_local_keys = keys;
        self
    }

    /// Checks the settings. A wrong one is a [`Config`](crate::ErrorKind::Config) error.
    pub fn build(self) -> Result<RateLimiter> {
        settings::name("the rate limiter's table", &self.table)?;
        let Some((tokens, per)) = self.quota else {
            return Err(Error::config("the rate limiter has no quota; call quota(tokens, per)"));
        };
        settings::within("the quota", tokens, 1..)?;
        settings::within("the quota's period", per, PERIODS)?;
        let Some(max_local_keys) = NonZeroUsize::new(self.max_local_keys) else {
            return Err(Error::config(
                "max_local_keys is 0, so an outage would lift the limit; raise it",
            ));
        };
        let quota = Quota { tokens, period_ms: per.as_nanos().div_ceil(1_000_000) as u64 };
        Ok(RateLimiter::new(self.store, &self.table, quota, max_local_keys))
    }
}
