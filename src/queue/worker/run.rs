//! Taking jobs and running them.

use std::{panic::AssertUnwindSafe, sync::Arc};

use bytes::Bytes;
use futures_util::FutureExt;
use tokio::{
    task::JoinSet,
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    state::{RETRY_PAUSE, Worker},
    upkeep::keep_up,
};
use crate::queue::{
    backend::{Entry, Taken, Wakeup},
    handle::Shared,
    policy::Fate,
};

/// The most jobs in one reply.
const MAX_TAKE: usize = 64;

/// Runs `attempt` on stored jobs until `shutdown`. Its error is the reason for the failure.
pub(in crate::queue) async fn work<F>(
    queue: Arc<Shared>,
    attempt: impl Fn(Bytes) -> F,
    shutdown: impl Future,
) where
    F: Future<Output = Result<(), String>> + Send + 'static,
{
    let (worker, stopping) = (Arc::new(Worker::new(&queue)), CancellationToken::new());
    let signal = async {
        shutdown.await;
        stopping.cancel();
        sleep(worker.policy.shutdown_timeout).await;
        worker.out_of_time.cancel();
        std::future::pending().await
    };
    tokio::select! {
        biased;
        never = signal => never,
        never = keep_up(&worker) => match never {},
        () = serve(&worker, attempt, &stopping) => {}
    }
    // If this fails, another worker removes the consumer later.
    worker.check("leave the consumer group", worker.backend.leave().await);
}

/// Keeps the free places filled until `stopping`, and then waits for the running jobs.
async fn serve<F>(worker: &Arc<Worker>, attempt: impl Fn(Bytes) -> F, stopping: &CancellationToken)
where
    F: Future<Output = Result<(), String>> + Send + 'static,
{
    let Worker { backend, consumer, policy, .. } = &**worker;
    let (mut running, mut listener) = (JoinSet::new(), backend.listener());

    while !stopping.is_cancelled() {
        while running.try_join_next().is_some() {}
        let wanted = (policy.concurrency - running.len()).min(MAX_TAKE);
        if wanted == 0 {
            stopping.run_until_cancelled(running.join_next()).await;
            continue;
        }
        // Never cancelled, or the jobs in the reply would have to wait for their lease to end.
        let (asked, taken) = (Instant::now(), backend.take(consumer, wanted).await);
        let Some(Taken { entries, last }) = worker.check("take jobs", taken) else {
            stopping.run_until_cancelled(sleep(RETRY_PAUSE)).await;
            continue;
        };
        worker.jobs_taken.notify_one();
        let is_busy = entries.len() == wanted;
        for entry in entries {
            let attempt = attempt(entry.job.clone());
            running.spawn(run(worker.clone(), entry, asked, attempt));
        }
        if is_busy {
            worker.saw_activity();
            // A worker that never waits hears of no delayed job.
            worker.delays_changed.notify_one();
            continue;
        }
        let wait = async {
            match worker.check("wait for jobs", listener.wait(last).await) {
                Some(Wakeup::Routine) => return,
                Some(Wakeup::Waiting) => {}
                Some(Wakeup::WaitingAndDelayed) => worker.delays_changed.notify_one(),
                None => {
                    sleep(RETRY_PAUSE).await;
                    worker.delays_changed.notify_one();
                }
            }
            worker.saw_activity();
        };
        stopping.run_until_cancelled(wait).await;
    }
    drop(listener);
    while running.join_next().await.is_some() {}
}

/// Holds the entry's lease from before the attempt until the outcome is stored.
async fn run(
    worker: Arc<Worker>,
    entry: Entry,
    asked: Instant,
    attempt: impl Future<Output = Result<(), String>>,
) {
    let (lease, limit) = (worker.leases.hold(entry.id, asked), worker.policy.job_timeout);
    let fate = tokio::select! {
        biased;
        () = lease.lost.cancelled() => return worker.cancelled(&entry),
        () = worker.out_of_time.cancelled() => Fate::Returned { job: entry.job.clone() },
        outcome = timeout(limit, AssertUnwindSafe(attempt).catch_unwind()) => match outcome {
            Ok(Ok(Ok(()))) => Fate::Done,
            Ok(Ok(Err(reason))) => worker.failed(&entry, &reason),
            // The panic's message may quote the job.
            Ok(Err(_)) => worker.failed(&entry, "the handler panicked"),
            Err(_) => worker.failed(&entry, &format!("the handler ran for over {limit:?}")),
        },
    };
    worker.settle(&entry, &fate).await;
}
