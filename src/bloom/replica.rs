//! An instance's side of a shared filter.
//!
//! The local copy only ever says "present". "Absent" always comes from the store.

use std::sync::{
    Arc, Once,
    atomic::{AtomicBool, AtomicU8, Ordering::Relaxed},
};

use parking_lot::{Mutex, RwLock};

use super::{
    journal::Journal,
    shared::{Answer, Bits, Fingerprint, Generation, Request},
    sync::keep_in_step,
};
use crate::{Key, Result, Store, clock::Timestamp};

/// Items in one script call, which holds up Redis for all its clients.
const ADD_CHUNK: usize = 500;

pub(super) struct Replica {
    pub(super) store: Store,
    pub(super) key: Key,
    pub(super) copy: RwLock<Option<(Generation, Bits)>>,
    pub(super) journal: Mutex<Journal>,
    /// When the filter turns cold, as of the last sync.
    pub(super) warm_until: Mutex<Timestamp>,
    /// How many more syncs must succeed before "absent" is said again.
    pub(super) syncs_to_wait: AtomicU8,
    /// Whether the filter has been used since the task last looked.
    pub(super) was_used: AtomicBool,
    started: Once,
}

/// Items on their way to the store. Those left when it is dropped are sent again later.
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
            warm_until: Mutex::default(),
            syncs_to_wait: AtomicU8::new(0),
            was_used: AtomicBool::new(false),
            started: Once::new(),
        })
    }

    pub(super) async fn ask(self: &Arc<Self>, request: Request<'_>) -> Result<Answer> {
        // Not in `build()`, which may be called outside a runtime.
        self.started.call_once(|| drop(tokio::spawn(keep_in_step(Arc::downgrade(self)))));
        self.note_use();
        self.send(request).await
    }

    fn note_use(&self) {
        // Reading first keeps the flag in every core's cache.
        if !self.was_used.load(Relaxed) {
            self.was_used.store(true, Relaxed);
        }
    }

    pub(super) async fn send(&self, request: Request<'_>) -> Result<Answer> {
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

    /// Sends items that are in the journal, and gives the generation that is live.
    pub(super) async fn resend(&self, items: &[Fingerprint]) -> Result<Option<Generation>> {
        let mut live = None;
        for chunk in items.chunks(ADD_CHUNK) {
            live = self.send(Request::Add(chunk)).await?.live;
        }
        Ok(live)
    }

    pub(super) async fn may_contain(self: &Arc<Self>, item: Fingerprint) -> bool {
        self.note_use();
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

    pub(super) fn is_in_doubt(&self) -> bool {
        self.syncs_to_wait.load(Relaxed) > 0 || self.journal.lock().is_in_doubt()
    }

    fn remember(&self, items: &[Fingerprint]) {
        if let Some((_, bits)) = &*self.copy.read() {
            items.iter().for_each(|&item| bits.insert(item));
        }
    }

    pub(super) fn adopt(&self, generation: Generation, bits: Bits) {
        *self.copy.write() = Some((generation, bits));
    }
}
