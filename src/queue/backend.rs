//! What a queue needs from the place that keeps its jobs: Redis, or memory.

use std::{fmt, time::Duration};

use async_trait::async_trait;
use bytes::Bytes;

use super::{Counts, policy::Fate};
use crate::Result;

/// Each method is one atomic step.
#[async_trait]
pub(super) trait Backend: Send + Sync {
    /// Adds a job, and gives how many old ones it dropped to keep within `bound`.
    ///
    /// A job with no delay drops waiting jobs, and one with a delay drops overdue ones.
    async fn push(&self, job: Bytes, delay: Duration, bound: Option<u64>) -> Result<u64>;

    /// Makes some due jobs wait for a worker, and gives the time until the next one is due.
    async fn promote(&self) -> Result<Duration>;

    /// Leases up to `count` waiting jobs to the consumer.
    async fn take(&self, by: &Consumer, count: usize) -> Result<Taken>;

    /// Restarts the consumer's lease on each entry that it still holds. Answers in order.
    async fn renew(&self, by: &Consumer, ids: &[EntryId]) -> Result<Vec<LeaseStatus>>;

    /// Carries out `fate`, if the entry is still the consumer's. So it is safe to repeat.
    ///
    /// Gives how many jobs it dropped to keep those in backoff within `bound`: the one due last.
    async fn settle(
        &self,
        by: &Consumer,
        entry: &Entry,
        fate: &Fate,
        bound: Option<u64>,
    ) -> Result<u64>;

    /// Lists the entries whose lease has run out. Gives `None` if no job is running at all.
    async fn overdue(&self) -> Result<Option<Vec<Overdue>>>;

    /// Takes an entry over, unless it has been renewed, settled or reclaimed since it was listed.
    async fn reclaim(&self, by: &Consumer, overdue: Overdue) -> Result<Option<Entry>>;

    /// Forgets the consumers that hold no entries.
    async fn leave(&self) -> Result<()>;

    async fn counts(&self) -> Result<Counts>;

    async fn dead_letters(&self, after: Option<EntryId>, limit: usize) -> Result<Vec<Entry>>;

    /// Tells whether there was such a letter.
    async fn retry_dead_letter(&self, id: EntryId) -> Result<bool>;

    /// Tells whether there was such a letter.
    async fn discard_dead_letter(&self, id: EntryId) -> Result<bool>;

    fn listener(&self) -> Box<dyn Listener>;
}

/// An idle worker's way to hear of new work.
#[async_trait]
pub(super) trait Listener: Send {
    /// Waits for a job after `last_taken`, even one that another worker takes, or for a delayed one
    /// that is due before the rest. It may end early.
    ///
    /// It takes nothing, so no job is stranded when it is cancelled or fails.
    async fn wait(&mut self, last_taken: EntryId) -> Result<Wakeup>;
}

/// What an idle worker should look at.
#[derive(PartialEq, Eq)]
pub(super) enum Wakeup {
    /// Nothing was heard for long. The worker makes sure that no job waits.
    Routine,
    Waiting,
    WaitingAndDelayed,
}

/// A job's place among the waiting jobs or the dead letters, as a Redis stream numbers it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct EntryId {
    pub(super) millis: u64,
    pub(super) sequence: u64,
}

impl EntryId {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let (millis, sequence) = text.split_once('-')?;
        Some(Self { millis: millis.parse().ok()?, sequence: sequence.parse().ok()? })
    }
}

impl fmt::Display for EntryId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.millis, self.sequence)
    }
}

#[derive(Clone)]
pub(super) struct Entry {
    pub(super) id: EntryId,
    pub(super) job: Bytes,
    /// Empty, except in a dead letter.
    pub(super) note: Bytes,
}

pub(super) struct Taken {
    pub(super) entries: Vec<Entry>,
    /// The last entry that any worker has taken.
    pub(super) last: EntryId,
}

/// A worker, as the holder of leases. Each is judged by its own setting of the lease.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Consumer {
    pub(super) id: u128,
    pub(super) lease: Duration,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum LeaseStatus {
    Renewed,
    /// The entry is with another worker, or waits for one.
    Reassigned,
    /// Another worker has settled the entry, or Redis has lost it.
    Missing,
}

/// An entry whose lease had run out, and for how long it had not been renewed.
pub(super) struct Overdue {
    pub(super) id: EntryId,
    pub(super) idle: Duration,
}
