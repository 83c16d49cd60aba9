//! Stopping a worker gracefully.

use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::helpers::*;
use crate::support::{Backend, Kind};

on_every_store!(
    shutdown_finishes_running_jobs_and_takes_no_more,
    a_job_that_outlasts_shutdown_is_handed_back_uncounted
);

async fn shutdown_finishes_running_jobs_and_takes_no_more(backend: &Backend) {
    let queue = builder(backend.store().await).concurrency(2).shutdown_timeout(Duration::MAX);
    let queue = queue.build().unwrap();
    for n in 0..5 {
        queue.push(&n).await.unwrap();
    }
    let (seen, gate, stop) = (Seen::default(), gate(), CancellationToken::new());
    let worker = tokio::spawn(queue.work(seen.gated(&gate), stop.clone().cancelled_owned()));
    seen.reaches(2).await;
    stop.cancel();
    gate.add_permits(1);
    counts_become(&queue, [3, 1, 0, 0]).await;
    assert!(!worker.is_finished());

    gate.add_permits(1);
    worker.await.unwrap();
    let counts = queue.counts().await.unwrap();
    assert_eq!((counts.waiting, counts.running, seen.all().len()), (3, 0, 2));
    assert!(backend.kind == Kind::Memory || consumers(backend) == 0);
}

async fn a_job_that_outlasts_shutdown_is_handed_back_uncounted(backend: &Backend) {
    let queue = builder(backend.store().await).lease(HOUR).shutdown_timeout(20 * MS);
    let queue = queue.max_attempts(1).build().unwrap();
    queue.push(&7).await.unwrap();
    let seen = Seen::default();
    queue.work(seen.gated(&gate()), seen.reaches(1)).await;
    assert_eq!(queue.counts().await.unwrap().waiting, 1);

    queue.work(seen.handler(), drained(&queue)).await;
    assert_eq!(seen.all(), [(7, 1), (7, 1)]);
}
