//! Keeping requests away from a master that does not answer.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::RwLock;
use tokio::time::{Instant, sleep};

use super::{OutageLog, is_outage};
use crate::{Key, Result, Store};

const PROBE_PAUSE: Duration = Duration::from_millis(100);

pub(crate) struct Outages {
    consequence: String,
    /// The masters that let a request wait in vain. Each has a [`Stall`].
    stalled: RwLock<Vec<u64>>,
    log: OutageLog,
}

/// The probe for a call that reads a cell.
pub(crate) async fn probe_by_reading(store: Store, key: Key) -> Result<()> {
    store.read(&key, store.deadline()).await.map(drop)
}

impl Outages {
    /// `consequence` is logged while calls fail.
    pub(crate) fn new(consequence: String) -> Arc<Self> {
        Arc::new(Self { consequence, stalled: RwLock::default(), log: OutageLog::default() })
    }

    /// Runs `call`, which goes to the master of `key`, and gives `None` in an outage.
    ///
    /// Once a call has waited in vain, no more are made until `probe` gets an answer.
    pub(crate) async fn attempt<T, P>(
        self: &Arc<Self>,
        store: &Store,
        key: &Key,
        call: impl Future<Output = Result<T>>,
        probe: impl Fn(Store, Key) -> P + Send + 'static,
    ) -> Result<Option<T>>
    where
        P: Future<Output = Result<()>> + Send + 'static,
    {
        if self.is_stalled(store, key) {
            return Ok(None);
        }
        let started = Instant::now();
        match call.await {
            Err(error) if is_outage(&error) => {
                self.log
                    .failed(|| tracing::warn!(%error, "{} until Redis is back", self.consequence));
                // A quick failure costs the next request nothing, so that one may try again.
                if started.elapsed() >= store.timeout() / 2
                    && let Some(stall) = self.stall(store, key)
                {
                    let (store, key) = (store.clone(), key.clone());
                    tokio::spawn(stall.until_answered(move || probe(store.clone(), key.clone())));
                }
                Ok(None)
            }
            outcome => outcome.map(Some),
        }
    }

    fn is_stalled(&self, store: &Store, key: &Key) -> bool {
        let stalled = self.stalled.read();
        !stalled.is_empty() && store.shard_of(key).is_some_and(|shard| stalled.contains(&shard))
    }

    /// Marks the master of `key` as stalled, unless it is already.
    fn stall(self: &Arc<Self>, store: &Store, key: &Key) -> Option<Stall> {
        let shard = store.shard_of(key)?;
        let mut stalled = self.stalled.write();
        (!stalled.contains(&shard)).then(|| {
            stalled.push(shard);
            Stall { outages: Arc::downgrade(self), shard }
        })
    }
}

struct Stall {
    /// Weak, so that the probing ends with its owner.
    outages: Weak<Outages>,
    shard: u64,
}

impl Stall {
    async fn until_answered<P: Future<Output = Result<()>>>(self, probe: impl Fn() -> P) {
        loop {
            let answer = probe();
            if !answer.await.is_err_and(|error| is_outage(&error))
                || self.outages.strong_count() == 0
            {
                return;
            }
            sleep(PROBE_PAUSE).await;
        }
    }
}

impl Drop for Stall {
    /// Also runs when a runtime that shuts down drops the task, so no mark outlives its probe.
    fn drop(&mut self) {
        if let Some(outages) = self.outages.upgrade() {
            outages.stalled.write().retain(|shard| *shard != self.shard);
        }
    }
}
