//! Workers that die, and workers that only seem to.

use std::{
    collections::HashSet,
    future::{pending, ready},
    sync::Arc,
};

use futures_util::future::try_join_all;
use parking_lot::Mutex;
use tokio::time::sleep;

use super::helpers::*;
use crate::support::{Backend, Kind, eventually};

on_every_store!(
    no_job_is_lost_or_left_behind_when_workers_are_killed,
    a_job_that_kills_its_worker_becomes_a_dead_letter,
    a_long_job_is_not_stolen_from_a_live_worker
);
on_every_redis!(
    a_worker_that_lost_a_job_cannot_settle_it,
    an_entry_deleted_under_a_dead_worker_is_forgotten
);

async fn no_job_is_lost_or_left_behind_when_workers_are_killed(backend: &Backend) {
    const JOBS: usize = 10_000;
    let queue = builder(backend.store().await).build().unwrap();
    for jobs in Vec::from_iter(0..JOBS as u32).chunks(500) {
        try_join_all(jobs.iter().map(|job| queue.push_after(job, job % 2 * MS))).await.unwrap();
    }

    let done = Arc::new(Mutex::new(HashSet::new()));
    // After `quota` jobs an instance hangs, so that it is sure to be killed with work in hand.
    let instance = |quota: usize| {
        let (done, seen, quota) = (done.clone(), Seen::default(), Arc::new(Mutex::new(quota)));
        let watched = seen.clone();
        let instance = Instance::start(backend, |store| {
            let queue = builder(store).concurrency(50).lease(400 * MS).max_attempts(100);
            let handler = move |job| {
                seen.note(&job);
                let mut quota = quota.lock();
                let (hangs, done) = (*quota == 0, done.clone());
                *quota = quota.saturating_sub(1);
                async move {
                    if hangs {
                        pending::<()>().await;
                    }
                    done.lock().insert(job.data);
                    Ok::<_, String>(())
                }
            };
            queue.build().unwrap().work(handler, pending::<()>())
        });
        (instance, watched)
    };
    for _ in 0..4 {
        for (instance, seen) in [instance(1000), instance(1000)] {
            seen.reaches(1001).await;
            drop(instance);
        }
    }
    let (_last, seen) = instance(usize::MAX);
    drained(&queue).await;
    assert_eq!(done.lock().len(), JOBS);
    assert!(seen.all().iter().any(|&(_, attempt)| attempt > 1));

    if backend.kind == Kind::Memory {
        return;
    }
    eventually("the dead consumers are gone", async || consumers(backend) <= 1).await;
    let keys = backend.keys("*");
    let size = |key| backend.query::<usize>(redis::cmd("MEMORY").arg("USAGE").arg(key));
    assert_eq!(keys.len(), 4);
    // The set's hash table shrinks lazily, and a stream's last node is allocated whole.
    assert!(keys.iter().map(size).sum::<usize>() < 100_000);
}

async fn a_job_that_kills_its_worker_becomes_a_dead_letter(backend: &Backend) {
    let build = |store, lease| builder(store).lease(lease).max_attempts(3).build().unwrap();
    let queue = build(backend.store().await, 200 * MS);
    queue.push(&13).await.unwrap();
    let seen = Seen::default();
    for attempt in 1..=3 {
        let _killed = Instance::start(backend, |store| {
            build(store, 200 * MS).work(seen.gated(&gate()), pending::<()>())
        });
        seen.reaches(attempt).await;
    }
    let _worker = start(&queue, seen.handler());
    counts_become(&queue, [0, 0, 0, 1]).await;
    assert_eq!(seen.all(), [(13, 1), (13, 2), (13, 3)]);
    let [letter] = queue.dead_letters(None, 10).await.unwrap().try_into().unwrap();
    assert_eq!(letter.reason(), "its worker died or lost touch with Redis");
}

async fn a_long_job_is_not_stolen_from_a_live_worker(backend: &Backend) {
    let queue = builder(backend.store().await).concurrency(1).lease(1500 * MS).build().unwrap();
    let (seen, gate) = (Seen::default(), gate());
    let _owner = start(&queue, seen.gated(&gate));
    queue.push(&7).await.unwrap();
    seen.reaches(1).await;

    // The rival's own lease is shorter than the owner's beat, and must not be what counts.
    let rival = builder(backend.store().await).lease(100 * MS).build().unwrap();
    let _rival = start(&rival, seen.handler());
    // Here the passing of time is the condition.
    sleep(2500 * MS).await;
    gate.add_permits(1);
    drained(&queue).await;
    assert_eq!(seen.all(), [(7, 1)]);
}

async fn a_worker_that_lost_a_job_cannot_settle_it(backend: &Backend) {
    let queue = builder(backend.store().await).lease(HOUR).max_attempts(1).build().unwrap();
    queue.push(&7).await.unwrap();
    let (seen, gate) = (Seen::default(), gate());
    let lose_the_job_and_fail = async {
        seen.reaches(1).await;
        give_away(backend);
        gate.close();
    };
    queue.work(seen.gated(&gate), lose_the_job_and_fail).await;
    assert_eq!(holder(backend).1, OTHER_WORKER);
    assert_eq!(queue.counts().await.unwrap().dead, 0);
}

async fn an_entry_deleted_under_a_dead_worker_is_forgotten(backend: &Backend) {
    let queue = builder(backend.store().await).lease(200 * MS).build().unwrap();
    queue.push(&7).await.unwrap();
    let seen = Seen::default();
    let dead = start(&queue, seen.gated(&gate()));
    seen.reaches(1).await;
    drop(dead);
    backend.query::<()>(redis::cmd("XTRIM").arg(key(backend, "ready")).arg("MAXLEN").arg(0));

    let _worker = start(&queue, |_| ready(Err("there is no job")));
    drained(&queue).await;
}
