//! The [`Store`] handle and the operations on cells.

use std::{fmt, sync::Arc, time::Duration};

use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use tokio::time::Instant;

use super::{
    Cell, Change, Command, Durability, Reply, Snapshot, StoreBuilder, Written,
    backend::{Backend, Native},
    cell::Write,
    redis::{Redis, batch::Op},
    replay::ReplayLog,
    write_queue::WriteQueues,
};
use crate::{Error, ErrorKind, Key, Result, clock::Timestamp, key::Prefix};

/// Longer keys are refused: they come from a mistake or an attack.
const MAX_KEY_LEN: usize = 4096;

/// Where sessions and other shared state live. Clones are cheap and share the connections.
#[derive(Clone)]
pub struct Store(Arc<Inner>);

struct Inner {
    backend: Arc<dyn Backend>,
    namespace: Option<String>,
    timeout: Duration,
    write_queues: WriteQueues,
    replay: ReplayLog,
    minor_replay: ReplayLog,
}

impl Store {
    /// Connects to Redis, with the default settings.
    ///
    /// | Topology | URL |
    /// |---|---|
    /// | Standalone | `redis://user:password@host:6379/0` |
    /// | Sentinel | `redis-sentinel://host:26379?sentinelServiceName=main&node=host2:26379` |
    /// | Cluster | `redis-cluster://host:6379?node=host2:6379` |
    ///
    /// With the `tls` feature, `rediss` in place of `redis` turns on TLS for any of them.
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

    /// Makes a key in this store's namespace, for the app's own use of the same Redis.
    pub fn key(&self, kind: &str, table: &str, condition: impl fmt::Display) -> Key {
        self.prefix(kind, table).key(&condition.to_string())
    }

    /// Checks that every master answers within the timeout, for a readiness probe.
    pub async fn health(&self) -> Result<()> {
        match self.0.backend.native() {
            Native::Memory(_) => Ok(()),
            Native::Redis(redis) => redis.health().await,
        }
    }

    pub(super) fn new(
        backend: Arc<dyn Backend>,
        namespace: Option<String>,
        timeout: Duration,
    ) -> Self {
        let (write_queues, replay) = (WriteQueues::new(), ReplayLog::default());
        Self(Arc::new(Inner {
            backend,
            namespace,
            timeout,
            write_queues,
            replay,
            minor_replay: ReplayLog::default(),
        }))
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
        self.redis()?.run(key, deadline, || Op::Command(command.clone())).await
    }

    pub(super) fn write_queues(&self) -> &WriteQueues {
        &self.0.write_queues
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

    /// Reads `key` as it is at some moment during the call. Concurrent reads share a command.
    pub(crate) async fn read(&self, key: &Key, deadline: Instant) -> Result<Snapshot> {
        check_length(key)?;
        Snapshot::decode(key, self.0.backend.read(key, deadline).await?)
    }

    /// Reads the cell at `key` with its payload cut to `length` bytes. The rest is not sent.
    #[allow(dead_code)]
    pub(crate) async fn read_head(
        &self,
        key: &Key,
        length: usize,
        deadline: Instant,
    ) -> Result<Option<Cell>> {
        let mut cell = self.read(key, deadline).await?.cell;
        cell.iter_mut().for_each(|cell| cell.payload.truncate(length));
        Ok(cell)
    }

    /// The keys under `prefix`, in pages that may be empty. Each page has a timeout of its own.
    ///
    /// A key that is there throughout comes at least once, unless its Cluster slot moves.
    #[allow(dead_code)]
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

    /// Reads `key` only if it is no longer as `known`, so that watching a large cell is cheap.
    pub(crate) async fn read_if_changed(
        &self,
        key: &Key,
        known: &Snapshot,
        deadline: Instant,
    ) -> Result<Option<Snapshot>> {
        self.apply(known.check(key), deadline)
            .await?
            .map(|value| Snapshot::decode(key, value))
            .transpose()
    }

    /// Stores `cell`, or deletes on `None`, if `key` is still as `expected`.
    pub(crate) async fn write(
        &self,
        key: &Key,
        expected: &Snapshot,
        cell: Option<Cell>,
        durability: Durability,
        deadline: Instant,
    ) -> Result<Written> {
        let (write, after) = expected.replace(key, cell, durability);
        Ok(match self.apply(write, deadline).await? {
            None => Written::Done(after),
            Some(current) => Written::Conflict(Snapshot::decode(key, current)?),
        })
    }

    /// Applies `rule` to `key` again whenever Redis turns out to have lost writes, up to `until`.
    ///
    /// Call it after a write that took access away. The rule may meet any earlier or later state
    /// of the cell, so it must give [`Change::Keep`] where there is nothing to undo. It must not
    /// hold a `Store`, which would then never be dropped. The memory store loses nothing.
    #[allow(dead_code)]
    pub(crate) fn replay_after_data_loss(
        &self,
        key: &Key,
        until: Timestamp,
        rule: impl Fn(&Key, Option<&Cell>, Timestamp) -> Result<Change> + Send + Sync + 'static,
    ) {
        if self.has_redis() {
            self.0.replay.remember(key, until, self.now(), Arc::new(rule));
        }
    }

    /// The same for writes that are many and matter less. They never push the others out.
    #[allow(dead_code)]
    pub(crate) fn replay_if_room(
        &self,
        key: &Key,
        until: Timestamp,
        rule: impl Fn(&Key, Option<&Cell>, Timestamp) -> Result<Change> + Send + Sync + 'static,
    ) {
        if self.has_redis() {
            self.0.minor_replay.remember(key, until, self.now(), Arc::new(rule));
        }
    }

    /// Bounds `work`, which writes in several steps, by one timeout in all.
    pub(crate) async fn within_timeout<T>(
        &self,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        tokio::time::timeout(self.timeout(), work).await.unwrap_or_else(|_| Err(self.out_of_time()))
    }

    pub(super) fn out_of_time(&self) -> Error {
        let timeout = self.timeout();
        Error::new(ErrorKind::Unconfirmed, format!("a write was not confirmed within {timeout:?}"))
    }

    /// Gives the key's value if it is not the expected one.
    pub(super) async fn apply(
        &self,
        write: Write,
        deadline: Instant,
    ) -> Result<Option<bytes::Bytes>> {
        check_length(&write.key)?;
        self.0.backend.write(write, deadline).await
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
