//! Jobs whose type changes in a deploy, and jobs that could not be read back.

use std::future::ready;

use cloakroom::{
    ErrorKind, Store,
    queue::{Job, Queue},
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::sync::mpsc;

use super::helpers::*;
use crate::support::{Backend, eventually};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Old {
    to: String,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct New {
    to: String,
    copy_to: Option<String>,
}

fn queue<T>(store: Store) -> Queue<T> {
    Queue::builder(store, "mail").backoff(20 * MS, 20 * MS).max_attempts(u32::MAX).build().unwrap()
}

async fn next_job<T: Serialize + DeserializeOwned + Send + 'static>(queue: &Queue<T>) -> Job<T> {
    let (sender, mut jobs) = mpsc::unbounded_channel();
    let mut job = None;
    queue.work(move |job| ready(sender.send(job)), async { job = jobs.recv().await }).await;
    job.unwrap()
}

on_every_store!(
    an_old_worker_leaves_a_job_with_a_new_field_to_a_new_one,
    a_new_worker_runs_a_job_that_lacks_an_optional_field,
);
on_every_redis!(a_job_of_version_1_runs);

async fn an_old_worker_leaves_a_job_with_a_new_field_to_a_new_one(backend: &Backend) {
    let (old, new) = (queue::<Old>(backend.store().await), queue(backend.store().await));
    let job = New { to: "ada".into(), copy_to: Some("bob".into()) };
    new.push(&job).await.unwrap();
    let has_tried = eventually("the old worker has tried", async || {
        let counts = old.counts().await.unwrap();
        counts.waiting + counts.running == 0
    });
    old.work(|_| ready(Ok::<_, String>(())), has_tried).await;
    assert_ne!(new.counts().await.unwrap(), Default::default());
    assert_eq!(next_job(&new).await.data, job);
}

async fn a_new_worker_runs_a_job_that_lacks_an_optional_field(backend: &Backend) {
    queue(backend.store().await).push(&Old { to: "ada".into() }).await.unwrap();
    let job = next_job(&queue::<New>(backend.store().await)).await;
    assert_eq!((job.attempt, job.data), (1, New { to: "ada".into(), copy_to: None }));
}

async fn a_job_of_version_1_runs(backend: &Backend) {
    let queue = queue::<Old>(backend.store().await);
    queue.push_after(&Old { to: "later".into() }, HOUR).await.unwrap();
    let stored = b"\x010123456789abcdef\x02\x0c\x0c{\"to\":\"ada\"}";
    backend.query::<()>(redis::cmd("ZADD").arg(key(backend, "delayed")).arg(1).arg(stored));
    let job = next_job(&queue).await;
    assert_eq!((job.attempt, job.data.to.as_str()), (3, "ada"));
}

#[tokio::test]
async fn a_job_that_could_not_be_read_back_is_refused() {
    #[derive(Serialize, Deserialize)]
    struct Unreadable {
        #[serde(skip_serializing_if = "Vec::is_empty")]
        to: Vec<String>,
    }
    let unreadable = queue(Store::memory());
    let error = unreadable.push(&Unreadable { to: Vec::new() }).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Value);
    assert_eq!(unreadable.counts().await.unwrap(), Default::default());

    let changed = queue::<Option<Option<u8>>>(Store::memory());
    assert_eq!(changed.push(&Some(None)).await.unwrap_err().kind(), ErrorKind::Value);
    changed.push(&Some(Some(1))).await.unwrap();
}
