//! Callers who change one key from one process, committing together.
//!
//! They form a *line*. Each applies its rule to what the one before it left, and all who arrived
//! during a round trip commit in one write, a *round*. So conflicts arise only between instances,
//! and 500 writers cost a few writes.

use std::{
    collections::{HashMap, hash_map::Entry},
    mem,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use smallvec::SmallVec;
use tokio::{
    sync::oneshot,
    time::{Instant, sleep, sleep_until, timeout_at},
};
use xxhash_rust::xxh3::xxh3_64;

use super::{
    Cell, Change, Durability, Snapshot, Store, fairness::FairnessBackoff, modify::Verdict,
};
use crate::{Error, Key, Result, clock::Timestamp};

/// A line that has won this many rounds in a row pauses for an instance that is as close to
/// Redis. [`FairnessBackoff`] makes longer pauses for the others.
const ROUNDS_PER_TURN: u32 = 4;

/// Keys share this many counters of callers. One that is shared only sends a caller through a line.
const COUNTERS: usize = 4096;

pub(super) struct WriteQueues {
    open: Mutex<HashMap<Key, Arc<Mutex<WriteQueue>>, foldhash::fast::RandomState>>,
    callers: Box<[AtomicU32]>,
    turns: FairnessBackoff,
}

/// Counts a caller as being at its key.
pub(super) struct Presence<'a> {
    callers: &'a AtomicU32,
    others: u32,
}

impl WriteQueues {
    pub(super) fn new() -> Self {
        Self {
            open: Mutex::default(),
            callers: (0..COUNTERS).map(|_| AtomicU32::new(0)).collect(),
            turns: FairnessBackoff::new(),
        }
    }

    pub(super) fn arrive(&self, key: &Key) -> Presence<'_> {
        let callers = &self.callers[xxh3_64(key.bytes()) as usize % COUNTERS];
        Presence { callers, others: callers.fetch_add(1, Relaxed) }
    }
}

impl Presence<'_> {
    pub(super) fn is_alone(&self) -> bool {
        self.others == 0
    }
}

impl Drop for Presence<'_> {
    fn drop(&mut self) {
        self.callers.fetch_sub(1, Relaxed);
    }
}

struct WriteQueue {
    /// The cell with the change of every caller in line applied.
    head: Option<Cell>,
    next: GroupCommit,
    /// Set when the line has left the map. A caller who still holds it must start over.
    closed: bool,
}

#[derive(Default)]
struct GroupCommit {
    /// `None` while no caller has changed anything.
    durability: Option<Durability>,
    /// The earliest among the callers, so that nothing is written after one has given up.
    deadline: Option<Instant>,
    callers: SmallVec<[oneshot::Sender<Result<Verdict>>; 1]>,
}

impl Store {
    /// Applies `rule` in the key's line, or in a new one that starts from `known`.
    pub(super) async fn enqueue<T>(
        &self,
        key: &Key,
        mut known: Snapshot,
        mut attempt: Attempt,
        deadline: Instant,
        durability: Durability,
        mut rule: impl FnMut(Option<&Cell>, Timestamp) -> (Change, T),
    ) -> Result<(T, Snapshot)> {
        while Instant::now() < deadline {
            let (sender, verdict) = oneshot::channel();
            let line = self.write_queues().open.lock().get(key).cloned();
            let output = if let Some(line) = line {
                let mut line = line.lock();
                if line.closed {
                    continue;
                }
                let (change, output) = rule(line.head.as_ref(), self.now());
                line.stage(change, durability, deadline, sender);
                output
            } else {
                let (change, output) = rule(known.cell.as_ref(), self.now());
                let mut line = WriteQueue {
                    head: known.cell.clone(),
                    next: GroupCommit::default(),
                    closed: false,
                };
                line.stage(change, durability, deadline, sender);
                if !self.open(key, line, &known, attempt) {
                    continue;
                }
                output
            };
            let verdict = timeout_at(deadline, verdict).await.ok().and_then(Result::ok);
            match verdict.ok_or_else(|| self.out_of_time())?? {
                Verdict::Committed(after) => return Ok((output, after)),
                Verdict::Again(current) => (known, attempt) = (current, Attempt::Again),
            }
        }
        Err(Error::unavailable("other instances kept changing the same key until the timeout"))
    }

    /// Starts `line`, unless another caller has just opened one for `key`.
    fn open(&self, key: &Key, line: WriteQueue, known: &Snapshot, attempt: Attempt) -> bool {
        let line = Arc::new(Mutex::new(line));
        match self.write_queues().open.lock().entry(key.clone()) {
            Entry::Occupied(_) => return false,
            Entry::Vacant(entry) => entry.insert(line.clone()),
        };
        // A task of its own, so that a caller who is dropped takes no one else's write with it.
        let driver = Driver { store: self.clone(), key: key.clone(), line };
        tokio::spawn(driver.run(known.clone(), attempt));
        true
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Attempt {
    First,
    Again,
}

impl WriteQueue {
    fn stage(
        &mut self,
        change: Change,
        durability: Durability,
        deadline: Instant,
        caller: oneshot::Sender<Result<Verdict>>,
    ) {
        self.next.callers.push(caller);
        self.next.deadline = Some(self.next.deadline.map_or(deadline, |other| other.min(deadline)));
        self.head = match change {
            Change::Keep => return,
            Change::Put(cell) => Some(cell),
            Change::Delete => None,
        };
        self.next.durability = self.next.durability.max(Some(durability));
    }
}

/// Commits a line's rounds one after the other.
struct Driver {
    store: Store,
    key: Key,
    line: Arc<Mutex<WriteQueue>>,
}

impl Driver {
    async fn run(self, mut stored: Snapshot, attempt: Attempt) {
        if attempt == Attempt::Again {
            // The callers who lost with this one are waking up. One win should serve them all.
            tokio::task::yield_now().await;
        }
        let turns = &self.store.write_queues().turns;
        for count in 1_u32.. {
            if let Some(until) = turns.pause(&self.key, Instant::now()) {
                sleep_until(until).await;
            }
            let (round, head) = {
                let mut line = self.line.lock();
                (mem::take(&mut line.next), line.head.clone())
            };
            let began = (count % ROUNDS_PER_TURN == 0).then(Instant::now);
            let verdict = self
                .store
                .commit(
                    &self.key,
                    &stored,
                    round.durability.map(|durability| (head, durability)),
                    round.deadline.unwrap_or_else(Instant::now),
                )
                .await;

            let Ok(Verdict::Committed(after)) = &verdict else {
                // The next round was built on this one, so it falls with it.
                let next = self.close(&mut self.line.lock());
                next.tell(verdict.clone().map_err(|error| Error::unavailable(error.to_string())));
                return round.tell(verdict);
            };
            stored = after.clone();
            turns.won(&self.key, Instant::now());
            let finished = {
                let mut line = self.line.lock();
                line.next.callers.is_empty() && self.close(&mut line).callers.is_empty()
            };
            round.tell(verdict);
            if finished {
                return;
            }
            if let Some(began) = began {
                sleep((began.elapsed() * 3).min(Duration::from_millis(50))).await;
            }
        }
    }

    /// Takes the line out of the map, and gives the callers who were still waiting in it.
    fn close(&self, line: &mut WriteQueue) -> GroupCommit {
        if !mem::replace(&mut line.closed, true) {
            self.store.write_queues().open.lock().remove(&self.key);
        }
        mem::take(&mut line.next)
    }
}

impl Drop for Driver {
    /// A runtime that shuts down drops its tasks, but the store may live on in another.
    fn drop(&mut self) {
        self.close(&mut self.line.lock());
    }
}

impl GroupCommit {
    fn tell(self, verdict: Result<Verdict>) {
        let count = self.callers.len();
        for (caller, verdict) in self.callers.into_iter().zip(std::iter::repeat_n(verdict, count)) {
            // The caller may have been dropped.
            let _ = caller.send(verdict);
        }
    }
}
