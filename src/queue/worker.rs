//! Taking jobs and running them. What a worker does besides is in [`super::upkeep`].

use std::{fmt::Display, panic::AssertUnwindSafe, sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::FutureExt;
use serde::de::DeserializeOwned;
use tokio::{
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    Job, Queue,
    policy::Fate,
    record::Record,
    streams::Entry,
    upkeep::{FailureLog, RETRY_PAUSE, Worker},
};

/// The most jobs in one reply.
const MAX_TAKE: usize = 64;
const BEFORE_ANY_ENTRY: &str = "0-0";

impl<T: DeserializeOwned + 'static> Queue<T> {
    /// Runs `handler` on jobs, each in a task of its own, until `shutdown` resolves.
    ///
    /// An attempt fails if the handler returns an error or panics. The error's text is logged, and
    /// kept in the dead letter, so it should hold no secret. The worker outlasts any trouble with
    /// Redis, and holds one connection of its own.
    ///
    /// On shutdown it takes no more jobs, and returns once the running ones are done or, after the
    /// [`shutdown_timeout`](super::QueueBuilder::shutdown_timeout), handed back. Dropping the
    /// future is like a crash: the handlers are cancelled, and their jobs are retried when the
    /// [`lease`](super::QueueBuilder::lease) has run out.
    pub fn work<H, F, E, S>(
        &self,
        handler: H,
        shutdown: S,
    ) -> impl Future<Output = ()> + use<T, H, F, E, S>
    where
        H: Fn(Job<T>) -> F + Send + Sync + 'static,
        F: Future<Output = Result<(), E>> + Send + 'static,
        E: Display + 'static,
        S: Future,
    {
        let worker = Arc::new(Worker::new(self.streams.clone(), self.policy));
        let (handler, max_attempts) = (Arc::new(handler), self.policy.max_attempts);
        let attempt = move |stored| attempt(handler.clone(), stored, max_attempts);
        async move {
            let stopping = CancellationToken::new();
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
                never = worker.keep_up() => match never {},
                () = serve(&worker, attempt, &stopping) => {}
            }
            worker.leave().await;
        }
    }
}

/// Decodes the job and runs the handler. The error is the reason for the failure.
async fn attempt<T: DeserializeOwned, F: Future<Output = Result<(), E>>, E: Display>(
    handler: Arc<impl Fn(Job<T>) -> F>,
    stored: Bytes,
    max_attempts: u32,
) -> Result<(), String> {
    let started = Record::decode(&stored).and_then(|record| {
        let attempt = record.failures.saturating_add(1);
        Ok(handler(Job { id: record.id, attempt, data: record.data()?, max_attempts }))
    });
    started.map_err(|error| error.to_string())?.await.map_err(|error| format!("{error:#}"))
}

/// Keeps the free places filled until `stopping`, and then waits for the running jobs.
async fn serve<F>(worker: &Arc<Worker>, attempt: impl Fn(Bytes) -> F, stopping: &CancellationToken)
where
    F: Future<Output = Result<(), String>> + Send + 'static,
{
    let Worker { streams, consumer, policy, .. } = &**worker;
    let mut running = JoinSet::new();
    let mut reader = crate::store::BlockingReader::new(streams.store.clone());
    let mut last_ring = BEFORE_ANY_ENTRY.to_owned();
    let taking = FailureLog::new(streams, "take jobs");
    let waiting = FailureLog::new(streams, "wait for jobs");

    while !stopping.is_cancelled() {
        while running.try_join_next().is_some() {}
        let wanted = (policy.concurrency - running.len()).min(MAX_TAKE);
        if wanted == 0 {
            stopping.run_until_cancelled(running.join_next()).await;
            continue;
        }
        // Never cancelled, or the jobs in the reply would have to wait for their lease to end.
        let Some((entries, last_job)) = taking.check(streams.take(consumer, wanted).await) else {
            stopping.run_until_cancelled(sleep(RETRY_PAUSE)).await;
            continue;
        };
        let is_busy = entries.len() == wanted;
        for entry in entries {
            let attempt = attempt(entry.job.clone());
            running.spawn(run(worker.clone(), entry, attempt));
        }
        if is_busy {
            // A worker that never waits does not hear the bell.
            worker.delays_changed.notify_one();
            continue;
        }
        let wait = async {
            match waiting.check(streams.wait(&mut reader, last_job, last_ring.clone()).await) {
                Some(None) => return,
                Some(Some(ring)) => last_ring = ring,
                None => {
                    // The bell may be a new one, on another server.
                    last_ring = BEFORE_ANY_ENTRY.to_owned();
                    sleep(RETRY_PAUSE).await;
                }
            }
            worker.delays_changed.notify_one();
        };
        stopping.run_until_cancelled(wait).await;
    }
    drop(reader);
    while running.join_next().await.is_some() {}
}

/// Holds the entry's lease from before the attempt until Redis knows the outcome.
async fn run(worker: Arc<Worker>, entry: Entry, attempt: impl Future<Output = Result<(), String>>) {
    let _lease = worker.hold(&entry);
    let limit = worker.policy.job_timeout.unwrap_or(Duration::MAX);
    let attempt = timeout(limit, AssertUnwindSafe(attempt).catch_unwind());
    let fate = match worker.out_of_time.run_until_cancelled(attempt).await {
        Some(Ok(Ok(Ok(())))) => Fate::Done,
        Some(Ok(Ok(Err(reason)))) => worker.failed(&entry, &reason),
        // The panic's message may quote the job.
        Some(Ok(Err(_))) => worker.failed(&entry, "the handler panicked"),
        Some(Err(_)) => worker.failed(&entry, &format!("the handler ran for over {limit:?}")),
        None => Fate::Returned { job: entry.job.clone() },
    };
    worker.settle(&entry, &fate).await;
}
