//! An instance's side of a shared filter, and the task that keeps it in step.
//!
//! The local copy only ever says "present". "Absent" always comes from the store.

use std::{
    sync::{
        Arc, Once, Weak,
        atomic::{AtomicU8, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::{Mutex, RwLock};
use tokio::time::sleep;

use super::journal::{Journal, Repair};
use crate::{
    Key, Result, Store,
    bloom::shared::{Answer, Bits, Fingerprint, Generation, Request},
};

pub(super) const SYNC_INTERVAL: Duration = Duration::from_secs(1);
/// After an outage, other instances get this many intervals to send what they could not add.
const QUIET_SYNCS: u8 = 3;
/// Items in one script call, which holds up Redis for all its clients.
const ADD_CHUNK: usize = 500;
const DOWNLOAD_CHUNK: usize = 256 * 1024;

pub(super) struct Replica {
    pub(super) store: Store,
    pub(super) key: Key,
    copy: RwLock<Option<(Generation, Bits)>>,
    journal: Mutex<Journal>,
    /// How many more syncs must succeed before "absent" is said again.
    wary: AtomicU8,
    started: Once,
}

/// Items on their way to the store. Those left when it is dropped are owed.
struct Unsent<'a> {
    journal: &'a Mutex<Journal>,
    items: &'a [Fingerprint],
}

impl Drop for Unsent<'_> {
    fn drop(&mut self) {
        if !self.items.is_empty() {
            self.journal.lock().unconfirmed(self.items);
        }
    }
}

impl Replica {
    pub(super) fn new(store: Store, key: Key) -> Arc<Self> {
        Arc::new(Self {
            store,
            key,
            copy: RwLock::default(),
            journal: Mutex::default(),
            wary: AtomicU8::new(0),
            started: Once::new(),
        })
    }

    pub(super) async fn ask(self: &Arc<Self>, request: Request<'_>) -> Result<Answer> {
        // Not in `build()`, which may be called outside a runtime.
        self.started.call_once(|| drop(tokio::spawn(keep_in_step(Arc::downgrade(self)))));
        self.send(request).await
    }

    async fn send(&self, request: Request<'_>) -> Result<Answer> {
        let answer = request.run(&self.store, &self.key).await?;
        self.journal.lock().answered_by(&answer.history);
        Ok(answer)
    }

    pub(super) async fn add(self: &Arc<Self>, items: &[Fingerprint]) -> Result<()> {
        self.remember(items);
        let mut unsent = Unsent { journal: &self.journal, items };
        for chunk in items.chunks(ADD_CHUNK) {
            self.ask(Request::Add(chunk)).await?;
            self.journal.lock().confirmed(chunk);
            unsent.items = &unsent.items[chunk.len()..];
        }
        Ok(())
    }

    pub(super) async fn may_contain(self: &Arc<Self>, item: Fingerprint) -> bool {
        let held = self.copy.read().as_ref().is_some_and(|(_, bits)| bits.contains(item));
        if held || self.is_in_doubt() {
            return true;
        }
        match self.ask(Request::Check(item)).await {
            Ok(Answer { generation: Some(_), .. }) => {
                self.remember(&[item]);
                true
            }
            Ok(Answer { live: Some(_), .. }) => self.is_in_doubt(),
            // The background task logs what is wrong.
            Ok(_) | Err(_) => true,
        }
    }

    fn is_in_doubt(&self) -> bool {
        self.wary.load(Relaxed) > 0 || self.journal.lock().is_in_debt()
    }

    fn remember(&self, items: &[Fingerprint]) {
        if let Some((_, bits)) = &*self.copy.read() {
            items.iter().for_each(|&item| bits.insert(item));
        }
    }

    pub(super) fn adopt(&self, generation: Generation, bits: Bits) {
        *self.copy.write() = Some((generation, bits));
    }

    async fn sync(&self) -> Result<()> {
        let held = self.copy.read().as_ref().map(|(generation, _)| *generation);
        let live = self.send(Request::Status).await?.live;
        self.repair().await?;
        match live {
            _ if live == held => {}
            Some(generation) => self.download(generation).await?,
            None => {
                tracing::warn!(
                    key = %self.key,
                    "the Bloom filter expired, was lost or is corrupt; all passes until a rebuild"
                );
                self.copy.write().take_if(|(generation, _)| Some(*generation) == held);
            }
        }
        Ok(())
    }

    async fn repair(&self) -> Result<()> {
        let Some((repair, version)) = self.journal.lock().repair() else { return Ok(()) };
        match repair {
            Repair::Resend(items) => {
                for chunk in items.chunks(ADD_CHUNK) {
                    self.send(Request::Add(chunk)).await?;
                }
            }
            Repair::Discard => drop(self.send(Request::Discard).await?),
        }
        self.journal.lock().repaired(version);
        Ok(())
    }

    async fn download(&self, generation: Generation) -> Result<()> {
        let bits = Bits::new(generation.shape);
        for offset in (0..generation.shape.bytes()).step_by(DOWNLOAD_CHUNK) {
            let answer = self.send(Request::Download { offset, length: DOWNLOAD_CHUNK }).await?;
            if answer.generation != Some(generation) {
                return Ok(());
            }
            bits.merge(offset, &answer.bits);
        }
        self.adopt(generation, bits);
        Ok(())
    }
}

async fn keep_in_step(replica: Weak<Replica>) {
    while let Some(replica) = replica.upgrade() {
        let wary = replica.wary.load(Relaxed);
        match replica.sync().await {
            Ok(()) => replica.wary.store(wary.saturating_sub(1), Relaxed),
            Err(error) => {
                if wary == 0 {
                    tracing::warn!(%error, key = %replica.key, "the Bloom filter passes everything");
                }
                replica.wary.store(QUIET_SYNCS, Relaxed);
            }
        }
        drop(replica);
        sleep(SYNC_INTERVAL).await;
    }
}
