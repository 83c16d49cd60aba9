//! Callers who change one key from one process, committing together.
//!
//! They form a queue. Each applies its rule to what the one before it left, and all who arrived
//! during a round trip commit as a group, in one write. So conflicts arise only between instances,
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
use crate::{Error, ErrorKind, Key, Result, clock::Timestamp};

/// A queue that has won this many groups in a row pauses for an instance that is as close to
/// Redis. [`FairnessBackoff`] makes longer pauses for the others.
const COMMITS_BEFORE_PAUSE: u32 = 4;
/// But not more often than this, since the shortest sleep lasts as long as ten commits on loopback.
const TIME_BEFORE_PAUSE: Duration = Duration::from_millis(10);

/// A commit that runs out of time says so a moment later, and knows whether it was sent at all.
const VERDICT_DELAY: Duration = Duration::from_millis(20);

/// Keys share this many counters of callers. One that is shared only sends a caller through a queue.
const COUNTERS: usize = 4096;

pub(super) struct WriteQueues {
    open: Mutex<HashMap<Key, Arc<Mutex<WriteQueue>>, foldhash::fast::RandomState>>,
    callers: Box<[AtomicU32]>,
    fairness: FairnessBackoff,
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
            fairness: FairnessBackoff::new(),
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
    /// The cell with the change of every caller in the queue applied.
    head: Option<Cell>,
    next: GroupCommit,
    /// Set when the queue has left the map. A caller who still holds it must start over.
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

/// Applies `rule` in the key's queue, or in a new one that starts from `known`.
pub(super) async fn join<T>(
    store: &Store,
    key: &Key,
    mut known: Snapshot,
    mut attempt: Attempt,
    deadline: Instant,
    durability: Durability,
    mut rule: impl FnMut(Option<&Cell>, Timestamp) -> (Change, T),
) -> Result<(T, Snapshot)> {
    while Instant::now() < deadline {
        let (sender, verdict) = oneshot::channel();
        let queue = store.0.write_queues.open.lock().get(key).cloned();
        let output = if let Some(queue) = queue {
            let mut queue = queue.lock();
            if queue.closed {
                continue;
            }
            let (change, output) = rule(queue.head.as_ref(), store.now());
            queue.stage(change, durability, deadline, sender);
            output
        } else {
            let (change, output) = rule(known.cell(), store.now());
            let mut queue = WriteQueue {
                head: known.cell().cloned(),
                next: GroupCommit::default(),
                closed: false,
            };
            queue.stage(change, durability, deadline, sender);
            if !open(store, key, queue, &known, attempt) {
                continue;
            }
            output
        };
        let Ok(Ok(verdict)) = timeout_at(deadline + VERDICT_DELAY, verdict).await else {
            return Err(Error::new(ErrorKind::Unconfirmed, "a write was not confirmed in time"));
        };
        match verdict? {
            Verdict::Committed(after) => return Ok((output, after)),
            Verdict::Again(current) => (known, attempt) = (current, Attempt::Again),
        }
    }
    Err(Error::unavailable("the time ran out while others were changing the same key"))
}

/// Starts `queue`, unless another caller has just opened one for `key`.
fn open(store: &Store, key: &Key, queue: WriteQueue, known: &Snapshot, attempt: Attempt) -> bool {
    let queue = Arc::new(Mutex::new(queue));
    match store.0.write_queues.open.lock().entry(key.clone()) {
        Entry::Occupied(_) => return false,
        Entry::Vacant(entry) => entry.insert(queue.clone()),
    };
    // A task of its own, so that a caller who is dropped takes no one else's write with it.
    let driver = Driver { store: store.clone(), key: key.clone(), queue };
    tokio::spawn(driver.run(known.clone(), attempt));
    true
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

/// Commits a queue's groups one after the other.
struct Driver {
    store: Store,
    key: Key,
    queue: Arc<Mutex<WriteQueue>>,
}

impl Driver {
    async fn run(self, mut stored: Snapshot, attempt: Attempt) {
        if attempt == Attempt::Again {
            // The callers who lost with this one are waking up. One win should serve them all.
            tokio::task::yield_now().await;
        }
        let fairness = &self.store.0.write_queues.fairness;
        let (mut wins, mut streak_began) = (0, Instant::now());
        loop {
            if let Some(until) = fairness.pause(&self.key, Instant::now()) {
                sleep_until(until).await;
            }
            let (group, head) = {
                let mut queue = self.queue.lock();
                (mem::take(&mut queue.next), queue.head.clone())
            };
            let began = Instant::now();
            let deadline = group.deadline.unwrap_or_else(Instant::now);
            let write = group.durability.map(|durability| (head, durability));
            let verdict = self.store.commit(&self.key, &stored, write, deadline).await;

            let Ok(Verdict::Committed(after)) = &verdict else {
                // One caller's time may have run out. Those whose changes were not sent try again.
                let unsent = match &verdict {
                    Err(_) if Instant::now() >= deadline => Ok(Verdict::Again(stored)),
                    Err(error) => {
                        Err(Error::unavailable(error.to_string()).caused_by(error.clone()))
                    }
                    conflict => conflict.clone(),
                };
                // The next group was built on this one, so it falls with it.
                self.close(&mut self.queue.lock()).answer(unsent.clone());
                let is_unsent =
                    verdict.as_ref().is_err_and(|error| error.kind() == ErrorKind::Unavailable);
                return group.answer(if is_unsent { unsent } else { verdict });
            };
            stored = after.clone();
            fairness.won(&self.key, Instant::now());
            let finished = {
                let mut queue = self.queue.lock();
                queue.next.callers.is_empty() && self.close(&mut queue).callers.is_empty()
            };
            group.answer(verdict);
            if finished {
                return;
            }
            wins += 1;
            if wins >= COMMITS_BEFORE_PAUSE && streak_began.elapsed() >= TIME_BEFORE_PAUSE {
                sleep((began.elapsed() * 3).min(Duration::from_millis(50))).await;
                (wins, streak_began) = (0, Instant::now());
            }
        }
    }

    /// Takes the queue out of the map, and gives the callers who were still waiting in it.
    fn close(&self, queue: &mut WriteQueue) -> GroupCommit {
        if !mem::replace(&mut queue.closed, true) {
            self.store.0.write_queues.open.lock().remove(&self.key);
        }
        mem::take(&mut queue.next)
    }
}

impl Drop for Driver {
    /// A runtime that shuts down drops its tasks, but the store may live on in another.
    fn drop(&mut self) {
        self.close(&mut self.queue.lock());
    }
}

impl GroupCommit {
    fn answer(self, verdict: Result<Verdict>) {
        let count = self.callers.len();
        for (caller, verdict) in self.callers.into_iter().zip(std::iter::repeat_n(verdict, count)) {
            // The caller may have been dropped.
            let _ = caller.send(verdict);
        }
    }
}
