//! Delays and timeouts, on the memory store and a paused clock.

use std::future::{pending, ready};

use cloakroom::{Store, queue::Queue};
use tokio::time::sleep;

use super::helpers::*;
use crate::support::Logs;

#[tokio::test(start_paused = true)]
async fn a_delayed_job_starts_when_it_is_due() {
    let queue = builder(Store::memory()).build().unwrap();
    let seen = Seen::default();
    let _worker = start(&queue, seen.handler());
    queue.push_after(&2, 2 * HOUR).await.unwrap();
    sleep(HOUR / 2).await;
    queue.push_after(&1, HOUR / 2).await.unwrap();
    for (pause, started) in [(HOUR / 2 - 5 * MS, 0), (10 * MS, 1), (HOUR, 2)] {
        sleep(pause).await;
        assert_eq!(seen.all(), [(1, 1), (2, 1)][..started]);
    }
}

#[tokio::test(start_paused = true)]
async fn hung_handlers_do_not_stop_a_worker_with_default_settings() {
    let logs = Logs::capture();
    let queue = Queue::builder(Store::memory(), "mail").build().unwrap();
    for n in 0..=16 {
        queue.push(&n).await.unwrap();
    }
    let seen = Seen::default();
    let watched = seen.clone();
    let _worker = start(&queue, move |job| {
        watched.note(&job);
        pending::<Result<(), String>>()
    });
    sleep(299_000 * MS).await;
    assert_eq!(seen.all().len(), 16);
    sleep(1500 * MS).await;
    assert!(seen.all().contains(&(16, 1)));
    assert!(logs.text().contains("the handler ran for over 300s"));
}

#[tokio::test(start_paused = true)]
async fn a_handlers_error_reaches_the_log_escaped_and_short() {
    let logs = Logs::capture();
    let queue = builder(Store::memory()).max_attempts(1).build().unwrap();
    queue.push(&1).await.unwrap();
    let error = format!("a\r\nb\x1b[2J\u{9b}\u{202e}{}", "x".repeat(5000));
    let _worker = start(&queue, move |_| ready(Err(error.clone())));
    counts_become(&queue, [0, 0, 0, 1]).await;
    let text = logs.text();
    assert!(text.contains(r"reason=a\r\nb\u{1b}[2J\u{9b}\u{202e}x") && text.len() < 2000, "{text}");
}
