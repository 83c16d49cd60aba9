//! Settings of a [`Cache`].

use std::{fmt, marker::PhantomData, ops::RangeInclusive, sync::Arc, time::Duration};

use super::{
    Cache, Shards,
    flight::Groups,
    local::Local,
    permits::Permits,
    policy::Policy,
    shards::Layout,
    shared::{Limits, Shared},
};
use crate::{
    Error, Result,
    outage::Outages,
    settings::{self, Setting},
};

const TTL: Duration = Duration::from_secs(300);
const TTL_WITH_IDLE_TIMEOUT: Duration = Duration::from_secs(24 * 3600);
const ABSENT_TTL: Duration = Duration::from_secs(30);
const LONGEST: Duration = Duration::from_secs(3650 * 24 * 3600);
const TIMES: RangeInclusive<Duration> = Duration::from_millis(1)..=LONGEST;

/// Configures a [`Cache`]. Start with [`Cache::builder`].
#[must_use]
pub struct CacheBuilder<T> {
    shards: Shards,
    table: String,
    ttl: Option<Duration>,
    absent_ttl: Option<Duration>,
    stale_for: Duration,
    idle_timeout: Option<Duration>,
    jitter: f64,
    limits: Limits,
    local: Option<(Duration, usize)>,
    #[cfg(feature = "bloom")]
    filter: Option<crate::bloom::BloomFilter>,
    values: PhantomData<fn() -> T>,
}

impl<T> CacheBuilder<T> {
    pub(super) fn new(shards: Shards, table: String) -> Self {
        Self {
            shards,
            table,
            ttl: None,
            absent_ttl: None,
            stale_for: Duration::ZERO,
            idle_timeout: None,
            jitter: 0.1,
            limits: Limits {
                lease: Duration::from_secs(3),
                load_timeout: Duration::from_secs(30),
                max_loads: 32,
                max_value_size: 8 << 20,
            },
            local: None,
            #[cfg(feature = "bloom")]
            filter: None,
            values: PhantomData,
        }
    }

    /// How long a row stays fresh at most. Default: 5 minutes, or 24 hours with an idle timeout.
    pub fn ttl(mut self, ttl: Duration) -> Self {
        self.ttl = Some(ttl);
        self
    }

    /// How long it is remembered that a row does not exist. Default: 30 seconds, or `ttl` if less.
    pub fn absent_ttl(mut self, ttl: Duration) -> Self {
        self.absent_ttl = Some(ttl);
        self
    }

    /// Shortens each TTL by a random share of up to this, from 0 to 0.5, so that rows loaded
    /// together do not expire together. Default: 0.1.
    pub fn jitter(mut self, share: f64) -> Self {
        self.jitter = share;
        self
    }

    /// For this long after its TTL, a row is still served to everyone but the one caller who
    /// refreshes it, and to that one too if its loader fails. An invalidated row never is.
    /// Default: zero.
    pub fn serve_stale_for(mut self, time: Duration) -> Self {
        self.stale_for = time;
        self
    }

    /// Drops a row from Redis soon after it has gone unread for this long. Default: none.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.idle_timeout = Some(timeout);
        self
    }

    /// How many loaders this instance runs at once, with or without Redis. Default: 32.
    ///
    /// A loader that reads a cache itself lends its place to the load that this starts.
    pub fn max_concurrent_loads(mut self, loads: usize) -> Self {
        self.limits.max_loads = loads;
        self
    }

    /// How long a loader may run, and a caller may wait for other loads. Default: 30 seconds.
    pub fn load_timeout(mut self, timeout: Duration) -> Self {
        self.limits.load_timeout = timeout;
        self
    }

    /// How soon the load of an instance that died is taken over. A live one renews its lease.
    /// Default: 3 seconds.
    pub fn lease(mut self, length: Duration) -> Self {
        self.limits.lease = length;
        self
    }

    /// A value with more bytes of JSON than this is returned, but not cached. Default: 8 MiB.
    pub fn max_value_size(mut self, bytes: usize) -> Self {
        self.limits.max_value_size = bytes;
        self
    }

    /// Also keeps about `max_bytes` of rows in this process. Default: none.
    ///
    /// A change made through this cache or its clones shows at once, and any other within
    /// `max_staleness`.
    pub fn local_tier(mut self, max_staleness: Duration, max_bytes: usize) -> Self {
        self.local = Some((max_staleness, max_bytes));
        self
    }

    /// Answers `None`, with no load and no entry, for keys that `filter` calls absent.
    /// Each call that invalidates or writes a key adds it to the filter. Default: none.
    #[cfg(feature = "bloom")]
    pub fn filter(mut self, filter: crate::bloom::BloomFilter) -> Self {
        self.filter = Some(filter);
        self
    }

    /// Checks the settings. It costs no round trip.
    pub fn build(self) -> Result<Cache<T>> {
        let ttl = self.ttl.unwrap_or(self.idle_timeout.map_or(TTL, |_| TTL_WITH_IDLE_TIMEOUT));
        let policy = Policy {
            ttl,
            absent_ttl: self.absent_ttl.unwrap_or(ABSENT_TTL.min(ttl)),
            stale_for: self.stale_for,
            idle_timeout: self.idle_timeout,
            jitter: self.jitter,
        };
        self.check(&policy)?;
        let shared = Shared {
            layout: Layout::new(self.shards, &self.table)?,
            outages: Outages::new(format!("the cache {:?} loads every row", self.table)),
            table: self.table.into(),
            policy,
            limits: self.limits,
            local: self.local.map(|(staleness, bytes)| Local::new(staleness, bytes as u64)),
            #[cfg(feature = "bloom")]
            filter: self.filter,
            permits: Permits::new(self.limits.max_loads),
            turns: Groups::new(),
            flights: Groups::new(),
            queues: Groups::new(),
            pending: Default::default(),
            ticks: Default::default(),
            log: Default::default(),
            stale_log: Default::default(),
        };
        Ok(Cache { shared: Arc::new(shared), values: PhantomData })
    }

    fn check(&self, policy: &Policy) -> Result<()> {
        let Policy { ttl, idle_timeout, jitter, .. } = *policy;
        settings::name("the cache's table", &self.table)?;
        settings::within("ttl", ttl, TIMES)?;
        settings::within("absent_ttl", policy.absent_ttl, TIMES)?;
        settings::within("serve_stale_for", policy.stale_for, Duration::ZERO..=LONGEST)?;
        settings::within("load_timeout", self.limits.load_timeout, TIMES)?;
        settings::within("lease", self.limits.lease, TIMES)?;
        settings::within("max_concurrent_loads", self.limits.max_loads, 1..)?;
        settings::within("max_value_size", self.limits.max_value_size, 1..)?;
        if let Some(idle) = idle_timeout {
            settings::within("idle_timeout", idle, TIMES)?;
        }
        if let Some((staleness, bytes)) = self.local {
            settings::within("the local tier's max_staleness", staleness, TIMES)?;
            settings::within("the local tier's max_bytes", bytes, 1..)?;
        }
        let fault = match (idle_timeout, self.local) {
            _ if !(0.0..=0.5).contains(&jitter) => {
                format!("jitter is {jitter}; set it between 0 and 0.5 (10% is 0.1)")
            }
            (Some(idle), _) if idle > ttl => format!(
                "idle_timeout ({}) is longer than ttl ({}); raise ttl",
                idle.show(),
                ttl.show()
            ),
            (Some(idle), Some((staleness, _))) if staleness >= idle => format!(
                "rows read from the local tier for {} would seem idle to Redis; \
                 raise idle_timeout ({})",
                staleness.show(),
                idle.show()
            ),
            _ => return Ok(()),
        };
        Err(Error::config(fault))
    }
}

impl<T> fmt::Debug for CacheBuilder<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CacheBuilder").field("table", &self.table).finish_non_exhaustive()
    }
}
