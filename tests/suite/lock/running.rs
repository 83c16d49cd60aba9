//! Running work under a lock.

use std::time::Duration;

use cloakroom::{Store, lock::LockError};
use futures_util::FutureExt;
use tokio::sync::oneshot;

use super::{LONG, PATIENCE, locks};
use crate::support::{Backend, Server};

on_every_store!(work_outlasts_its_caller_and_keeps_the_lock_to_its_end);

async fn work_outlasts_its_caller_and_keeps_the_lock_to_its_end(backend: &Backend) {
    let locks = locks(backend.store().await, LONG);
    let ((start, started), (finish, finished)) = (oneshot::channel(), oneshot::channel());
    let work = async move |fence| {
        start.send(fence).unwrap();
        finished.await.unwrap()
    };
    let fence = tokio::select! {
        _ = locks.run("a", PATIENCE, work) => unreachable!(),
        fence = started => fence.unwrap(),
    };
    assert!(matches!(locks.try_acquire("a").await, Err(LockError::Busy)));
    finish.send(()).unwrap();
    assert!(locks.run("a", PATIENCE, async |fence| fence).await.unwrap() > fence);
}

#[tokio::test]
async fn work_does_not_start_without_the_lock() {
    let locks = locks(Store::memory(), LONG);
    let _guard = locks.try_acquire("a").await.unwrap();
    let outcome = locks.run("a", Duration::ZERO, async |_| panic!("it ran")).await;
    assert!(matches!(outcome, Err(LockError::Busy)));
}

#[tokio::test]
async fn a_panic_is_passed_on_and_frees_the_lock() {
    let locks = locks(Store::memory(), LONG);
    let run = locks.run("a", PATIENCE, async |_| panic!("in the work"));
    let panic = std::panic::AssertUnwindSafe(run).catch_unwind().await.unwrap_err();
    assert_eq!(panic.downcast_ref(), Some(&"in the work"));
    assert!(locks.try_acquire("a").await.is_ok());
}

#[tokio::test]
async fn a_lost_lock_is_an_error_and_a_failed_release_is_not() {
    let server = Server::start();
    let locks = locks(Store::connect(server.url()).await.unwrap(), LONG);
    let run = async |command: &[&str]| {
        let (mut connection, mut harm) = (server.connection().unwrap(), redis::Cmd::new());
        harm.arg(command);
        locks.run("a", PATIENCE, async move |_| harm.exec(&mut connection).unwrap()).await
    };
    assert!(matches!(run(&["FLUSHALL"]).await, Err(LockError::Lost)));
    run(&["ACL", "SETUSER", "default", "-eval", "-evalsha"]).await.unwrap();
    assert!(server.says("INFO errorstats", "NOPERM"));
}
