//! Workers that a test can watch, stop and kill.

use std::{
    convert::Infallible,
    future::{Ready, pending, ready},
    sync::Arc,
    time::Duration,
};

use cloakroom::{
    Store,
    queue::{Job, Queue, QueueBuilder},
};
use parking_lot::Mutex;
use tokio::{runtime::Runtime, sync::Semaphore};
use tokio_util::task::AbortOnDropHandle;

use crate::support::{Backend, Server, eventually};

pub const MS: Duration = Duration::from_millis(1);
pub const HOUR: Duration = Duration::from_secs(3600);

/// A queue that retries almost at once.
pub fn builder(store: Store) -> QueueBuilder<u32> {
    Queue::builder(store, "mail").backoff(MS, MS)
}

pub async fn connect(url: String) -> Store {
    Store::builder().timeout(Duration::from_secs(10)).connect(url).await.unwrap()
}

pub async fn a_worker_blocks_on(server: &Server) {
    let blocks = async || server.says("INFO clients", "blocked_clients:1\r");
    eventually("a worker waits on the server", blocks).await;
}

/// The backend's one key with this condition.
pub fn key(backend: &Backend, condition: &str) -> String {
    let [key] = backend.keys(&format!("queue:mail:{condition}*")).try_into().unwrap();
    key
}

/// The data and the attempt number of each attempt that has started.
#[derive(Clone, Default)]
pub struct Seen(Arc<Mutex<Vec<(u32, u32)>>>);

impl Seen {
    pub fn note(&self, job: &Job<u32>) {
        self.0.lock().push((job.data, job.attempt));
    }

    pub fn all(&self) -> Vec<(u32, u32)> {
        self.0.lock().clone()
    }

    pub async fn reaches(&self, count: usize) {
        eventually(&format!("{count} attempts start"), async || self.0.lock().len() >= count).await;
    }

    /// A handler that succeeds at once.
    pub fn handler(&self) -> impl Fn(Job<u32>) -> Ready<Result<(), Infallible>> + use<> {
        let seen = self.clone();
        move |job| {
            seen.note(&job);
            ready(Ok(()))
        }
    }

    /// A handler that succeeds when it gets a permit from `gate`.
    pub fn gated(&self, gate: &Arc<Semaphore>) -> impl Fn(Job<u32>) -> Attempt + use<> {
        let (seen, gate) = (self.clone(), gate.clone());
        move |job| {
            seen.note(&job);
            let gate = gate.clone();
            Box::pin(async move { gate.acquire().await.map(|permit| permit.forget()) })
        }
    }
}

type Attempt = futures_util::future::BoxFuture<'static, Result<(), tokio::sync::AcquireError>>;

pub fn gate() -> Arc<Semaphore> {
    Arc::new(Semaphore::new(0))
}

/// Runs a worker until the handle is dropped.
pub fn start<F, E>(
    queue: &Queue<u32>,
    handler: impl Fn(Job<u32>) -> F + Send + Sync + 'static,
) -> AbortOnDropHandle<()>
where
    F: Future<Output = Result<(), E>> + Send + 'static,
    E: std::fmt::Display + 'static,
{
    AbortOnDropHandle::new(tokio::spawn(queue.work(handler, pending::<()>())))
}

/// An instance with a runtime and connections of its own. Dropping it kills all of that at once.
pub struct Instance(Option<Runtime>);

impl Instance {
    pub fn start<W>(backend: &Backend, worker: impl FnOnce(Store) -> W) -> Self
    where
        W: Future<Output = ()> + Send + 'static,
    {
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        let runtime = runtime.worker_threads(1).enable_all().build().unwrap();
        runtime.spawn(worker(tokio::task::block_in_place(|| runtime.block_on(backend.store()))));
        Self(Some(runtime))
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        tokio::task::block_in_place(|| drop(self.0.take()));
    }
}

/// Waits for these numbers of waiting, running, delayed and dead jobs.
pub async fn counts_become(queue: &Queue<u32>, expected: [u64; 4]) {
    eventually(&format!("the counts are {expected:?}"), async || {
        queue.counts().await.is_ok_and(|n| [n.waiting, n.running, n.delayed, n.dead] == expected)
    })
    .await;
}

pub async fn drained(queue: &Queue<u32>) {
    counts_become(queue, [0; 4]).await;
}

pub fn consumers(backend: &Backend) -> usize {
    let mut command = redis::cmd("XINFO");
    command.arg("CONSUMERS").arg(key(backend, "ready")).arg("workers");
    backend.query::<Vec<redis::Value>>(&command).len()
}

pub const OTHER_WORKER: &str = "3600000-other";

/// The entry id and the consumer of the first running job.
pub fn holder(backend: &Backend) -> (String, String) {
    let mut command = redis::cmd("XPENDING");
    command.arg(key(backend, "ready")).arg("workers").arg("-").arg("+").arg(1);
    let (id, consumer, ..) = backend.query::<Vec<(String, String, u64, u64)>>(&command).remove(0);
    (id, consumer)
}

/// Moves the first running job to [`OTHER_WORKER`].
pub fn give_away(backend: &Backend) {
    let mut claim = redis::cmd("XCLAIM");
    claim.arg(key(backend, "ready")).arg("workers").arg(OTHER_WORKER).arg(0).arg(holder(backend).0);
    backend.query::<()>(&claim);
}
