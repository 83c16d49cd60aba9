//! What a worker's tasks share.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, sleep},
};
use tokio_util::sync::CancellationToken;
use tracing::field::display;

use super::leases::Leases;
use crate::{
    Error, Result,
    outage::OutageLog,
    queue::{
        backend::{Backend, Consumer, Entry},
        handle::Shared,
        policy::{Fate, Policy},
        record::{Note, Record},
    },
};

/// How long a worker pauses after a call to the store has failed.
pub(super) const RETRY_PAUSE: Duration = Duration::from_millis(250);

/// How long a worker goes without a look at the delayed jobs: as long as the queue has been quiet,
/// within these limits. Only the first release delays a job without waking the workers.
const SHORTEST_POLL: Duration = Duration::from_secs(5);
const LONGEST_POLL: Duration = Duration::from_secs(600);

pub(super) struct Worker {
    pub(super) backend: Arc<dyn Backend>,
    pub(super) policy: Policy,
    pub(super) consumer: Consumer,
    pub(super) leases: Leases,
    /// Notified when a delayed job may be due sooner than the worker thinks.
    pub(super) delays_changed: Notify,
    /// Notified when some worker may have taken a job.
    pub(super) jobs_taken: Notify,
    /// Cancelled when the shutdown timeout has passed.
    pub(super) out_of_time: CancellationToken,
    table: String,
    last_active: Mutex<Instant>,
    outages: OutageLog,
    overflows: OutageLog,
}

impl Worker {
    pub(super) fn new(queue: &Shared) -> Self {
        Self {
            backend: queue.backend.clone(),
            policy: queue.policy,
            consumer: Consumer { id: rand::random(), lease: queue.policy.lease },
            leases: Leases::default(),
            delays_changed: Notify::new(),
            jobs_taken: Notify::new(),
            out_of_time: CancellationToken::new(),
            table: queue.table.clone(),
            last_active: Instant::now().into(),
            outages: OutageLog::default(),
            overflows: OutageLog::default(),
        }
    }

    pub(super) fn poll_pause(&self) -> Duration {
        self.last_active.lock().elapsed().clamp(SHORTEST_POLL, LONGEST_POLL)
    }

    /// Notes that the queue is in use, which ends a long pause.
    pub(super) fn saw_activity(&self) {
        if self.poll_pause() > SHORTEST_POLL {
            self.delays_changed.notify_one();
        }
        *self.last_active.lock() = Instant::now();
    }

    /// Logs a failed attempt, and decides what follows from it.
    pub(super) fn failed(&self, entry: &Entry, reason: &str) -> Fate {
        let fate = self.policy.after_failure(&entry.job, reason);
        let (queue, job) = (&self.table, job_id(entry));
        // A handler's error may quote a user or a provider, who must not forge lines in the log.
        let reason = display(Note::shorten(reason).escape_debug());
        if matches!(fate, Fate::Dead { .. }) {
            tracing::error!(queue, job, reason, "a job failed and is now a dead letter");
        } else {
            tracing::warn!(queue, job, reason, "a job failed and will be tried again");
        }
        fate
    }

    pub(super) fn cancelled(&self, entry: &Entry) {
        let (queue, job) = (&self.table, job_id(entry));
        tracing::warn!(queue, job, "a job was cancelled, since its lease went to another worker");
    }

    /// Stores the entry's fate, trying until that works or the shutdown timeout has passed.
    pub(super) async fn settle(&self, entry: &Entry, fate: &Fate) {
        let (queue, bound) = (&self.table, self.policy.bound);
        let dropped = loop {
            let settled = self.backend.settle(&self.consumer, entry, fate, bound).await;
            if let Some(dropped) = self.check("record a job's outcome", settled) {
                break dropped;
            }
            if self.out_of_time.run_until_cancelled(sleep(RETRY_PAUSE)).await.is_none() {
                return;
            }
        };
        if dropped > 0 {
            self.overflows.failed(|| {
                tracing::warn!(queue, bound, "too many jobs keep failing, so some are dropped");
            });
        }
        if matches!(fate, Fate::Delayed { .. }) {
            self.delays_changed.notify_one();
        }
    }

    /// Gives the value of `result`, or logs that the worker cannot do `task`.
    pub(super) fn check<T>(&self, task: &str, result: Result<T>) -> Option<T> {
        result.inspect_err(|error| self.cannot(task, error)).ok()
    }

    pub(super) fn cannot(&self, task: &str, error: &Error) {
        self.outages
            .failed(|| tracing::warn!(queue = self.table, %error, "a worker cannot {task}"));
    }
}

fn job_id(entry: &Entry) -> Option<impl tracing::Value> {
    Record::decode(&entry.job).ok().map(|record| display(record.id))
}
