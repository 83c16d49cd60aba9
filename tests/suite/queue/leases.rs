//! What a worker does when it finds that a job is no longer its own.

use std::sync::Arc;

use cloakroom::{Store, queue::Queue};
use futures_util::FutureExt;
use tokio::time::sleep;

use super::helpers::*;
use crate::support::{Backend, Server, eventually};

on_every_store!(a_worker_that_stalled_past_its_lease_cancels_the_job);
on_every_redis!(a_job_that_another_worker_holds_is_cancelled);

async fn a_worker_that_stalled_past_its_lease_cancels_the_job(backend: &Backend) {
    let queue = builder(backend.store().await).lease(200 * MS).max_attempts(100).build().unwrap();
    queue.push(&7).await.unwrap();
    let (seen, gate) = (Seen::default(), gate());
    let mut stalled = Box::pin(queue.work(seen.gated(&gate), std::future::pending::<()>()));
    let is_running = || Arc::strong_count(&gate) > 2;
    eventually("the job starts", async || (&mut stalled).now_or_never().is_none() && is_running())
        .await;

    // The first worker is not polled meanwhile, so it renews nothing.
    queue.work(seen.handler(), drained(&queue)).await;
    assert!(is_running());
    tokio::select! {
        () = stalled.as_mut() => unreachable!(),
        () = eventually("the handler is dropped", async || !is_running()) => {}
    }
}

async fn a_job_that_another_worker_holds_is_cancelled(backend: &Backend) {
    let queue = builder(backend.store().await).lease(1500 * MS).max_attempts(1).build().unwrap();
    queue.push(&7).await.unwrap();
    let (seen, gate) = (Seen::default(), gate());
    let _worker = start(&queue, seen.gated(&gate));
    seen.reaches(1).await;
    give_away(backend);

    // The test and the worker's closure each keep the gate, and so does a running attempt.
    eventually("the handler is dropped", async || Arc::strong_count(&gate) == 2).await;
    assert_eq!(holder(backend).1, OTHER_WORKER);
    counts_become(&queue, [0, 1, 0, 0]).await;
}

#[tokio::test]
async fn a_job_that_redis_has_lost_runs_to_its_end() {
    let server = Server::start();
    let store = Store::connect(server.url()).await.unwrap();
    let queue: Queue<u32> = builder(store).lease(9000 * MS).build().unwrap();
    queue.push(&7).await.unwrap();
    let (seen, gate) = (Seen::default(), gate());
    let _worker = start(&queue, seen.gated(&gate));
    seen.reaches(1).await;
    server.run::<()>("FLUSHALL");

    eventually("a renewal misses it", async || server.says("INFO commandstats", "xrange")).await;
    sleep(100 * MS).await;
    gate.add_permits(1);
    eventually("the handler finishes", async || gate.available_permits() == 0).await;
}
