//! A worker's state and its chores: renewing leases, starting delayed jobs, and clearing up after
//! dead workers. Every worker does them all, so there is no leader to lose.

use std::{collections::HashMap, convert::Infallible, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    task,
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    policy::{Fate, Policy},
    record::Record,
    streams::{Consumer, Entry, Streams},
};
use crate::{
    Result,
    lease::{self, Renewal},
    outage::OutageLog,
};

pub(super) const RETRY_PAUSE: Duration = Duration::from_millis(250);
/// However often it is told to, a worker looks at the delayed jobs no more often than this.
const PROMOTE_PAUSE: Duration = Duration::from_millis(50);
const RENEWALS_PER_CALL: usize = 500;

pub(super) struct Worker {
    pub(super) streams: Arc<Streams>,
    pub(super) policy: Policy,
    pub(super) consumer: Consumer,
    /// Raised when a delayed job may be due sooner than the worker thinks.
    pub(super) delays_changed: Notify,
    /// Cancelled when the shutdown timeout has passed.
    pub(super) out_of_time: CancellationToken,
    /// Only these entries are renewed. One whose delivery got lost on the way must time out.
    held: Mutex<HashMap<task::Id, String>>,
}

/// Keeps an entry's lease renewed until it is dropped.
pub(super) struct Lease<'a>(&'a Worker, task::Id);

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        self.0.held.lock().remove(&self.1);
    }
}

impl Worker {
    pub(super) fn new(streams: Arc<Streams>, policy: Policy) -> Self {
        Self {
            streams,
            policy,
            consumer: Consumer::new(policy.lease),
            delays_changed: Notify::new(),
            out_of_time: CancellationToken::new(),
            held: Mutex::default(),
        }
    }

    /// Holds the one entry that the current task runs.
    pub(super) fn hold(&self, entry: &Entry) -> Lease<'_> {
        self.held.lock().insert(task::id(), entry.id.clone());
        Lease(self, task::id())
    }

    /// Logs a failed attempt, and decides what follows from it.
    pub(super) fn failed(&self, entry: &Entry, reason: &str) -> Fate {
        let fate = self.policy.after_failure(&entry.job, reason);
        let queue = &self.streams.table;
        let job = Record::decode(&entry.job).ok().map(|record| tracing::field::display(record.id));
        if matches!(fate, Fate::Dead { .. }) {
            tracing::error!(queue, job, reason, "a job failed and is now a dead letter");
        } else {
            tracing::warn!(queue, job, reason, "a job failed and will be tried again");
        }
        fate
    }

    /// Tells Redis the entry's fate, trying until it listens or the shutdown timeout has passed.
    pub(super) async fn settle(&self, entry: &Entry, fate: &Fate) {
        let log = FailureLog::new(&self.streams, "record a job's outcome");
        while log.check(self.streams.settle(&self.consumer, entry, fate).await).is_none() {
            if self.out_of_time.run_until_cancelled(sleep(RETRY_PAUSE)).await.is_none() {
                return;
            }
        }
        if matches!(fate, Fate::Delayed { .. }) {
            self.delays_changed.notify_one();
        }
    }

    /// If this fails, another worker's patrol removes the consumer.
    pub(super) async fn leave(&self) {
        let left = self.streams.patrol(Some(&self.consumer)).await;
        FailureLog::new(&self.streams, "leave the consumer group").check(left);
    }

    pub(super) async fn keep_up(&self) -> Infallible {
        tokio::select! {
            never = self.renew() => never,
            never = self.promote() => never,
            never = self.patrol() => never,
        }
    }

    async fn renew(&self) -> Infallible {
        let log = FailureLog::new(&self.streams, "renew leases");
        loop {
            lease::renew_until_lost(self.policy.lease, Instant::now(), || async {
                let ids: Vec<_> = self.held.lock().values().cloned().collect();
                for ids in ids.chunks(RENEWALS_PER_CALL) {
                    let renewed = self.streams.renew(&self.consumer, ids).await;
                    log.check(renewed.clone());
                    renewed?;
                }
                Ok(Renewal::Held)
            })
            .await;
        }
    }

    async fn promote(&self) -> Infallible {
        let log = FailureLog::new(&self.streams, "start delayed jobs");
        loop {
            match log.check(self.streams.promote().await) {
                None => sleep(RETRY_PAUSE).await,
                Some(Duration::ZERO) => {}
                Some(wait) => {
                    sleep(PROMOTE_PAUSE).await;
                    let rest = wait.saturating_sub(PROMOTE_PAUSE);
                    let _ = timeout(rest, self.delays_changed.notified()).await;
                }
            }
        }
    }

    async fn patrol(&self) -> Infallible {
        let log = FailureLog::new(&self.streams, "look for abandoned jobs");
        loop {
            log.check(self.recover_abandoned().await);
        }
    }

    /// Counts a failed attempt for each job whose worker is gone. It takes at least one beat.
    async fn recover_abandoned(&self) -> Result<()> {
        let overdue = self.streams.patrol(None).await;
        // After an outage every lease looks overdue. This gives live workers time to renew.
        sleep(self.policy.beat()).await;
        for overdue in overdue? {
            if let Some(entry) = self.streams.adopt(&self.consumer, overdue).await? {
                let fate = self.failed(&entry, "its worker died or lost touch with Redis");
                self.settle(&entry, &fate).await;
            }
        }
        Ok(())
    }
}

/// Logs the first of a run of errors, so that an outage does not flood the log.
pub(super) struct FailureLog<'a> {
    queue: &'a str,
    task: &'static str,
    log: OutageLog,
}

impl<'a> FailureLog<'a> {
    pub(super) fn new(streams: &'a Streams, task: &'static str) -> Self {
        Self { queue: &streams.table, task, log: OutageLog::default() }
    }

    pub(super) fn check<T>(&self, result: Result<T>) -> Option<T> {
        self.log.check(
            result,
            |error| tracing::warn!(queue = self.queue, %error, "a worker cannot {}", self.task),
        )
    }
}
