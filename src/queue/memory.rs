//! Queues on the memory store. They follow tokio's clock.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};

use super::{
    Counts,
    backend::{Backend, Consumer, Entry, EntryId, LeaseStatus, Listener, Overdue, Taken, Wakeup},
    policy::Fate,
};
use crate::{Result, Store, clock::Timestamp};

/// A memory store's queues, by table.
#[derive(Default)]
struct Tables(Mutex<HashMap<String, Arc<Shared>>>);

#[derive(Default)]
struct Shared {
    jobs: Mutex<Jobs>,
    changed: Notify,
}

#[derive(Default)]
struct Jobs {
    waiting: VecDeque<Entry>,
    running: BTreeMap<EntryId, Running>,
    /// By due time, and then by the value of `delays` when each was added.
    delayed: BTreeMap<(Instant, u64), Bytes>,
    /// The delayed jobs that are in backoff.
    retries: BTreeSet<(Instant, u64)>,
    dead: BTreeMap<EntryId, Entry>,
    /// How many jobs have ever been delayed.
    delays: u64,
    last_id: EntryId,
}

struct Running {
    entry: Entry,
    holder: Consumer,
    renewed: Instant,
}

pub(super) struct MemoryQueue {
    store: Store,
    shared: Arc<Shared>,
}

impl MemoryQueue {
    /// Gives nothing unless `store` is a memory store.
    pub(super) fn open(store: &Store, table: &str) -> Option<Self> {
        let shared = store.in_memory::<Tables>()?.0.lock().entry(table.into()).or_default().clone();
        Some(Self { store: store.clone(), shared })
    }

    /// Makes a change that idle workers should hear of.
    fn change<T>(&self, change: impl FnOnce(&mut Jobs, Timestamp) -> T) -> T {
        let output = change(&mut self.shared.jobs.lock(), self.store.now());
        self.shared.changed.notify_waiters();
        output
    }
}

impl Jobs {
    fn entry(&mut self, job: Bytes, note: Bytes, now: Timestamp) -> Entry {
        let next = EntryId { sequence: self.last_id.sequence + 1, ..self.last_id };
        self.last_id = next.max(EntryId { millis: now.as_millis(), sequence: 0 });
        Entry { id: self.last_id, job, note }
    }

    fn enqueue(&mut self, job: Bytes, now: Timestamp) {
        let entry = self.entry(job, Bytes::new(), now);
        self.waiting.push_back(entry);
    }

    fn delay(&mut self, job: Bytes, delay: Duration) -> (Instant, u64) {
        self.delays += 1;
        let place = (Instant::now() + delay, self.delays);
        self.delayed.insert(place, job);
        place
    }

    fn trim_retries(&mut self, bound: u64) -> u64 {
        self.retries = self.retries.split_off(&(Instant::now(), u64::MAX));
        let last = (self.retries.len() as u64 > bound).then(|| self.retries.pop_last()).flatten();
        last.and_then(|last| self.delayed.remove(&last)).is_some().into()
    }

    fn trim_waiting(&mut self, bound: u64) -> u64 {
        let excess = (self.waiting.len() as u64).saturating_sub(bound);
        self.waiting.drain(..excess as usize);
        excess
    }

    fn trim_overdue(&mut self, bound: u64) -> u64 {
        if self.delayed.len() as u64 <= bound {
            return 0;
        }
        let overdue = self.delayed.range(..(Instant::now(), u64::MAX)).count() as u64;
        let excess = overdue.saturating_sub(bound);
        for _ in 0..excess {
            self.delayed.pop_first();
        }
        excess
    }
}

#[async_trait]
impl Backend for MemoryQueue {
    async fn push(&self, job: Bytes, delay: Duration, bound: Option<u64>) -> Result<u64> {
        let bound = bound.unwrap_or(u64::MAX);
        Ok(self.change(|jobs, now| {
            if delay.is_zero() {
                jobs.enqueue(job, now);
                jobs.trim_waiting(bound)
            } else {
                jobs.delay(job, delay);
                jobs.trim_overdue(bound)
            }
        }))
    }

    async fn promote(&self) -> Result<Duration> {
        Ok(self.change(|jobs, now| {
            while let Some(first) = jobs.delayed.first_entry() {
                let wait = first.key().0 - Instant::now();
                if !wait.is_zero() {
                    return wait;
                }
                let job = first.remove();
                jobs.enqueue(job, now);
            }
            Duration::MAX
        }))
    }

    async fn take(&self, by: &Consumer, count: usize) -> Result<Taken> {
        let jobs = &mut *self.shared.jobs.lock();
        let entries: Vec<_> = jobs.waiting.drain(..count.min(jobs.waiting.len())).collect();
        for entry in &entries {
            let running = Running { entry: entry.clone(), holder: *by, renewed: Instant::now() };
            jobs.running.insert(entry.id, running);
        }
        Ok(Taken { entries, last: jobs.last_id })
    }

    async fn renew(&self, by: &Consumer, ids: &[EntryId]) -> Result<Vec<LeaseStatus>> {
        let mut jobs = self.shared.jobs.lock();
        let renew = |id| match jobs.running.get_mut(id) {
            Some(running) if running.holder == *by => {
                running.renewed = Instant::now();
                LeaseStatus::Renewed
            }
            Some(_) => LeaseStatus::Reassigned,
            None => LeaseStatus::Missing,
        };
        Ok(ids.iter().map(renew).collect())
    }

    async fn settle(
        &self,
        by: &Consumer,
        entry: &Entry,
        fate: &Fate,
        bound: Option<u64>,
    ) -> Result<u64> {
        Ok(self.change(|jobs, now| {
            if jobs.running.get(&entry.id).is_none_or(|running| running.holder != *by) {
                return 0;
            }
            jobs.running.remove(&entry.id);
            match fate {
                Fate::Done => {}
                Fate::Returned { job } => jobs.enqueue(job.clone(), now),
                Fate::Delayed { job, delay } => {
                    let place = jobs.delay(job.clone(), *delay);
                    jobs.retries.insert(place);
                }
                Fate::Dead { job, note } => {
                    let letter = jobs.entry(job.clone(), note.encode(), now);
                    jobs.dead.insert(letter.id, letter);
                }
            }
            jobs.trim_retries(bound.unwrap_or(u64::MAX))
        }))
    }

    async fn overdue(&self) -> Result<Option<Vec<Overdue>>> {
        let overdue = |running: &Running| {
            let idle = running.renewed.elapsed();
            (idle >= running.holder.lease).then_some(Overdue { id: running.entry.id, idle })
        };
        let running = &self.shared.jobs.lock().running;
        Ok((!running.is_empty()).then(|| running.values().filter_map(overdue).collect()))
    }

    async fn reclaim(&self, by: &Consumer, overdue: Overdue) -> Result<Option<Entry>> {
        let mut jobs = self.shared.jobs.lock();
        let running = jobs.running.get_mut(&overdue.id);
        Ok(running.filter(|running| running.renewed.elapsed() >= overdue.idle).map(|running| {
            (running.holder, running.renewed) = (*by, Instant::now());
            running.entry.clone()
        }))
    }

    async fn leave(&self) -> Result<()> {
        Ok(())
    }

    async fn counts(&self) -> Result<Counts> {
        let jobs = self.shared.jobs.lock();
        Ok(Counts {
            waiting: jobs.waiting.len() as u64,
            running: jobs.running.len() as u64,
            delayed: jobs.delayed.len() as u64,
            dead: jobs.dead.len() as u64,
        })
    }

    async fn dead_letters(&self, after: Option<EntryId>, limit: usize) -> Result<Vec<Entry>> {
        let jobs = self.shared.jobs.lock();
        let from = jobs.dead.range(after.unwrap_or_default()..).map(|(_, letter)| letter);
        Ok(from.filter(|letter| Some(letter.id) != after).take(limit).cloned().collect())
    }

    async fn retry_dead_letter(&self, id: EntryId) -> Result<bool> {
        Ok(self.change(|jobs, now| {
            jobs.dead.remove(&id).map(|letter| jobs.enqueue(letter.job, now)).is_some()
        }))
    }

    async fn discard_dead_letter(&self, id: EntryId) -> Result<bool> {
        Ok(self.shared.jobs.lock().dead.remove(&id).is_some())
    }

    fn listener(&self) -> Box<dyn Listener> {
        Box::new(MemoryListener { shared: self.shared.clone(), delays_seen: 0 })
    }
}

struct MemoryListener {
    shared: Arc<Shared>,
    delays_seen: u64,
}

#[async_trait]
impl Listener for MemoryListener {
    async fn wait(&mut self, last_taken: EntryId) -> Result<Wakeup> {
        loop {
            // Made before the look, so that a change right after it is not missed.
            let changed = self.shared.changed.notified();
            {
                let jobs = self.shared.jobs.lock();
                if self.delays_seen != jobs.delays {
                    self.delays_seen = jobs.delays;
                    return Ok(Wakeup::WaitingAndDelayed);
                }
                if !jobs.waiting.is_empty() || jobs.running.keys().next_back() > Some(&last_taken) {
                    return Ok(Wakeup::Waiting);
                }
            }
            changed.await;
        }
    }
}
