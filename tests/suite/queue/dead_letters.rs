//! Jobs that are given up.

use std::future::{pending, ready};

use cloakroom::{
    ErrorKind,
    queue::{DeadLetterId, Queue},
};

use super::helpers::*;
use crate::support::Backend;

on_every_store!(
    dead_letters_are_listed_in_pages,
    a_dead_letter_is_retried_or_discarded_once,
    a_handler_that_panics_or_hangs_makes_a_dead_letter
);
on_every_redis!(a_job_that_cannot_be_decoded_blocks_nothing);

async fn dead_letters_are_listed_in_pages(backend: &Backend) {
    let queue = builder(backend.store().await).max_attempts(2).build().unwrap();
    assert!(queue.dead_letters(None, 10).await.unwrap().is_empty());
    let _worker = start(&queue, |job| ready(Err(format!("attempt {} failed", job.attempt))));
    let mut pushed = Vec::new();
    for n in 0..5 {
        pushed.push((Some(queue.push(&n).await.unwrap()), n));
    }
    counts_become(&queue, [0, 0, 0, 5]).await;
    assert!(queue.dead_letters(None, 0).await.unwrap().is_empty());

    let (mut listed, mut after) = (Vec::new(), None);
    for size in [2, 2, 1, 0] {
        let page = queue.dead_letters(after, 2).await.unwrap();
        assert_eq!(page.len(), size);
        for letter in page {
            assert_eq!((letter.attempts(), letter.reason()), (2, "attempt 2 failed"));
            assert!((time::OffsetDateTime::now_utc() - letter.died_at()).abs() < HOUR);
            listed.push((letter.job_id(), letter.data().unwrap()));
            after = Some(format!(" {} ", letter.id()).parse().unwrap());
        }
    }
    listed.sort_by_key(|&(_, n)| n);
    assert_eq!(listed, pushed);
    assert_eq!("+".parse::<DeadLetterId>().unwrap_err().kind(), ErrorKind::InvalidInput);
}

async fn a_dead_letter_is_retried_or_discarded_once(backend: &Backend) {
    let queue = builder(backend.store().await).max_attempts(2).build().unwrap();
    let failing = start(&queue, |_| ready(Err("down")));
    queue.push(&1).await.unwrap();
    queue.push(&2).await.unwrap();
    counts_become(&queue, [0, 0, 0, 2]).await;
    failing.abort();
    failing.await.unwrap_err();

    let [kept, dropped] = queue.dead_letters(None, 10).await.unwrap().try_into().unwrap();
    let retries = (0..10).map(|_| queue.retry_dead_letter(kept.id()));
    let retries = futures_util::future::try_join_all(retries).await.unwrap();
    assert_eq!(retries.iter().filter(|&&found| found).count(), 1);
    assert!(queue.discard_dead_letter(dropped.id()).await.unwrap());
    assert!(!queue.discard_dead_letter(dropped.id()).await.unwrap());
    assert!(!queue.retry_dead_letter(dropped.id()).await.unwrap());

    let seen = Seen::default();
    let _worker = start(&queue, seen.handler());
    drained(&queue).await;
    assert_eq!(seen.all(), [(kept.data().unwrap(), 1)]);
}

async fn a_handler_that_panics_or_hangs_makes_a_dead_letter(backend: &Backend) {
    let queue = builder(backend.store().await).concurrency(1).max_attempts(2);
    let queue = queue.job_timeout(50 * MS).build().unwrap();
    for n in 0..4 {
        queue.push(&n).await.unwrap();
    }
    let _worker = start(&queue, |job| {
        assert_ne!(job.data, 0, "before the future is made");
        async move {
            assert_ne!(job.data, 1, "inside the future");
            if job.data == 2 { pending().await } else { Ok::<_, String>(()) }
        }
    });
    counts_become(&queue, [0, 0, 0, 3]).await;
    for letter in queue.dead_letters(None, 10).await.unwrap() {
        let reason = match letter.data().unwrap() {
            2 => "the handler ran for over 50ms",
            _ => "the handler panicked",
        };
        assert_eq!((letter.attempts(), letter.reason()), (2, reason));
    }
}

async fn a_job_that_cannot_be_decoded_blocks_nothing(backend: &Backend) {
    let store = backend.store().await;
    let texts = Queue::<String>::builder(store.clone(), "mail").build().unwrap();
    texts.push(&"no number".into()).await.unwrap();
    for field in ["job", "foreign"] {
        let ready = key(backend, "ready");
        backend.query::<()>(redis::cmd("XADD").arg(ready).arg("*").arg(field).arg("\x01junk"));
    }
    let queue = builder(store).concurrency(1).max_attempts(2).build().unwrap();
    queue.push(&7).await.unwrap();

    let seen = Seen::default();
    let _worker = start(&queue, seen.handler());
    counts_become(&queue, [0, 0, 0, 3]).await;
    assert_eq!(seen.all(), [(7, 1)]);
    let letters = texts.dead_letters(None, 10).await.unwrap();
    let mut letters: Vec<_> =
        letters.iter().map(|dead| (dead.data().ok(), dead.reason())).collect();
    letters.sort();
    let corrupt = (None, "the job is corrupt");
    let mistyped = (Some("no number".into()), "the job cannot be read as `u32`");
    assert_eq!(letters, [corrupt.clone(), corrupt, mistyped]);
}
