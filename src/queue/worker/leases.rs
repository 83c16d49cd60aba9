//! The leases on the jobs that a worker is running.

use std::{collections::HashMap, convert::Infallible};

use parking_lot::Mutex;
use tokio::{sync::Notify, task, time::Instant};
use tokio_util::sync::CancellationToken;

use super::state::Worker;
use crate::{
    Result,
    lease::{Renewal, renew_until_lost},
    queue::backend::{EntryId, LeaseStatus},
};

const RENEWALS_PER_CALL: usize = 500;

/// Only these entries are renewed. One whose delivery got lost on the way must time out.
#[derive(Default)]
pub(super) struct Leases {
    /// By task, since after a failover one entry can be delivered to the same worker twice.
    held: Mutex<HashMap<task::Id, Held>>,
    added: Notify,
}

struct Held {
    entry: EntryId,
    /// When the lease was last asked for with success.
    confirmed: Instant,
    lost: CancellationToken,
}

/// Keeps an entry's lease renewed until it is dropped.
pub(super) struct Lease<'a> {
    leases: &'a Leases,
    task: task::Id,
    /// Cancelled when the job has gone to another worker.
    pub(super) lost: CancellationToken,
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        self.leases.held.lock().remove(&self.task);
    }
}

impl Leases {
    /// Holds the one entry that the current task runs, which the worker asked for at `asked`.
    pub(super) fn hold(&self, entry: EntryId, asked: Instant) -> Lease<'_> {
        let (task, lost) = (task::id(), CancellationToken::new());
        self.held.lock().insert(task, Held { entry, confirmed: asked, lost: lost.clone() });
        self.added.notify_one();
        Lease { leases: self, task, lost }
    }

    pub(super) async fn keep_renewed(&self, worker: &Worker) -> Infallible {
        loop {
            self.added.notified().await;
            let oldest = self.held.lock().values().map(|held| held.confirmed).min();
            if let Some(asked) = oldest {
                renew_until_lost(worker.consumer.lease, asked, || self.renew(worker)).await;
            }
        }
    }

    /// Renews all the leases. They count as lost when none is left.
    async fn renew(&self, worker: &Worker) -> Result<Renewal> {
        let (tasks, entries): (Vec<_>, Vec<_>) =
            self.held.lock().iter().map(|(task, held)| (*task, held.entry)).unzip();
        for (tasks, entries) in
            tasks.chunks(RENEWALS_PER_CALL).zip(entries.chunks(RENEWALS_PER_CALL))
        {
            let asked = Instant::now();
            let statuses = worker.backend.renew(&worker.consumer, entries).await;
            let statuses = statuses.inspect_err(|error| worker.cannot("renew leases", error))?;
            let mut all = self.held.lock();
            for (task, status) in tasks.iter().zip(statuses) {
                let Some(held) = all.get_mut(task) else { continue };
                match status {
                    LeaseStatus::Renewed => held.confirmed = asked,
                    // No one can have reclaimed it yet, so Redis has lost it, and the attempt that
                    // is running is the job's only chance.
                    LeaseStatus::Missing if held.confirmed.elapsed() < worker.consumer.lease => {
                        all.remove(task);
                    }
                    LeaseStatus::Missing | LeaseStatus::Reassigned => held.lost.cancel(),
                }
            }
        }
        Ok(if tasks.is_empty() { Renewal::Lost } else { Renewal::Held })
    }
}
