//! Crashes, outages and failovers.

use std::time::Duration;

use cloakroom::{Store, lock::LockError};
use tokio::time::timeout;

use super::{LONG, PATIENCE, locks};
use crate::support::{Backend, Sentinel, Server, eventually};

const SHORT: Duration = Duration::from_secs(1);

on_every_store!(the_lock_of_a_crashed_holder_is_taken_over);

async fn the_lock_of_a_crashed_holder_is_taken_over(backend: &Backend) {
    let (doomed, survivor) = (locks(backend.store().await, SHORT), backend.store().await);
    // A runtime that ends drops its tasks, so nothing renews or releases the lock.
    let crash = move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(doomed.acquire("a", PATIENCE)).unwrap()
    };
    let orphan = tokio::task::spawn_blocking(crash).await.unwrap();
    assert!(!orphan.is_held());

    let guard = locks(survivor, LONG).acquire("a", PATIENCE).await.unwrap();
    assert!(guard.fence() - orphan.fence() >= SHORT.as_micros() as u64 / 2);
}

#[tokio::test]
async fn a_holder_learns_of_the_loss_while_redis_is_still_frozen() {
    let server = Server::start();
    let store = Store::builder().timeout(LONG).connect(server.url()).await.unwrap();
    let locks = locks(store, SHORT);
    let guard = locks.acquire("a", PATIENCE).await.unwrap();
    server.freeze();
    timeout(PATIENCE, guard.lost()).await.unwrap();
    server.thaw();

    assert!(locks.acquire("a", PATIENCE).await.unwrap().fence() > guard.fence());
    assert!(matches!(guard.release().await, Err(LockError::Lost)));
}

#[tokio::test]
async fn a_restart_with_no_data_ends_the_lock_and_fences_still_rise() {
    let mut server = Server::start();
    let locks = locks(Store::connect(server.url()).await.unwrap(), SHORT * 3);
    let first = locks.acquire("a", PATIENCE).await.unwrap();
    server.kill();
    assert!(matches!(locks.try_acquire("b").await, Err(LockError::Store(_))));
    let waiter = locks.clone();
    let waiter = tokio::spawn(async move { waiter.acquire("a", PATIENCE).await });
    tokio::task::yield_now().await;
    server.restart();

    let second = waiter.await.unwrap().unwrap();
    assert!(second.fence() > first.fence());
    timeout(PATIENCE, first.lost()).await.unwrap();
}

#[tokio::test]
async fn a_lock_outlasts_renewals_that_fail_for_a_while() {
    let server = Server::start();
    let lease = SHORT * 4;
    let locks = locks(Store::connect(server.url()).await.unwrap(), lease);
    let guard = locks.acquire("a", PATIENCE).await.unwrap();
    server.run::<()>("ACL SETUSER default -eval -evalsha");
    eventually("a renewal fails", async || server.says("INFO errorstats", "NOPERM")).await;
    server.run::<()>("ACL SETUSER default +eval +evalsha");

    assert!(timeout(lease * 2 / 3, guard.lost()).await.is_err());
    guard.release().await.unwrap();
}

#[tokio::test]
async fn a_lock_is_not_granted_until_the_replica_has_it() {
    let Sentinel { master, replica, .. } = Sentinel::start(600_000);
    let locks = locks(Store::connect(master.url()).await.unwrap(), LONG);
    let _guard = locks.acquire("a", PATIENCE).await.unwrap();
    replica.freeze();
    assert!(matches!(locks.try_acquire("b").await, Err(LockError::Store(_))));
    replica.thaw();
    // The unconfirmed attempt does not keep the lock.
    assert!(locks.acquire("b", PATIENCE).await.is_ok());

    master.kill();
    replica.run::<()>("REPLICAOF NO ONE");
    let promoted = super::locks(Store::connect(replica.url()).await.unwrap(), LONG);
    assert!(matches!(promoted.try_acquire("a").await, Err(LockError::Busy)));
}
