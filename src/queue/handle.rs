//! The [`Queue`] handle.

use std::{fmt, marker::PhantomData, sync::Arc, time::Duration};

use bytes::Bytes;
use serde::{Serialize, de::DeserializeOwned};

use super::{
    DeadLetter, DeadLetterId, Job, JobId, QueueBuilder, backend::Backend, policy::Policy,
    record::Record, worker,
};
use crate::{Error, ErrorKind, Result, Store, codec::Value, outage::OutageLog};

const MAX_JOB_LEN: usize = 1024 * 1024;
const MAX_PAGE: usize = 1000;
pub(super) const MAX_DELAY: Duration = Duration::from_secs(36_525 * 24 * 3600);

/// A queue of jobs of type `T`, shared by every instance that names the same table.
///
/// Clones are cheap.
///
/// ```
/// use cloakroom::{Store, queue::{Job, Queue}};
///
/// # #[tokio::main] async fn main() -> cloakroom::Result<()> {
/// let greetings = Queue::<String>::builder(Store::memory(), "greetings").build()?;
/// greetings.push(&"Ada".to_owned()).await?;
///
/// let (outbox, mut sent) = tokio::sync::mpsc::unbounded_channel();
/// let greet = move |job: Job<String>| std::future::ready(outbox.send(job.data));
/// tokio::spawn(greetings.work(greet, tokio::signal::ctrl_c()));
/// assert_eq!(sent.recv().await.unwrap(), "Ada");
/// # Ok(()) }
/// ```
pub struct Queue<T> {
    shared: Arc<Shared>,
    job: PhantomData<fn(T) -> T>,
}

pub(super) struct Shared {
    pub(super) table: String,
    pub(super) backend: Arc<dyn Backend>,
    pub(super) policy: Policy,
    overflow_log: OutageLog,
}

/// How many jobs were in each state at one moment. The default is an empty queue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// Ready for a worker.
    pub waiting: u64,
    /// With a worker, or with a dead one whose lease has not run out.
    pub running: u64,
    /// Pushed with a delay, or pausing between attempts.
    pub delayed: u64,
    /// Given up.
    pub dead: u64,
}

impl<T> Queue<T> {
    /// Starts a queue whose keys begin with `queue:<table>:`.
    pub fn builder(store: Store, table: impl Into<String>) -> QueueBuilder<T> {
        QueueBuilder::new(store, table.into())
    }

    pub(super) fn new(table: String, backend: Arc<dyn Backend>, policy: Policy) -> Self {
        let shared = Shared { table, backend, policy, overflow_log: OutageLog::default() };
        Self { shared: Arc::new(shared), job: PhantomData }
    }

    /// Adds a job, in one round trip, and one more to wait for the replicas if there are any.
    ///
    /// It fails with [`TooLarge`](ErrorKind::TooLarge) if the job's JSON is over 1 MiB, and with
    /// [`Value`](ErrorKind::Value) if a worker could not read the job back as it is. After
    /// [`Unconfirmed`](ErrorKind::Unconfirmed), or if the call is cancelled, the job was added
    /// once or not at all.
    pub async fn push(&self, job: &T) -> Result<JobId>
    where
        T: Serialize + DeserializeOwned,
    {
        self.push_after(job, Duration::ZERO).await
    }

    /// Adds a job that starts no sooner than `delay` from now, by the store's clock.
    ///
    /// It costs and fails as [`push`](Self::push) does. A delay of over 100 years is
    /// [`InvalidInput`](ErrorKind::InvalidInput).
    pub async fn push_after(&self, job: &T, delay: Duration) -> Result<JobId>
    where
        T: Serialize + DeserializeOwned,
    {
        self.push_encoded(Value::encode_exact(job, "the job")?.0, delay).await
    }

    /// For a job of our own, which is known to come back as it was.
    pub(crate) async fn push_encoded(&self, value: Value, delay: Duration) -> Result<JobId> {
        if delay > MAX_DELAY {
            let message = format!("a delay of {delay:?} is longer than the limit of 100 years");
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        let length = value.borrowed().json_len();
        if length > MAX_JOB_LEN {
            let message = format!(
                "a job of {length} bytes is larger than the limit of {MAX_JOB_LEN}; \
                 store the data elsewhere and push its id"
            );
            return Err(Error::new(ErrorKind::TooLarge, message));
        }
        let Shared { table, backend, policy, overflow_log } = &*self.shared;
        let id = JobId(rand::random());
        let job = Record { id, failures: 0, value: value.borrowed() }.encode();
        if backend.push(job, delay, policy.bound).await? > 0 {
            overflow_log.failed(|| {
                let (queue, bound) = (table, policy.bound);
                tracing::warn!(queue, bound, "no worker keeps up, so the oldest jobs are dropped");
            });
        }
        Ok(id)
    }

    /// Runs `handler` on jobs, each in a task of its own, until `shutdown` resolves.
    ///
    /// An attempt fails if the handler returns an error, panics or outlasts the
    /// [`job_timeout`](QueueBuilder::job_timeout). The error's text is logged, and kept in the dead
    /// letter, so it should hold no secret. The worker outlasts any trouble with Redis, and holds
    /// at most one connection. If it finds that a job has gone to another worker meanwhile, it
    /// cancels the handler.
    ///
    /// On shutdown it takes no more jobs, and returns once the running ones are done or, after the
    /// [`shutdown_timeout`](QueueBuilder::shutdown_timeout), handed back. Dropping the future is
    /// like a crash: the handlers are cancelled, and their jobs are retried when the
    /// [`lease`](QueueBuilder::lease) has run out.
    pub fn work<H, F, E, S>(
        &self,
        handler: H,
        shutdown: S,
    ) -> impl Future<Output = ()> + use<T, H, F, E, S>
    where
        T: Serialize + DeserializeOwned + 'static,
        H: Fn(Job<T>) -> F + Send + Sync + 'static,
        F: Future<Output = Result<(), E>> + Send + 'static,
        E: fmt::Display + 'static,
        S: Future,
    {
        let (handler, max_attempts) = (Arc::new(handler), self.shared.policy.max_attempts);
        let attempt = move |stored| attempt(handler.clone(), stored, max_attempts);
        worker::work(self.shared.clone(), attempt, shutdown)
    }

    /// Counts the jobs, in one round trip whose cost does not depend on their number.
    pub async fn counts(&self) -> Result<Counts> {
        self.shared.backend.counts().await
    }

    /// Lists up to `limit` dead letters, oldest first, in one round trip.
    ///
    /// For the next page, pass the last letter's id as `after`; that letter need not exist any
    /// more. A `limit` over 1,000 is [`InvalidInput`](ErrorKind::InvalidInput).
    pub async fn dead_letters(
        &self,
        after: Option<DeadLetterId>,
        limit: usize,
    ) -> Result<Vec<DeadLetter<T>>> {
        if limit > MAX_PAGE {
            let message = format!("a page holds at most {MAX_PAGE} dead letters, not {limit}");
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        let entries = self.shared.backend.dead_letters(after.map(|id| id.0), limit).await?;
        Ok(entries.into_iter().map(DeadLetter::new).collect())
    }

    /// Puts a dead letter back in the queue, with its job id and a full set of attempts.
    ///
    /// Gives `false` if there is no such letter. One round trip, and safe to call again after an
    /// error or a cancellation.
    pub async fn retry_dead_letter(&self, id: DeadLetterId) -> Result<bool> {
        self.shared.backend.retry_dead_letter(id.0).await
    }

    /// Deletes a dead letter. Otherwise it is like [`retry_dead_letter`](Self::retry_dead_letter).
    pub async fn discard_dead_letter(&self, id: DeadLetterId) -> Result<bool> {
        self.shared.backend.discard_dead_letter(id.0).await
    }
}

/// Decodes the job and runs the handler. The error is the reason for the failure.
async fn attempt<
    T: Serialize + DeserializeOwned,
    F: Future<Output = Result<(), E>>,
    E: fmt::Display,
>(
    handler: Arc<impl Fn(Job<T>) -> F>,
    stored: Bytes,
    max_attempts: u32,
) -> Result<(), String> {
    let started = Record::decode(&stored).and_then(|record| {
        let attempt = record.failures.saturating_add(1);
        // A job with a field that this worker does not know is left to a newer one.
        let data = record.value.decode_lossless("the job")?;
        Ok(handler(Job { id: record.id, attempt, data, max_attempts }))
    });
    started.map_err(|error| error.to_string())?.await.map_err(|error| format!("{error:#}"))
}

impl<T> Clone for Queue<T> {
    fn clone(&self) -> Self {
        Self { shared: self.shared.clone(), job: PhantomData }
    }
}

impl<T> fmt::Debug for Queue<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Queue")
            .field("table", &self.shared.table)
            .field("policy", &self.shared.policy)
            .finish_non_exhaustive()
    }
}
