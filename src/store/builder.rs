//! Settings of a [`Store`].

use std::{sync::Arc, time::Duration};

use super::{
    Credentials, Store,
    memory::Memory,
    redis::{Limits, Redis, Settings, credentials::Provider},
};
use crate::{Result, key::Prefix, settings::within};

const LONGEST_TIMEOUT: Duration = Duration::from_secs(3600);

/// Configures a [`Store`]. Start with [`Store::builder`].
#[derive(Clone, Debug)]
#[must_use]
pub struct StoreBuilder {
    namespace: Option<String>,
    settings: Settings,
}

impl StoreBuilder {
    pub(super) fn new() -> Self {
        let settings = Settings {
            limits: Limits { timeout: Duration::from_secs(1), max_pending: 16_384 },
            credentials: None,
            #[cfg(feature = "tls")]
            tls: None,
        };
        Self { namespace: None, settings }
    }

    /// Puts `namespace:` before every key, so that apps can share a Redis. Default: none.
    pub fn namespace(mut self, namespace: impl Into<String>) -> Self {
        self.namespace = Some(namespace.into());
        self
    }

    /// How long one call, such as a login, may wait for Redis before it fails. Default: 1 second.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.settings.limits.timeout = timeout;
        self
    }

    /// How many operations of one kind may wait on a connection. Any more fail at once.
    /// Default: 16,384.
    pub fn max_pending(mut self, operations: usize) -> Self {
        self.settings.limits.max_pending = operations;
        self
    }

    /// Signs in to Redis with what `fetch` gives, for tokens that expire. Default: the user name
    /// and password in the URL, which this replaces. Sentinels keep their own.
    ///
    /// `fetch` is called at start-up, once a minute, and when Redis refuses its last answer. Open
    /// connections sign in again whenever the answer changes. While it fails, the last is used.
    ///
    /// ```no_run
    /// use cloakroom::{Credentials, Store};
    ///
    /// # async fn connect() -> cloakroom::Result<Store> {
    /// Store::builder()
    ///     .credentials(|| async {
    ///         let token = tokio::fs::read_to_string("/run/secrets/redis-token").await?;
    ///         Ok::<_, std::io::Error>(Credentials::new("app", token.trim()))
    ///     })
    ///     .connect("redis://redis.internal")
    ///     .await
    /// # }
    /// ```
    pub fn credentials<F, E>(mut self, fetch: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Credentials, E>> + Send + 'static,
        E: Into<Box<dyn std::error::Error + Send + Sync>>,
    {
        self.settings.credentials = Some(Provider::new(fetch));
        self
    }

    /// Whom to trust, and which certificate to show. The URL must start with `rediss`.
    /// Default: the system's authorities, and no certificate.
    #[cfg(feature = "tls")]
    pub fn tls(mut self, tls: super::Tls) -> Self {
        self.settings.tls = Some(tls);
        self
    }

    /// Connects as [`Store::connect`] does.
    pub async fn connect(self, url: impl AsRef<str>) -> Result<Store> {
        let Limits { timeout, max_pending } = self.settings.limits;
        within("timeout", timeout, Duration::from_millis(1)..=LONGEST_TIMEOUT)?;
        within("max_pending", max_pending, 1..)?;
        let probes = Prefix::new(self.namespace.as_deref(), "cloakroom", "probe");
        let redis = Box::pin(Redis::connect(url.as_ref(), &self.settings, probes)).await?;
        Ok(Store::on_redis(redis, self.namespace, timeout))
    }

    /// Makes a store as [`Store::memory`] does.
    pub fn memory(self) -> Store {
        let timeout = self.settings.limits.timeout.min(LONGEST_TIMEOUT);
        Store::new(Arc::new(Memory::new()), self.namespace, timeout)
    }
}
