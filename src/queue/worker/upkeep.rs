//! Renewing leases, starting delayed jobs, and reclaiming the jobs of dead workers.
//!
//! Every worker does all three, so there is no leader to lose.

use std::{convert::Infallible, time::Duration};

use tokio::time::{sleep, timeout};

use super::state::{RETRY_PAUSE, Worker};
use crate::Result;

/// However often it is told to, a worker looks at the delayed jobs no more often than this.
const PROMOTE_PAUSE: Duration = Duration::from_millis(50);

pub(super) async fn keep_up(worker: &Worker) -> Infallible {
    tokio::select! {
        biased;
        never = worker.leases.keep_renewed(worker) => never,
        never = keep_promoting(worker) => never,
        never = keep_reclaiming(worker) => never,
    }
}

async fn keep_promoting(worker: &Worker) -> Infallible {
    loop {
        match worker.check("start delayed jobs", worker.backend.promote().await) {
            None => sleep(RETRY_PAUSE).await,
            Some(Duration::ZERO) => {}
            Some(wait) => {
                sleep(PROMOTE_PAUSE).await;
                let rest = wait.min(worker.poll_pause()).saturating_sub(PROMOTE_PAUSE);
                let _ = timeout(rest, worker.delays_changed.notified()).await;
            }
        }
    }
}

/// Looks for abandoned jobs only while some are running. Each new job makes every idle worker try
/// to take it, so all of them watch it, whichever one got it.
async fn keep_reclaiming(worker: &Worker) -> Infallible {
    loop {
        worker.jobs_taken.notified().await;
        while worker.check("look for abandoned jobs", reclaim(worker).await).unwrap_or(true) {}
    }
}

/// Counts a failed attempt for each job whose worker is gone, and tells whether any job was
/// running. It takes a quarter of a lease.
async fn reclaim(worker: &Worker) -> Result<bool> {
    let overdue = worker.backend.overdue().await;
    // After an outage every lease looks overdue. This gives live workers time to renew.
    sleep(worker.policy.lease / 4).await;
    let Some(overdue) = overdue? else { return Ok(false) };
    for overdue in overdue {
        if let Some(entry) = worker.backend.reclaim(&worker.consumer, overdue).await? {
            let fate = worker.failed(&entry, "its worker died or lost touch with Redis");
            worker.settle(&entry, &fate).await;
        }
    }
    Ok(true)
}
