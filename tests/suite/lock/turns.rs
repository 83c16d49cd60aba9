//! Whose turn it is.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::SeqCst},
    },
    time::Duration,
};

use cloakroom::{
    Store,
    lock::{LockError, Locks},
};
use futures_util::future::join_all;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::{LONG, PATIENCE, locks};
use crate::support::{Backend, Proxy, Server, eventually};

const MS: Duration = Duration::from_millis(1);

on_every_store!(a_waiter_that_gave_up_holds_up_no_one);

/// Takes the lock again the moment it has released it, and counts its turns.
async fn looping(locks: Locks, hold: Duration) -> (Arc<AtomicU32>, AbortOnDropHandle<()>) {
    let turns = Arc::new(AtomicU32::new(0));
    let counted = turns.clone();
    let task = AbortOnDropHandle::new(tokio::spawn(async move {
        loop {
            let guard = locks.acquire("a", Duration::MAX).await.unwrap();
            counted.fetch_add(1, SeqCst);
            if !hold.is_zero() {
                sleep(hold).await;
            }
            guard.release().await.unwrap();
        }
    }));
    eventually("the loop runs", async || turns.load(SeqCst) > 0).await;
    (turns, task)
}

#[tokio::test(start_paused = true)]
async fn a_waiter_is_next_after_a_holder_that_loops() {
    let store = Store::memory();
    let holder = locks(store.clone(), LONG);
    let (turns, _task) = looping(holder.clone(), 10_007 * MS).await;
    for waiter in [holder, locks(store, LONG)] {
        sleep(500 * MS).await;
        let before = turns.load(SeqCst);
        let _guard = waiter.acquire("a", PATIENCE).await.unwrap();
        assert_eq!(turns.load(SeqCst), before);
    }
}

#[tokio::test]
async fn a_distant_waiter_gets_its_turn_against_a_near_holder_that_loops() {
    let server = Server::start();
    let connect = async |url| Store::builder().timeout(PATIENCE).connect(url).await.unwrap();
    let proxy = Proxy::lagging(&server, 20 * MS).await;
    let distant = locks(connect(proxy.url()).await, LONG);
    let _holder = looping(locks(connect(server.url()).await, LONG), Duration::ZERO).await;
    for _ in 0..3 {
        distant.acquire("a", PATIENCE / 2).await.unwrap().release().await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn waiters_are_served_in_the_order_they_came() {
    let store = Store::memory();
    let one_instance = vec![locks(store.clone(), LONG); 8];
    let many_instances = Vec::from_iter((0..8).map(|_| locks(store.clone(), LONG)));
    for waiters in [one_instance, many_instances] {
        let fences = join_all(waiters.iter().zip(0..).map(async |(locks, number)| {
            sleep(number * 10 * MS).await;
            let hold = async |fence| {
                sleep(5000 * MS).await;
                fence
            };
            locks.run("a", LONG, hold).await.unwrap()
        }));
        assert!(fences.await.is_sorted());
    }
}

async fn a_waiter_that_gave_up_holds_up_no_one(backend: &Backend) {
    let (here, there) = (locks(backend.store().await, LONG), locks(backend.store().await, LONG));
    let guard = here.try_acquire("a").await.unwrap();
    assert!(matches!(there.acquire("a", 50 * MS).await, Err(LockError::Busy)));
    guard.release().await.unwrap();
    assert!(there.try_acquire("a").await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_waiter_leaves_at_once_and_a_stalled_one_after_three_seconds() {
    let store = Store::memory();
    let (here, there) = (locks(store.clone(), LONG), locks(store, LONG));
    let guard = here.try_acquire("a").await.unwrap();
    timeout(50 * MS, there.acquire("a", LONG)).await.unwrap_err();
    guard.release().await.unwrap();

    let guard = here.try_acquire("a").await.unwrap();
    let mut stalled = Box::pin(there.acquire("a", LONG));
    timeout(50 * MS, &mut stalled).await.unwrap_err();
    guard.release().await.unwrap();
    assert!(matches!(here.try_acquire("a").await, Err(LockError::Busy)));
    sleep(3000 * MS).await;
    assert!(here.try_acquire("a").await.is_ok());
}
