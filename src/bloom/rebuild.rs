//! Filling a filter from the database while it is in use.

use std::{convert::Infallible, fmt::Display, pin::pin, time::Duration};

use futures_util::{Stream, StreamExt};
use tokio::{task::coop::consume_budget, time::sleep};

use super::{
    BloomFilter,
    filter::fingerprint,
    shared::{Bits, Generation, Request},
    sync::SYNC_INTERVAL,
};
use crate::{
    Error, Result,
    clock::Timestamp,
    load::LoadError,
    store::{Cell, Durability, Snapshot, Written},
};

/// Bytes in one script call, which holds up Redis for all its clients.
const UPLOAD_CHUNK: usize = 32 * 1024;
/// How long the other instances leave a rebuild to the one that began it.
const TURN: Duration = Duration::from_secs(60);
/// The pause after a failed rebuild, so that a database in trouble is not scanned over and over.
const RETRY_PAUSE: Duration = Duration::from_secs(10);

impl BloomFilter {
    /// Warms the filter with every item that exists, and drops those that no longer do.
    ///
    /// `source` must query the database when it is called, not before: items added from then on
    /// are kept. The old filter answers until the new one is complete, and stays after an error
    /// or a cancellation. Instances may rebuild at the same time. It costs a round trip for every
    /// 32 KiB of filter.
    ///
    /// It fails if `source` does, or if Redis is out of reach or loses the filter meanwhile.
    pub async fn rebuild<I, E, F>(&self, source: impl FnOnce() -> F) -> Result<(), LoadError<E>>
    where
        F: Future<Output = Result<I, E>>,
        I: IntoIterator<Item: Display>,
    {
        let mut build = Build::begin(self).await?;
        let items = source().await.map_err(LoadError::Loader)?;
        for item in items {
            build.insert(item);
            consume_budget().await;
        }
        Ok(build.finish().await?)
    }

    /// Like [`rebuild`](Self::rebuild), for items that should not all be in memory at once.
    pub async fn rebuild_from_stream<T: Display, E, S>(
        &self,
        source: impl FnOnce() -> S,
    ) -> Result<(), LoadError<E>>
    where
        S: Stream<Item = Result<T, E>>,
    {
        let mut build = Build::begin(self).await?;
        let mut items = pin!(source());
        while let Some(item) = items.next().await {
            build.insert(item.map_err(LoadError::Loader)?);
            consume_budget().await;
        }
        Ok(build.finish().await?)
    }

    /// Rebuilds the filter whenever it is cold or past half its `max_age`. It never ends: spawn it.
    ///
    /// Run it on every instance. One instance does the work, with one more joining for each minute
    /// that it takes. Errors are logged, and it tries again.
    pub async fn keep_warm<I, E, F>(self, mut source: impl FnMut() -> F) -> Infallible
    where
        F: Future<Output = Result<I, E>>,
        I: IntoIterator<Item: Display>,
        E: Display,
    {
        loop {
            // The replica's own task logs an outage.
            if let Ok(Some(turn)) = self.take_turn().await {
                let mut rebuilt = Ok(());
                // Another instance may have finished just before the turn was taken.
                if self.is_due().await.unwrap_or(false) {
                    rebuilt = self.rebuild(&mut source).await.map_err(|error| error.to_string());
                }
                if let Err(error) = rebuilt {
                    tracing::warn!(%error, key = %self.replica.key, "could not rebuild a Bloom filter");
                    sleep(RETRY_PAUSE).await;
                }
                // A turn that cannot be given back runs out.
                let store = &self.replica.store;
                let _ = store
                    .write(&self.turn, &turn, None, Durability::Normal, store.deadline())
                    .await;
            }
            sleep(SYNC_INTERVAL).await;
        }
    }

    async fn is_due(&self) -> Result<bool> {
        Ok(self.is_soon(self.replica.ask(Request::Status).await?.warm_until()))
    }

    fn is_soon(&self, cold_at: Timestamp) -> bool {
        cold_at.since(self.replica.store.now()) < self.max_age / 2
    }

    async fn take_turn(&self) -> Result<Option<Snapshot>> {
        // The last sync says whether it is worth a round trip.
        let cold_at = *self.replica.warm_until.lock();
        if !self.is_soon(cold_at) || !self.is_due().await? {
            return Ok(None);
        }
        let store = &self.replica.store;
        let (before, now) = (store.read(&self.turn, store.deadline()).await?, store.now());
        if before.cell().is_some() {
            return Ok(None);
        }
        let cell = Cell { payload: vec![1].into(), deadline: now + TURN, touched: now };
        let taken =
            store.write(&self.turn, &before, Some(cell), Durability::Normal, store.deadline());
        Ok(match taken.await? {
            Written::Done(turn) => Some(turn),
            Written::Conflict(_) => None,
        })
    }
}

/// The bits of a rebuild, gathered locally while the stored generation collects what is added.
struct Build<'a> {
    filter: &'a BloomFilter,
    generation: Generation,
    bits: Bits,
    count: u64,
}

fn interrupted() -> Error {
    Error::unavailable(
        "during the rebuild, Redis lost the Bloom filter or a rebuild of another size began; \
         rebuild it again",
    )
}

impl<'a> Build<'a> {
    async fn begin(filter: &'a BloomFilter) -> Result<Self> {
        let (shape, deadline) = (filter.shape, filter.replica.store.now() + filter.max_age);
        let answer = filter.replica.ask(Request::Begin { shape, deadline }).await?;
        let generation = answer.generation.ok_or_else(interrupted)?;
        Ok(Self { filter, generation, bits: Bits::new(generation.shape), count: 0 })
    }

    fn insert(&mut self, item: impl Display) {
        self.bits.insert(fingerprint(item));
        self.count += 1;
    }

    async fn finish(self) -> Result<()> {
        let Self { filter, generation, bits, count } = self;
        let replica = &filter.replica;
        if count > filter.capacity {
            tracing::warn!(count, key = %replica.key, "the Bloom filter is overfull; raise capacity");
        }
        // A rebuild that began later has read all that this one has.
        let overtaken = |live: Option<Generation>| {
            live.filter(|live| live.id > generation.id).map(drop).ok_or_else(interrupted)
        };
        for offset in (0..generation.shape.bytes()).step_by(UPLOAD_CHUNK) {
            let bits = bits.read(offset, UPLOAD_CHUNK).into();
            let answer = replica.ask(Request::Upload { generation, offset, bits }).await?;
            if answer.generation.is_none() {
                return overtaken(answer.live);
            }
        }
        let deadline = replica.store.now() + filter.max_age;
        match replica.ask(Request::Finish { generation, deadline }).await?.live {
            Some(live) if live == generation => replica.adopt(generation, bits),
            live => overtaken(live)?,
        }
        Ok(())
    }
}
