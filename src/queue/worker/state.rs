//! What a worker's tasks share.

use std::{sync::Arc, time::Duration};

use tokio::{sync::Notify, time::sleep};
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

pub(super) struct Worker {
    pub(super) backend: Arc<dyn Backend>,
    pub(super) policy: Policy,
    pub(super) consumer: Consumer,
    pub(super) leases: Leases,
    /// Notified when a delayed job may be due sooner than the worker thinks.
    pub(super) delays_changed: Notify,
    /// Cancelled when the shutdown timeout has passed.
    pub(super) out_of_time: CancellationToken,
    table: String,
    outages: OutageLog,
}

impl Worker {
    pub(super) fn new(queue: &Shared) -> Self {
        Self {
            backend: queue.backend.clone(),
            policy: queue.policy,
            consumer: Consumer { id: rand::random(), lease: queue.policy.lease },
            leases: Leases::default(),
            delays_changed: Notify::new(),
            out_of_time: CancellationToken::new(),
            table: queue.table.clone(),
            outages: OutageLog::default(),
        }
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
        while let Err(error) = self.backend.settle(&self.consumer, entry, fate).await {
            self.cannot("record a job's outcome", &error);
            if self.out_of_time.run_until_cancelled(sleep(RETRY_PAUSE)).await.is_none() {
                return;
            }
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
