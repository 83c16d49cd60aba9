//! Acquiring, waiting, renewing and releasing.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::response::IntoResponse;
use cloakroom::{
    ErrorKind, Store,
    lock::{LockError, Locks},
};
use futures_util::{FutureExt, future::try_join_all};
use tokio::time::{Instant, sleep, timeout};

use super::{LONG, PATIENCE, locks};
use crate::support::{Backend, eventually};

on_every_store!(
    holders_on_several_instances_never_overlap_and_their_fences_rise,
    one_of_many_parallel_tries_wins,
    dropping_the_guard_releases_the_lock,
    a_lock_can_be_taken_again_straight_after_dropping_its_guard,
    a_lease_is_renewed_while_it_is_held,
);

async fn holders_on_several_instances_never_overlap_and_their_fences_rise(backend: &Backend) {
    let log = Arc::new(Mutex::new(Vec::new()));
    let mut tasks = Vec::new();
    for _ in 0..4 {
        let locks = locks(backend.store().await, LONG);
        for _ in 0..3 {
            let (locks, log) = (locks.clone(), log.clone());
            tasks.push(tokio::spawn(async move {
                for _ in 0..5 {
                    let guard = locks.acquire("a", PATIENCE).await.unwrap();
                    log.lock().unwrap().push(guard.fence());
                    sleep(Duration::from_millis(1)).await;
                    log.lock().unwrap().push(guard.fence());
                    guard.release().await.unwrap();
                }
            }));
        }
    }
    try_join_all(tasks).await.unwrap();

    let mut log = log.lock().unwrap();
    assert!(log.is_sorted());
    log.dedup();
    assert_eq!(log.len(), 60);
}

async fn one_of_many_parallel_tries_wins(backend: &Backend) {
    let mut instances = Vec::new();
    for _ in 0..4 {
        instances.push(locks(backend.store().await, LONG));
    }
    let tries = instances.iter().cycle().take(100).map(|locks| locks.try_acquire("a"));
    let outcomes = futures_util::future::join_all(tries).await;

    let busy = outcomes.iter().filter(|outcome| matches!(outcome, Err(LockError::Busy)));
    assert_eq!((busy.count(), outcomes.iter().flatten().count()), (99, 1));
    assert!(instances[0].try_acquire("b").await.is_ok());
}

async fn dropping_the_guard_releases_the_lock(backend: &Backend) {
    let (here, there) = (locks(backend.store().await, LONG), locks(backend.store().await, LONG));
    drop(here.try_acquire("a").await.unwrap());
    assert!(there.acquire("a", PATIENCE).await.is_ok());
}

async fn a_lock_can_be_taken_again_straight_after_dropping_its_guard(backend: &Backend) {
    let locks = locks(backend.store().await, LONG);
    for _ in 0..20 {
        drop(locks.clone().try_acquire("a").await.unwrap());
    }
}

async fn a_lease_is_renewed_while_it_is_held(backend: &Backend) {
    let lease = Duration::from_secs(2);
    let (here, there) = (locks(backend.store().await, lease), locks(backend.store().await, lease));
    let guard = here.acquire("a", PATIENCE).await.unwrap();
    assert!(matches!(there.acquire("a", lease * 5 / 4).await, Err(LockError::Busy)));
    guard.release().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_lock_is_kept_for_many_leases_and_a_waiter_gives_up_on_time() {
    let locks = locks(Store::memory(), Duration::from_secs(1));
    let guard = locks.try_acquire("a").await.unwrap();
    let started = Instant::now();
    let error = locks.acquire("a", PATIENCE).await.unwrap_err();

    assert_eq!(started.elapsed().as_millis() / 10, PATIENCE.as_millis() / 10);
    assert_eq!(error.into_response().status(), 409);
    assert!(timeout(PATIENCE, guard.lost()).await.is_err());
}

#[tokio::test(start_paused = true)]
async fn a_long_wait_still_ends_soon_after_the_release() {
    let locks = locks(Store::memory(), LONG);
    let guard = locks.try_acquire("a").await.unwrap();
    let release = async {
        sleep(PATIENCE).await;
        guard.release().await.unwrap();
        Instant::now()
    };
    let (released, next) = tokio::join!(release, locks.acquire("a", Duration::MAX));
    assert!(next.is_ok() && released.elapsed() <= Duration::from_millis(101));
}

#[tokio::test(start_paused = true)]
async fn fences_rise_within_one_tick_of_the_clock_and_after_the_key_is_gone() {
    let locks = locks(Store::memory(), LONG);
    let mut last = 0;
    for pause in [Duration::ZERO, Duration::ZERO, LONG * 2, Duration::ZERO] {
        let guard = locks.try_acquire("a").await.unwrap();
        assert!(guard.fence() > last);
        last = guard.fence();
        guard.release().await.unwrap();
        tokio::time::advance(pause).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_holder_that_was_paused_past_its_lease_knows_at_once() {
    let locks = locks(Store::memory(), LONG);
    let guard = locks.try_acquire("a").await.unwrap();
    // This moves the clock without letting any task run.
    tokio::time::advance(LONG).now_or_never();
    assert!(!guard.is_held());

    let next = locks.try_acquire("a").await.unwrap();
    assert_eq!(guard.release().await.unwrap_err().into_response().status(), 503);
    assert!(matches!(locks.try_acquire("a").await, Err(LockError::Busy)));
    next.release().await.unwrap();
}

#[tokio::test]
async fn an_acquire_that_is_cancelled_at_any_point_leaves_the_lock_free() {
    let locks = locks(Store::memory(), LONG);
    for turns in 0..8 {
        let mut acquire = Box::pin(locks.try_acquire(turns));
        for _ in 0..turns {
            if acquire.as_mut().now_or_never().is_some() {
                break;
            }
            tokio::task::yield_now().await;
        }
        drop(acquire);
        eventually("the lock is free", async || locks.try_acquire(turns).await.is_ok()).await;
    }
}

#[tokio::test]
async fn wrong_settings_and_names_are_refused() {
    let builder = |table| Locks::builder(Store::memory(), table);
    for wrong in
        [builder(""), builder("a").lease(Duration::ZERO), builder("a").lease(Duration::MAX)]
    {
        assert_eq!(wrong.build().unwrap_err().kind(), ErrorKind::Config);
    }
    let locks = builder("a").build().unwrap();
    let error = locks.acquire("a".repeat(5000), Duration::MAX).await.unwrap_err();
    assert_eq!(error.into_response().status(), 400);
}
