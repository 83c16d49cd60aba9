//! The bucket, which must behave alike on every store.

use std::time::Duration;

use axum::response::IntoResponse;
use cloakroom::{
    ErrorKind, Store,
    limit::{LimitError, RateLimiter},
};
use tokio::time::{Instant, advance, sleep};

use super::{DAY, admitted, limiter};
use crate::support::Backend;

on_every_store!(
    four_hundred_parallel_checks_against_a_hundred_admit_a_hundred,
    a_cost_is_taken_whole_or_not_at_all,
    waiting_as_long_as_told_is_enough,
    refused_checks_neither_slow_nor_speed_the_refill,
    spent_tokens_carry_over_to_a_new_quota,
    two_limiters_on_one_table_each_keep_their_own_count,
    the_largest_quota_is_counted,
);

async fn four_hundred_parallel_checks_against_a_hundred_admit_a_hundred(backend: &Backend) {
    let mut instances = Vec::new();
    for _ in 0..8 {
        instances.push(limiter(backend.store().await, 100, DAY));
    }
    assert_eq!(admitted(&instances, "hot", 400).await, 100);
    assert_eq!(instances[0].check("other").await.unwrap().remaining(), 99);
}

async fn a_cost_is_taken_whole_or_not_at_all(backend: &Backend) {
    let limiter = limiter(backend.store().await, 10, DAY);
    assert_eq!(limiter.check_n("a", 7).await.unwrap().remaining(), 3);
    assert!(matches!(limiter.check_n("a", 4).await, Err(LimitError::Exceeded(_))));
    assert_eq!(limiter.check_n("a", 0).await.unwrap().remaining(), 3);
    assert_eq!(limiter.check_n("a", 3).await.unwrap().remaining(), 0);
    assert_eq!(limiter.check_n("b", 11).await.unwrap_err().into_response().status(), 400);
}

async fn waiting_as_long_as_told_is_enough(backend: &Backend) {
    let limiter = limiter(backend.store().await, 7, Duration::from_secs(1));
    for _ in 0..10 {
        let wait = limiter.check("a").await.unwrap().retry_after();
        assert!(wait <= Duration::from_millis(143));
        sleep(wait).await;
    }
}

async fn refused_checks_neither_slow_nor_speed_the_refill(backend: &Backend) {
    let limiter = limiter(backend.store().await, 5, Duration::from_millis(500));
    let (started, mut passed) = (Instant::now(), 0);
    while passed < 8 {
        passed += u32::from(limiter.check("a").await.is_ok());
        assert!(started.elapsed() < Duration::from_secs(60));
        sleep(Duration::from_millis(2)).await;
    }
    assert!(started.elapsed() >= Duration::from_millis(298));
}

async fn spent_tokens_carry_over_to_a_new_quota(backend: &Backend) {
    let store = backend.store().await;
    limiter(store.clone(), 10, DAY).check_n("a", 6).await.unwrap();
    assert_eq!(limiter(store.clone(), 20, DAY * 4).check("a").await.unwrap().remaining(), 13);

    let Err(LimitError::Exceeded(left)) = limiter(store, 2, DAY).check("a").await else { panic!() };
    assert!(left.retry_after() <= DAY / 2);
}

async fn two_limiters_on_one_table_each_keep_their_own_count(backend: &Backend) {
    let store = backend.store().await;
    let quick = limiter(store.clone(), 1000, Duration::from_millis(1));
    let (small, large) = (limiter(store.clone(), 20, DAY), limiter(store, 30, DAY));
    let mut passed = [0; 3];
    for _ in 0..40 {
        for (limiter, passed) in [&quick, &small, &large].into_iter().zip(&mut passed) {
            *passed += u32::from(limiter.check("a").await.is_ok());
        }
        sleep(Duration::from_millis(2)).await;
    }
    assert_eq!(passed, [40, 20, 30]);
}

async fn the_largest_quota_is_counted(backend: &Backend) {
    let limiter = limiter(backend.store().await, u32::MAX, DAY * 3660);
    limiter.check_n("a", u32::MAX).await.unwrap();
    assert!(matches!(limiter.check_n("a", 10_000).await, Err(LimitError::Exceeded(_))));
}

#[tokio::test(start_paused = true)]
async fn a_bucket_refills_evenly_and_never_past_its_size() {
    let limiter = [limiter(Store::memory(), 10, DAY)];
    assert_eq!(admitted(&limiter, "a", 20).await, 10);
    advance(DAY * 3 / 10).await;
    assert_eq!(admitted(&limiter, "a", 20).await, 3);
    advance(DAY * 5).await;
    assert_eq!(admitted(&limiter, "a", 20).await, 10);
}

#[tokio::test]
async fn wrong_settings_and_keys_are_refused() {
    let builder = |table| RateLimiter::builder(Store::memory(), table);
    for wrong in [
        builder("a"),
        builder("").quota(1, DAY),
        builder("a").quota(0, DAY),
        builder("a").quota(1, Duration::ZERO),
        builder("a").quota(1, Duration::MAX),
        builder("a").quota(1, DAY).max_local_keys(0),
    ] {
        assert_eq!(wrong.build().unwrap_err().kind(), ErrorKind::Config);
    }
    let error = limiter(Store::memory(), 1, DAY).check("a".repeat(5000)).await.unwrap_err();
    assert_eq!(error.into_response().status(), 400);
}
