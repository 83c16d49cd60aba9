//! Settings of a [`Queue`].

use std::{fmt, marker::PhantomData, sync::Arc, time::Duration};

use super::{
    Queue, backend::Backend, handle::MAX_DELAY, memory::MemoryQueue, policy::Policy, redis::Streams,
};
use crate::{
    Error, Result, Store,
    backoff::Backoff,
    settings::{self, Setting},
};

const MAX_CONCURRENCY: usize = 10_000;
const SHORTEST_LEASE: Duration = Duration::from_millis(100);
const LONGEST_LEASE: Duration = Duration::from_secs(24 * 3600);

/// Configures a [`Queue`]. Start with [`Queue::builder`].
///
/// The settings govern this instance's workers. An instance that only pushes needs none.
#[must_use]
pub struct QueueBuilder<T> {
    store: Store,
    table: String,
    policy: Policy,
    job: PhantomData<fn(T) -> T>,
}

impl<T> QueueBuilder<T> {
    pub(super) fn new(store: Store, table: String) -> Self {
        Self { store, table, policy: Policy::default(), job: PhantomData }
    }

    /// How many jobs one worker runs at a time, up to 10,000. Default: 16.
    pub fn concurrency(mut self, jobs: usize) -> Self {
        self.policy.concurrency = jobs;
        self
    }

    /// How many attempts a job gets before it becomes a dead letter. Default: 10.
    pub fn max_attempts(mut self, attempts: u32) -> Self {
        self.policy.max_attempts = attempts;
        self
    }

    /// The pause after a failed attempt. It starts at `first` and doubles up to `longest`, and
    /// each pause is shortened at random by up to half. Default: 2 seconds to 10 minutes.
    pub fn backoff(mut self, first: Duration, longest: Duration) -> Self {
        self.policy.backoff = Backoff { first, longest };
        self
    }

    /// How long a worker may be silent before its jobs go to others, from 100 ms to a day.
    /// Default: 30 seconds.
    ///
    /// A live worker renews its leases, so this does not limit how long a job may run.
    pub fn lease(mut self, lease: Duration) -> Self {
        self.policy.lease = lease;
        self
    }

    /// Cancels an attempt that runs for longer, and counts it as failed. Default: 5 minutes.
    ///
    /// `Duration::MAX` lifts the limit, and lets a handler that hangs keep its place for ever.
    pub fn job_timeout(mut self, timeout: Duration) -> Self {
        self.policy.job_timeout = timeout;
        self
    }

    /// How long running jobs may go on after shutdown begins. Those that are not done by then
    /// are cancelled and handed back. Default: 25 seconds.
    pub fn shutdown_timeout(mut self, timeout: Duration) -> Self {
        self.policy.shutdown_timeout = timeout;
        self
    }

    /// Makes each push drop the oldest jobs beyond this many waiting ones, and each delayed push the
    /// longest overdue beyond this many overdue ones. Beyond this many jobs in backoff, a failure
    /// drops the one that is due last. Running jobs stay, and so do pushed ones that are not yet due.
    #[allow(dead_code, reason = "only session events need it")]
    pub(crate) fn keep_at_most(mut self, jobs: u64) -> Self {
        self.policy.bound = Some(jobs);
        self
    }

    /// Checks the settings. A wrong one is a [`Config`](crate::ErrorKind::Config) error.
    pub fn build(self) -> Result<Queue<T>> {
        let Self { store, table, policy, .. } = self;
        let Backoff { first, longest } = policy.backoff;
        settings::name("the queue's table", &table)?;
        settings::within("concurrency", policy.concurrency, 1..=MAX_CONCURRENCY)?;
        settings::within("max_attempts", policy.max_attempts, 1..)?;
        settings::within("the longest backoff", longest, Duration::ZERO..=MAX_DELAY)?;
        settings::within("lease", policy.lease, SHORTEST_LEASE..=LONGEST_LEASE)?;
        settings::within("job_timeout", policy.job_timeout, Duration::from_millis(1)..)?;
        if first > longest {
            let (first, longest) = (first.show(), longest.show());
            return Err(Error::config(format!(
                "the first backoff ({first}) is longer than the longest ({longest}); \
                 raise the longest"
            )));
        }
        let backend: Arc<dyn Backend> = match MemoryQueue::open(&store, &table) {
            Some(memory) => Arc::new(memory),
            None => Arc::new(Streams::new(store, &table)),
        };
        Ok(Queue::new(table, backend, policy))
    }
}

impl<T> fmt::Debug for QueueBuilder<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("QueueBuilder")
            .field("table", &self.table)
            .field("policy", &self.policy)
            .finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::queue::Job;

    #[tokio::test(start_paused = true)]
    async fn a_bound_drops_the_oldest_waiting_and_the_longest_overdue_jobs() {
        let queue = Queue::builder(Store::memory(), "a").keep_at_most(2).build().unwrap();
        for (job, seconds) in [0, 0, 0, 1, 2, 3, 100].into_iter().enumerate() {
            queue.push_after(&job, Duration::from_secs(seconds)).await.unwrap();
        }
        tokio::time::advance(Duration::from_secs(10)).await;
        queue.push_after(&7, Duration::from_secs(100)).await.unwrap();

        let (sender, mut jobs) = tokio::sync::mpsc::unbounded_channel();
        let handler = move |job: Job<usize>| std::future::ready(sender.send(job.data));
        queue.work(handler, tokio::time::sleep(Duration::from_secs(1000))).await;
        assert_eq!(Vec::from_iter(std::iter::from_fn(|| jobs.try_recv().ok())), [1, 2, 4, 5, 6, 7]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_bound_holds_when_the_handler_always_fails() {
        let queue = Queue::builder(Store::memory(), "a").max_attempts(u32::MAX).keep_at_most(3);
        let queue = queue.build().unwrap();
        queue.push_after(&0, Duration::from_secs(100_000)).await.unwrap();
        let push = async {
            for job in 1..50 {
                queue.push(&job).await.unwrap();
                tokio::time::sleep(Duration::from_secs(10)).await;
            }
        };
        queue.work(async |_: Job<u32>| Err("down"), push).await;
        let counts = queue.counts().await.unwrap();
        assert_eq!(counts.waiting + counts.delayed, 1 + 3);
    }
}
