//! Settings and jobs that are refused.

use std::time::Duration;

use cloakroom::{ErrorKind, Store, queue::Queue};

use super::helpers::*;
use crate::support::Backend;

#[test]
fn build_names_what_is_wrong() {
    let builder = || builder(Store::memory());
    for (builder, cause) in [
        (Queue::builder(Store::memory(), ""), "table"),
        (builder().concurrency(0), "concurrency"),
        (builder().max_attempts(0), "max_attempts"),
        (builder().backoff(HOUR, MS), "raise the longest"),
        (builder().backoff(MS, Duration::MAX), "the longest backoff is"),
        (builder().lease(MS), "lease"),
        (builder().job_timeout(Duration::ZERO), "job_timeout"),
    ] {
        let error = builder.build().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Config);
        assert!(error.to_string().contains(cause), "{error}");
    }
}

on_every_store!(what_is_past_a_limit_is_refused_and_not_stored);

async fn what_is_past_a_limit_is_refused_and_not_stored(backend: &Backend) {
    let store = backend.store().await;
    let queue = Queue::<String>::builder(store, "mail").build().unwrap();
    let mut job = "a".repeat(1024 * 1024 - 2);
    queue.push(&job).await.unwrap();
    queue.push_after(&job, HOUR * 24 * 36_525).await.unwrap();

    let too_late = queue.push_after(&job, Duration::MAX).await;
    assert_eq!(too_late.unwrap_err().kind(), ErrorKind::InvalidInput);
    job.push('a');
    assert_eq!(queue.push(&job).await.unwrap_err().kind(), ErrorKind::TooLarge);
    assert_eq!(queue.dead_letters(None, 1001).await.unwrap_err().kind(), ErrorKind::InvalidInput);
    let counts = queue.counts().await.unwrap();
    assert_eq!((counts.waiting, counts.delayed), (1, 1));
}
