//! Applying the remembered rules again after a break in Redis's history.

use std::{
    collections::HashSet,
    mem,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
    time::Duration,
};

use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::log::{Importance, Log, Rule};
use crate::{
    Key, Result,
    clock::Timestamp,
    outage::is_outage,
    store::{Change, Durability, Snapshot, backend::Backend, observe::count, redis::History},
};

/// How many keys are looked at together.
const CONCURRENCY: usize = 512;
const RETRY_PAUSE: Duration = Duration::from_millis(100);
/// No count of breaks is this high.
const BEHIND: u64 = u64::MAX;

pub(in crate::store) struct Replayer {
    backend: Arc<dyn Backend>,
    history: Arc<History>,
    timeout: Duration,
    state: Mutex<State>,
    /// The count of breaks after which every rule is known to hold.
    caught_up_with: AtomicU64,
}

struct State {
    logs: [Log; 2],
    /// Keys whose rules came just after a break, maybe for a write from just before it.
    late: Vec<Key>,
}

/// Taken before an operation, to tell afterwards whether its result can be trusted.
#[derive(Clone, Copy)]
pub(in crate::store) struct Checkpoint(u64);

impl Replayer {
    pub(in crate::store) fn new(
        backend: Arc<dyn Backend>,
        history: Arc<History>,
        timeout: Duration,
    ) -> Self {
        let logs = [Importance::Vital, Importance::Minor].map(Log::new);
        let (state, caught_up_with) =
            (State { logs, late: Vec::new() }.into(), history.breaks().into());
        Self { backend, history, timeout, state, caught_up_with }
    }

    pub(in crate::store) fn remember(
        &self,
        importance: Importance,
        key: &Key,
        until: Timestamp,
        rule: Rule,
    ) {
        let mut state = self.state.lock();
        state.logs[importance as usize].add(key, until, self.backend.now(), rule);
        if self.history.broke_within(2 * self.timeout) {
            state.late.push(key.clone());
            self.caught_up_with.store(BEHIND, SeqCst);
            self.history.changed.notify_one();
        }
    }

    pub(in crate::store) fn checkpoint(&self) -> Checkpoint {
        Checkpoint(self.caught_up_with.load(SeqCst))
    }

    /// Whether every rule has held since `checkpoint` was taken.
    pub(in crate::store) fn has_held_since(&self, checkpoint: Checkpoint) -> bool {
        checkpoint.0 == self.history.breaks()
    }

    /// Applies the rules of `key`, which was just found as `found`, and gives its state after them.
    pub(in crate::store) async fn repair(
        &self,
        key: &Key,
        mut found: Snapshot,
        deadline: Instant,
    ) -> Result<Snapshot> {
        let rules = self.rules(key);
        loop {
            let (mut cell, mut is_changed) = (found.cell().cloned(), false);
            for rule in &rules {
                cell = match rule(key, cell.as_ref(), self.backend.now()) {
                    Ok(Change::Put(cell)) => Some(cell),
                    Ok(Change::Delete) if cell.is_some() => None,
                    // What a rule cannot read is not what it was made for.
                    _ => continue,
                };
                is_changed = true;
            }
            if !is_changed {
                return Ok(found);
            }
            let (write, after) = found.replace(key, cell, Durability::Critical);
            let Some(current) = self.backend.write(write, deadline).await? else {
                count!("cloakroom_replayed_writes_total");
                return Ok(after);
            };
            found = Snapshot::decode(key, current)?;
        }
    }

    pub(in crate::store) fn has_rules(&self, key: &Key) -> bool {
        !self.rules(key).is_empty()
    }

    fn rules(&self, key: &Key) -> Vec<Rule> {
        let now = self.backend.now();
        self.state.lock().logs.iter().flat_map(|log| log.rules(key, now)).cloned().collect()
    }

    /// Runs for as long as the store lives.
    pub(in crate::store) async fn run(self: Arc<Self>) {
        let (mut handled, mut left) = (self.caught_up_with.load(SeqCst), Vec::new());
        loop {
            let breaks = self.history.breaks();
            let mut keys = {
                let mut state = self.state.lock();
                left.append(&mut state.late);
                if mem::replace(&mut handled, breaks) != breaks {
                    left = state.logs.iter().flat_map(Log::keys).cloned().collect();
                    if !left.is_empty() {
                        let writes = left.len();
                        tracing::info!(
                            writes,
                            "Redis may have lost writes; checking the recent ones"
                        );
                    }
                }
                if left.is_empty() {
                    self.caught_up_with.store(breaks, SeqCst);
                }
                mem::take(&mut left)
            };
            if keys.is_empty() {
                self.history.changed.notified().await;
                continue;
            }
            let mut seen = HashSet::new();
            keys.retain(|key| seen.insert(key.clone()));
            // After a further break it starts again, with the newest.
            let keys = keys.into_iter().take_while(|_| self.history.breaks() == breaks);
            let mut replays =
                stream::iter(keys).map(|key| self.replay(key)).buffer_unordered(CONCURRENCY);
            while let Some(failed) = replays.next().await {
                left.extend(failed);
            }
            if !left.is_empty() {
                sleep(RETRY_PAUSE).await;
            }
        }
    }

    /// Gives the key back if it has to be tried again.
    async fn replay(&self, key: Key) -> Option<Key> {
        let deadline = Instant::now() + self.timeout;
        let replay = async || {
            let found = Snapshot::decode(&key, self.backend.read(&key, deadline).await?)?;
            self.repair(&key, found, deadline).await
        };
        let has_failed =
            self.has_rules(&key) && replay().await.is_err_and(|error| is_outage(&error));
        has_failed.then_some(key)
    }
}
