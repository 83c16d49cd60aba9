//! The [`Queue`] handle: pushing and counting.

use std::{fmt, marker::PhantomData, sync::Arc, time::Duration};

use serde::Serialize;

use super::{JobId, QueueBuilder, policy::Policy, record::Record, streams::Streams};
use crate::{Error, ErrorKind, Result, Store, codec::Value};

const MAX_JOB_LEN: usize = 1024 * 1024;
pub(super) const MAX_DELAY: Duration = Duration::from_secs(36_525 * 24 * 3600);

/// A queue of jobs of type `T`, shared by every instance that names the same table.
///
/// Clones are cheap.
pub struct Queue<T> {
    pub(super) streams: Arc<Streams>,
    pub(super) policy: Policy,
    job: PhantomData<fn(T) -> T>,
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

    pub(super) fn new(streams: Streams, policy: Policy) -> Self {
        Self { streams: Arc::new(streams), policy, job: PhantomData }
    }

    /// Counts the jobs, in one round trip whose cost does not depend on their number.
    pub async fn counts(&self) -> Result<Counts> {
        self.streams.counts().await
    }
}

impl<T: Serialize> Queue<T> {
    /// Adds a job, in one round trip, and one more to wait for the replicas if there are any.
    ///
    /// It fails with [`TooLarge`](ErrorKind::TooLarge) if the job's JSON is over 1 MiB, and with
    /// [`Value`](ErrorKind::Value) if it has no JSON form. After
    /// [`Unconfirmed`](ErrorKind::Unconfirmed), or if the call is cancelled, the job was added
    /// once or not at all.
    pub async fn push(&self, job: &T) -> Result<JobId> {
        self.push_after(job, Duration::ZERO).await
    }

    /// Adds a job that starts no sooner than `delay` from now, by Redis's clock.
    ///
    /// It takes a further round trip if idle workers must be told. It fails as [`push`](Self::push)
    /// does, and with [`InvalidInput`](ErrorKind::InvalidInput) on a delay of over 100 years.
    pub async fn push_after(&self, job: &T, delay: Duration) -> Result<JobId> {
        if delay > MAX_DELAY {
            let message = format!("a delay of {delay:?} is longer than the limit of 100 years");
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        let value = Value::encode(job, "the job")?;
        let length = value.borrowed().json_len();
        if length > MAX_JOB_LEN {
            let message = format!(
                "a job of {length} bytes is larger than the limit of {MAX_JOB_LEN}; \
                 store the data elsewhere and push its id"
            );
            return Err(Error::new(ErrorKind::TooLarge, message));
        }
        let id = JobId(rand::random());
        let job = Record { id, failures: 0, value: value.borrowed() }.encode();
        if delay.is_zero() {
            self.streams.push(job).await?;
        } else {
            self.streams.delay(job, delay).await?;
        }
        Ok(id)
    }
}

impl<T> Clone for Queue<T> {
    fn clone(&self) -> Self {
        Self { streams: self.streams.clone(), ..*self }
    }
}

impl<T> fmt::Debug for Queue<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Queue")
            .field("table", &self.streams.table)
            .field("policy", &self.policy)
            .finish_non_exhaustive()
    }
}
