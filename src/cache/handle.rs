//! The cache's handle.

use std::{
    fmt::{self, Display},
    marker::PhantomData,
    sync::Arc,
};

use serde::{Serialize, de::DeserializeOwned};

use super::{CacheBuilder, Shards, fetch::Fetch, pending::Target, shared::Shared, warm::CHUNK};
use crate::{Result, lease::run_to_end, load::LoadError};

/// A read-through cache of one table's rows, or of one query's results, that all instances share.
///
/// Keys are told apart by their `Display` form. Clones are cheap, and share the bound on loads
/// and the local tier, so build each cache once.
///
/// ```
/// use cloakroom::{Store, cache::Cache};
///
/// # #[tokio::main] async fn main() -> cloakroom::Result<()> {
/// let prices = Cache::<u32>::builder(Store::memory(), "prices").build()?;
/// let select = |price| async move { std::io::Result::Ok(Some(price)) };
/// assert_eq!(prices.get_or_load("tea", || select(4)).await?, Some(4));
/// assert_eq!(prices.get_or_load("tea", || select(5)).await?, Some(4));
///
/// let update = async { std::io::Result::Ok(()) };
/// prices.invalidate_after("tea", update).await?;
/// assert_eq!(prices.get_or_load("tea", || select(5)).await?, Some(5));
/// # Ok(()) }
/// ```
pub struct Cache<T> {
    pub(super) shared: Arc<Shared>,
    pub(super) values: PhantomData<fn() -> T>,
}

impl<T: Serialize + DeserializeOwned> Cache<T> {
    /// Starts the cache of `table`, in a [`Store`](crate::Store) or spread over [`Shards`].
    pub fn builder(store: impl Into<Shards>, table: impl Into<String>) -> CacheBuilder<T> {
        CacheBuilder::new(store.into(), table.into())
    }

    /// Gives the row at `key`, from the cache or else from `loader`. `None` is cached too.
    ///
    /// Of all who miss the key at once, on any instance, one runs its loader and the rest wait. If
    /// that one fails or is cancelled, another takes over. A hit costs one round trip, and a miss
    /// three. While Redis is out of reach, rows come from the loader.
    ///
    /// A miss gives the value as a hit will, so a field that serde skips has its default in both.
    ///
    /// It fails if `loader` does or outlasts `load_timeout`, unless there is a stale row to serve,
    /// and for an entry that a newer release of this crate wrote.
    pub async fn get_or_load<E, F>(
        &self,
        key: impl Display,
        loader: impl FnOnce() -> F,
    ) -> Result<Option<T>, LoadError<E>>
    where
        F: Future<Output = Result<Option<T>, E>>,
    {
        let id = key.to_string();
        let held = self.shared.local.as_ref().and_then(|local| local.get(&id));
        if let Some(value) = held.and_then(|row| row.decode().ok()) {
            self.shared.count_hit();
            return Ok(value);
        }
        Fetch::new(&self.shared, &id).run(loader).await
    }

    /// Runs `write`, which changes the row at `key` in the database, and then forgets the key.
    ///
    /// Both happen in a task of their own, so they finish even if the caller is dropped, as a
    /// handler is when its client hangs up. The key is forgotten even if `write` fails. If this
    /// instance dies meanwhile, the old row goes within a `lease`. It costs up to four round trips.
    ///
    /// Redis being out of reach stops nothing and is no error: the invalidation is repeated in the
    /// background. So [`LoadError::Store`] means that `write` did not run.
    pub async fn invalidate_after<R: Send + 'static, E: Send + 'static>(
        &self,
        key: impl Display,
        write: impl Future<Output = Result<R, E>> + Send + 'static,
    ) -> Result<R, LoadError<E>> {
        let (shared, id) = (self.shared.clone(), key.to_string());
        run_to_end(async move { shared.write(&id, || write, |output, _| (output, None)).await })
            .await
    }

    /// Runs `work` to its end in a task of its own, even if the caller is dropped.
    ///
    /// Use it for a write whose follow-up is more than forgetting one known key: an insert that
    /// gives the key, a [`clear`](Self::clear), or a job to push. `work` gets a clone of the cache.
    /// A panic in it is passed on to the caller.
    pub async fn run<F>(&self, work: impl FnOnce(Self) -> F) -> F::Output
    where
        F: Future<Output: Send> + Send + 'static,
    {
        run_to_end(work(self.clone())).await
    }

    /// Forgets `key`. Call it **after** the database has committed an insert, update or delete, and
    /// put both inside [`run`](Self::run), so that nothing can come between them.
    ///
    /// After `Ok`, no load that began earlier can store its row. It costs up to two round trips,
    /// and waits for Redis's replicas. After an error or a cancellation it is repeated in the
    /// background, and until then this instance reads the key from the database.
    pub async fn invalidate(&self, key: impl Display) -> Result<()> {
        let id = key.to_string();
        self.shared.invalidate(Target::Key(&id)).await
    }

    /// Forgets every key, as [`invalidate`](Self::invalidate) does one.
    ///
    /// It costs two round trips and a wait of 50 ms, however many rows there are. The old rows are
    /// never served again, and leave Redis as they expire or are replaced.
    pub async fn clear(&self) -> Result<()> {
        self.shared.invalidate(Target::Table).await
    }

    /// Runs `writer`, which commits a change and returns the row as it now is, then caches that.
    ///
    /// Readers get the old row until then. If another write to `key` overlaps this one, or
    /// `writer` fails or is cancelled, the key is invalidated instead. It costs up to three round
    /// trips. Inside [`run`](Self::run), it finishes even if the caller is dropped.
    ///
    /// Redis being out of reach stops nothing and is no error: the invalidation is repeated in the
    /// background. So [`LoadError::Store`] means that `writer` did not run.
    pub async fn write_through<E, F>(
        &self,
        key: impl Display,
        writer: impl FnOnce() -> F,
    ) -> Result<Option<T>, LoadError<E>>
    where
        F: Future<Output = Result<Option<T>, E>>,
    {
        let id = key.to_string();
        let to_row = |value, generation| {
            let (value, encoded) = self.shared.encode(value, generation);
            (value, encoded.storable())
        };
        self.shared.write(&id, writer, to_row).await
    }

    /// Loads those of `keys` that are not cached, and gives the number of entries stored.
    ///
    /// `loader` gets up to 500 keys at a time and returns the rows that exist, each with its key.
    /// The rest are cached as absent only if the keys are whole numbers, since a database may spell
    /// any other key its own way. It is as safe against a concurrent change as any load.
    ///
    /// It stops at the first error of `loader` or the store. What was stored by then stays.
    pub async fn warm<K: Display, E, I, F>(
        &self,
        keys: impl IntoIterator<Item = K>,
        mut loader: impl FnMut(Vec<K>) -> F,
    ) -> Result<usize, LoadError<E>>
    where
        I: IntoIterator<Item = (K, T)>,
        F: Future<Output = Result<I, E>>,
    {
        let (mut keys, mut stored) = (keys.into_iter().fuse(), 0);
        loop {
            let chunk: Vec<_> = keys.by_ref().take(CHUNK).collect();
            if chunk.is_empty() {
                return Ok(stored);
            }
            stored += self.shared.warm(chunk, &mut loader).await?;
        }
    }
}

impl<T> Clone for Cache<T> {
    fn clone(&self) -> Self {
        Self { shared: self.shared.clone(), values: PhantomData }
    }
}

impl<T> fmt::Debug for Cache<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cache")
            .field("table", &self.shared.table)
            .field("policy", &self.shared.policy)
            .finish_non_exhaustive()
    }
}
