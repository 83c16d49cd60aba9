//! Pushing and running jobs.

use std::{
    convert::Infallible,
    future::{pending, ready},
    time::Instant,
};

use cloakroom::queue::{Job, Queue};
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use super::helpers::*;
use crate::support::{Backend, Kind, eventually};

on_every_store!(
    a_typed_job_reaches_another_instance,
    a_worker_runs_no_more_jobs_than_its_concurrency,
    a_delayed_job_waits_and_holds_up_no_other,
    an_idle_worker_is_woken_for_each_job,
    a_failed_job_is_retried_after_its_backoff
);
on_every_redis!(a_job_in_a_newer_format_is_put_aside_unchanged);

async fn a_typed_job_reaches_another_instance(backend: &Backend) {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Mail {
        to: String,
        body: String,
    }
    let queue = async || Queue::builder(backend.store().await, "a{b}:c").build().unwrap();
    let mail = Mail { to: "zoë@example.com".into(), body: "Hello. ".repeat(1000) };
    let id = queue().await.push(&mail).await.unwrap();

    let (sender, mut jobs) = mpsc::unbounded_channel();
    let mut job = None;
    let handler = move |job: Job<Mail>| ready(sender.send(job));
    queue().await.work(handler, async { job = jobs.recv().await }).await;
    let job = job.unwrap();
    assert!(!format!("{job:?}").contains("example.com"));
    assert_eq!((job.id, job.attempt, job.data), (id, 1, mail));
    if backend.kind != Kind::Memory {
        assert_eq!(backend.keys("*").len(), 4);
        assert_eq!(backend.keys("queue:a%7Bb%7D%3Ac:*").len(), 4);
    }
}

async fn a_worker_runs_no_more_jobs_than_its_concurrency(backend: &Backend) {
    let queue = builder(backend.store().await).concurrency(3).build().unwrap();
    for n in 0..10 {
        queue.push(&n).await.unwrap();
    }
    let (seen, gate) = (Seen::default(), gate());
    let _worker = start(&queue, seen.gated(&gate));
    for waiting in (0..=7).rev() {
        counts_become(&queue, [waiting, 3, 0, 0]).await;
        seen.reaches(10 - waiting as usize).await;
        let mut started = seen.all();
        started.sort();
        assert_eq!(started, (0..10 - waiting as u32).map(|n| (n, 1)).collect::<Vec<_>>());
        gate.add_permits(1);
    }
}

async fn a_delayed_job_waits_and_holds_up_no_other(backend: &Backend) {
    let queue = builder(backend.store().await).build().unwrap();
    let seen = Seen::default();
    let _worker = start(&queue, seen.handler());
    // Equal jobs stay apart.
    queue.push_after(&1, HOUR).await.unwrap();
    queue.push_after(&1, HOUR).await.unwrap();
    let pushed = Instant::now();
    queue.push_after(&2, 300 * MS).await.unwrap();
    seen.reaches(1).await;
    assert!(pushed.elapsed() >= 300 * MS);
    counts_become(&queue, [0, 0, 2, 0]).await;
    assert_eq!(seen.all(), [(2, 1)]);
}

/// Found by polling alone, either half of these jobs would take longer than `eventually` waits.
async fn an_idle_worker_is_woken_for_each_job(backend: &Backend) {
    let queue = builder(backend.store().await).build().unwrap();
    let seen = Seen::default();
    let _worker = start(&queue, seen.handler());
    let mut pushed = 0;
    eventually("30 jobs have run, one after the other", async || {
        if seen.all().len() == pushed as usize {
            queue.push_after(&pushed, pushed % 2 * 70 * MS).await.unwrap();
            pushed += 1;
        }
        pushed > 30
    })
    .await;
}

async fn a_failed_job_is_retried_after_its_backoff(backend: &Backend) {
    let queue = builder(backend.store().await).backoff(200 * MS, HOUR).build().unwrap();
    let (sender, mut attempts) = mpsc::unbounded_channel();
    let _worker = start(&queue, move |job| {
        sender.send((job.id, job.attempt, Instant::now())).unwrap();
        ready(if job.attempt < 3 { Err("down") } else { Ok(()) })
    });
    let id = queue.push(&7).await.unwrap();
    drained(&queue).await;

    let attempts: Vec<_> = std::iter::from_fn(|| attempts.try_recv().ok()).collect();
    let numbers: Vec<_> = attempts.iter().map(|&(id, number, _)| (id, number)).collect();
    assert_eq!(numbers, [(id, 1), (id, 2), (id, 3)]);
    assert!(attempts[1].2 - attempts[0].2 >= 100 * MS);
    assert!(attempts[2].2 - attempts[1].2 >= 200 * MS);
}

async fn a_job_in_a_newer_format_is_put_aside_unchanged(backend: &Backend) {
    let queue = builder(backend.store().await).max_attempts(1).build().unwrap();
    queue.push(&1).await.unwrap();
    let newer = "\x02from the future";
    let ready = key(backend, "ready");
    backend.query::<()>(redis::cmd("XADD").arg(ready).arg("*").arg("job").arg(newer));
    queue.push(&2).await.unwrap();

    let _worker = start(&queue, async |job| match job.data {
        1 | 2 => Ok::<_, Infallible>(()),
        _ => pending().await,
    });
    counts_become(&queue, [0, 0, 1, 0]).await;
    let mut first = redis::cmd("ZRANGE");
    first.arg(key(backend, "delayed")).arg(0).arg(0);
    eventually("it is among the delayed jobs", async || {
        backend.query::<Vec<String>>(&first) == [newer]
    })
    .await;
}
