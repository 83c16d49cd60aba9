//! The [`Store`] handle.

use std::{fmt, sync::Arc, time::Duration};

use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::{
    Cell, Change, Command, Reply, StoreBuilder,
    backend::{Backend, Native},
    redis::Redis,
    replay::{Importance, Replayer},
    touch::Touches,
    write_queue::WriteQueues,
};
use crate::{
    Error, ErrorKind, Key, Result,
    clock::Timestamp,
    key::{Prefix, app_kind},
};

/// Longer keys are refused: they come from a mistake or an attack.
const MAX_KEY_LEN: usize = 4096;

/// Where sessions and other shared state live. Clones are cheap and share the connections.
///
/// ```no_run
/// use cloakroom::{Sessions, Store};
///
/// # async fn start() -> cloakroom::Result<()> {
/// let store = Store::builder().namespace("shop").connect("redis://127.0.0.1").await?;
/// let sessions = Sessions::builder(store.clone()).build()?;
/// store.health().await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Store(pub(super) Arc<Inner>);

pub(super) struct Inner {
    pub(super) backend: Arc<dyn Backend>,
    /// The back end again, if it is Redis itself. Calling it directly saves boxing each future.
    pub(super) redis: Option<Arc<Redis>>,
    pub(super) replayer: Option<Arc<Replayer>>,
    pub(super) write_queues: WriteQueues,
    pub(super) touches: Touches,
    namespace: Option<String>,
    timeout: Duration,
    _replaying: Option<AbortOnDropHandle<()>>,
}

impl Store {
    /// Connects to Redis, with the default settings.
    ///
    /// | Topology | URL |
    /// |---|---|
    /// | Standalone | `redis://user:password@host:6379/0` |
    /// | Sentinel | `redis-sentinel://host:26379?sentinelServiceName=main&node=host2:26379` |
    /// | Cluster | `redis-cluster://host:6379?node=host2:6379` |
    /// | Unix socket | `unix:///run/redis.sock?db=0` |
    ///
    /// With the `tls` feature, `rediss` in place of `redis` turns on TLS. `valkey` and `valkeys`
    /// mean the same. A Cluster or a sharded service behind a standalone URL is recognised.
    ///
    /// It fails, naming the cause, if Redis cannot be used now. From then on the store reconnects
    /// and follows failovers by itself, in tasks on the current tokio runtime.
    pub async fn connect(url: impl AsRef<str>) -> Result<Self> {
        Self::builder().connect(url).await
    }

    /// A store in this process's memory, for development and tests. Only its clones share it.
    ///
    /// It follows tokio's clock, so a test can pause and advance time.
    pub fn memory() -> Self {
        Self::builder().memory()
    }

    /// Starts a store with other settings than the defaults.
    pub fn builder() -> StoreBuilder {
        StoreBuilder::new()
    }

    /// Makes a key in this store's namespace, for use with another Redis client. To store values
    /// under such keys, see [`Store::table`].
    ///
    /// A `kind` that this crate uses itself, such as `session`, gets `app.` before it.
    pub fn key(&self, kind: &str, table: &str, condition: impl fmt::Display) -> Key {
        self.prefix(&app_kind(kind), table).key(&condition.to_string())
    }

    /// Fails whenever a login would, for a readiness probe or an alert.
    ///
    /// On every master it reads, writes a key of its own and waits for the replicas.
    pub async fn health(&self) -> Result<()> {
        match self.0.backend.native() {
            Native::Memory(_) => Ok(()),
            Native::Redis(redis) => redis.health(self.deadline()).await,
        }
    }

    pub(super) fn on_redis(redis: Redis, namespace: Option<String>, timeout: Duration) -> Self {
        let redis = Arc::new(redis);
        let replayer = Arc::new(Replayer::new(redis.clone(), redis.history().clone(), timeout));
        Self(Arc::new(Inner {
            _replaying: Some(AbortOnDropHandle::new(tokio::spawn(replayer.clone().run()))),
            replayer: Some(replayer),
            redis: Some(redis.clone()),
            ..Inner::new(redis, namespace, timeout)
        }))
    }

    pub(super) fn new(
        backend: Arc<dyn Backend>,
        namespace: Option<String>,
        timeout: Duration,
    ) -> Self {
        Self(Arc::new(Inner::new(backend, namespace, timeout)))
    }

    /// Another instance's store: the same data, reached through what `wrap` makes of the back end.
    #[cfg(test)]
    #[allow(dead_code)]
    pub(crate) fn wrap<B: Backend>(&self, wrap: impl FnOnce(Arc<dyn Backend>) -> B) -> Self {
        Self::new(Arc::new(wrap(self.0.backend.clone())), self.0.namespace.clone(), self.0.timeout)
    }

    pub(crate) fn has_redis(&self) -> bool {
        matches!(self.0.backend.native(), Native::Redis(_))
    }

    pub(crate) fn redis(&self) -> Result<&Redis> {
        match self.0.backend.native() {
            Native::Memory(_) => Err(Error::config("this needs Redis, not the memory store")),
            Native::Redis(redis) => Ok(redis),
        }
    }

    /// On the memory store, the one `T` that stands in for a feature's structures in Redis.
    pub(crate) fn in_memory<T: Default + Send + Sync + 'static>(&self) -> Option<Arc<T>> {
        match self.0.backend.native() {
            Native::Memory(memory) => memory.extension(),
            Native::Redis(_) => None,
        }
    }

    /// A number that is the same for all keys on one master, if `key` has one.
    pub(crate) fn shard_of(&self, key: &Key) -> Option<u64> {
        self.redis().ok()?.shard_of(key)
    }

    /// When a call that starts now must give up. It takes this once, for all its operations.
    pub(crate) fn deadline(&self) -> Instant {
        Instant::now() + self.0.timeout
    }

    /// Sends `command` to the master of `key`. The memory store refuses.
    ///
    /// It follows redirects, and never sends again what may have run: that is `Unconfirmed`.
    pub(crate) async fn command(
        &self,
        key: &Key,
        command: Command,
        deadline: Instant,
    ) -> Result<Reply> {
        check_length(key)?;
        self.redis()?.command(key, command, deadline).await
    }

    pub(crate) fn prefix(&self, kind: &str, table: &str) -> Prefix {
        Prefix::new(self.0.namespace.as_deref(), kind, table)
    }

    pub(crate) fn timeout(&self) -> Duration {
        self.0.timeout
    }

    /// The time on the store's clock. It costs no round trip.
    pub(crate) fn now(&self) -> Timestamp {
        self.0.backend.now()
    }

    /// The keys under `prefix`, in pages that may be empty. Each page has a timeout of its own.
    ///
    /// A key that is there throughout comes at least once, unless its Cluster slot moves.
    pub(crate) fn scan(
        &self,
        prefix: &Prefix,
    ) -> impl Stream<Item = Result<Vec<Key>>> + Send + use<> {
        // A prefix is escaped, so it holds no glob.
        let start = prefix.key("");
        match self.0.backend.native() {
            Native::Memory(memory) => {
                stream::iter([Ok(memory.keys_starting_with(start.as_str()))]).boxed()
            }
            Native::Redis(redis) => redis
                .pages(format!("{start}*"))
                .map_ok(|keys| keys.into_iter().map(Key::foreign).collect())
                .boxed(),
        }
    }

    /// Applies `rule` to `key` again whenever Redis turns out to have lost writes, up to `until`.
    ///
    /// Call it after a write that took access away. The rule may meet any earlier or later state
    /// of the cell, so it must give [`Change::Keep`] where there is nothing to undo. It must not
    /// hold a `Store`, which would then never be dropped. The memory store loses nothing.
    pub(crate) fn replay_after_data_loss(
        &self,
        key: &Key,
        until: Timestamp,
        rule: impl Fn(&Key, Option<&Cell>, Timestamp) -> Result<Change> + Send + Sync + 'static,
    ) {
        if let Some(replayer) = &self.0.replayer {
            replayer.remember(Importance::Vital, key, until, Arc::new(rule));
        }
    }

    /// The same for writes that are many and matter less. They never push the others out.
    pub(crate) fn replay_if_room(
        &self,
        key: &Key,
        until: Timestamp,
        rule: impl Fn(&Key, Option<&Cell>, Timestamp) -> Result<Change> + Send + Sync + 'static,
    ) {
        if let Some(replayer) = &self.0.replayer {
            replayer.remember(Importance::Minor, key, until, Arc::new(rule));
        }
    }
}

impl Inner {
    fn new(backend: Arc<dyn Backend>, namespace: Option<String>, timeout: Duration) -> Self {
        let write_queues = WriteQueues::new();
        Self {
            backend,
            redis: None,
            replayer: None,
            write_queues,
            touches: Touches::default(),
            namespace,
            timeout,
            _replaying: None,
        }
    }
}

pub(super) fn check_length(key: &Key) -> Result<()> {
    match key.bytes().len() {
        ..=MAX_KEY_LEN => Ok(()),
        length => Err(Error::new(
            ErrorKind::InvalidInput,
            format!("a key of {length} bytes is longer than the limit of {MAX_KEY_LEN}"),
        )),
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let backend = if self.has_redis() { "redis" } else { "memory" };
        f.debug_struct("Store")
            .field("backend", &backend)
            .field("namespace", &self.0.namespace)
            .finish_non_exhaustive()
    }
}
