//! No old row survives a change.

use std::{
    convert::Infallible,
    panic::AssertUnwindSafe,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::SeqCst},
    },
};

use futures_util::{
    FutureExt,
    future::{join, join_all},
};
use tokio::{
    task::yield_now,
    time::{sleep, timeout},
};

use super::support::*;
use crate::support::{Backend, eventually};

on_every_store!(
    a_load_that_began_before_invalidate_is_neither_stored_nor_shared,
    warming_does_not_store_a_row_that_changed_meanwhile,
    a_write_replaces_the_row_and_blocks_no_reader,
    writers_that_overlap_leave_no_entry,
    a_write_that_fails_or_is_cancelled_invalidates,
    the_old_row_does_not_outlive_a_crashed_writer,
    no_read_is_older_than_a_change_that_had_returned,
);

async fn a_load_that_began_before_invalidate_is_neither_stored_nor_shared(backend: &Backend) {
    let (a, b) = (instance(backend).await, instance(backend).await);
    let slow = Stalled::begin(Call::Load, &a, 1).await;
    b.invalidate(1).await.unwrap();
    assert_eq!(slow.end(Ok(1)).await, Some(1));
    assert_eq!(get(&b, 1, 2).await, 2);

    let slow = Stalled::begin(Call::Load, &a, 2).await;
    b.invalidate(2).await.unwrap();
    assert_eq!(get(&a, 2, 2).await, 2);
    slow.end(Ok(1)).await;
    assert_eq!(get(&b, 2, 3).await, 2);
}

async fn warming_does_not_store_a_row_that_changed_meanwhile(backend: &Backend) {
    let (a, b) = (instance(backend).await, instance(backend).await);
    let warmed = a.warm([1, 2], |_| async {
        b.invalidate(1).await.unwrap();
        Ok::<_, Infallible>([(1, 1), (2, 1)])
    });
    assert_eq!(warmed.await.unwrap(), 1);
    assert_eq!((get(&b, 1, 2).await, get(&b, 2, 2).await), (2, 1));
}

async fn a_write_replaces_the_row_and_blocks_no_reader(backend: &Backend) {
    let (a, b) = (instance(backend).await, instance(backend).await);
    get(&b, 1, 1).await;
    let write = Stalled::begin(Call::Write, &a, 1).await;
    assert_eq!(get(&b, 1, 0).await, 1);
    write.end(Ok(2)).await;
    assert_eq!(get(&b, 1, 0).await, 2);
}

async fn writers_that_overlap_leave_no_entry(backend: &Backend) {
    let (a, b) = (instance(backend).await, instance(backend).await);
    let first = Stalled::begin(Call::Write, &a, 1).await;
    put(&b, 1, 2).await;
    first.end(Ok(1)).await;
    assert_eq!(get(&b, 1, 3).await, 3);
}

async fn a_write_that_fails_or_is_cancelled_invalidates(backend: &Backend) {
    let (a, b) = (instance(backend).await, instance(backend).await);
    get(&b, 1, 1).await;
    Stalled::begin(Call::Write, &a, 1).await.end(Err("timed out")).await;
    assert_eq!(get(&b, 1, 2).await, 2);

    let write = Stalled::begin(Call::Write, &a, 1).await;
    write.task.abort();
    eventually("the old row is gone", async || get(&b, 1, 3).await == 3).await;
}

#[tokio::test(start_paused = true)]
async fn a_statement_that_commits_after_its_writer_was_cancelled_is_not_missed() {
    let cache = builder(cloakroom::Store::memory()).lease(SECOND * 3).build().unwrap();
    let write = Stalled::begin(Call::Write, &cache, 1).await;
    write.task.abort();
    sleep(SECOND).await;
    assert_eq!((get(&cache, 1, 1).await, get(&cache, 1, 2).await), (1, 1));
    sleep(SECOND * 3).await;
    assert_eq!(get(&cache, 1, 2).await, 2);
}

#[tokio::test(start_paused = true)]
async fn a_write_and_its_follow_up_finish_though_the_caller_is_dropped() {
    let (cache, commits) =
        (builder(cloakroom::Store::memory()).build().unwrap(), Database::default());
    join_all([1, 2].map(|key| get(&cache, key, 1))).await;
    let commit = || {
        let commits = commits.clone();
        async move {
            sleep(SECOND * 60).await;
            commits.query(Ok::<_, Infallible>(2)).await
        }
    };
    let insert = commit();
    let update = cache.invalidate_after(1, commit());
    let insert = cache.run(|cache| async move { cache.invalidate(insert.await.unwrap()).await });
    assert!(timeout(SECOND, join(update, insert)).await.is_err());
    sleep(SECOND * 58).await;
    assert_eq!(join_all([1, 2].map(|key| get(&cache, key, 1))).await, [1, 1]);
    sleep(SECOND * 2).await;
    assert_eq!(join_all([1, 2].map(|key| get(&cache, key, 2))).await, [2, 2]);
    assert_eq!(commits.queries(), 2);
}

#[tokio::test]
async fn a_write_that_panics_invalidates_and_passes_the_panic_on() {
    let cache = builder(cloakroom::Store::memory()).build().unwrap();
    get(&cache, 1, 1).await;
    let write = cache.invalidate_after::<(), ()>(1, async { panic!("after the commit") });
    let panic = AssertUnwindSafe(write).catch_unwind().await.unwrap_err();
    assert_eq!(panic.downcast_ref(), Some(&"after the commit"));
    assert_eq!(get(&cache, 1, 2).await, 2);
}

async fn the_old_row_does_not_outlive_a_crashed_writer(backend: &Backend) {
    let cache = instance(backend).await;
    get(&cache, 1, 1).await;
    crash_during(Call::Write, backend, 1).await;
    eventually("the old row is gone", async || get(&cache, 1, 2).await == 2).await;
}

async fn no_read_is_older_than_a_change_that_had_returned(backend: &Backend) {
    let versions = Arc::new([AtomicU32::new(0), AtomicU32::new(0)]);
    let caches = join_all([backend; 3].map(instance)).await;
    let tasks = caches.iter().cycle().take(9).enumerate().map(|(task, cache)| {
        let (cache, versions) = (cache.clone(), versions.clone());
        tokio::spawn(async move {
            let [database, returned] = &*versions;
            let slowly = |row| async move {
                yield_now().await;
                Ok::<_, Infallible>(Some(row))
            };
            let update = || database.fetch_add(1, SeqCst) + 1;
            for round in 0..30 {
                let changed = match (task + round) % 6 {
                    0 => cache.write_through(1, || slowly(update())).await.unwrap().unwrap(),
                    1 => (update(), cache.invalidate(1).await.unwrap()).0,
                    _ => {
                        let floor = returned.load(SeqCst);
                        let read = cache.get_or_load(1, || slowly(database.load(SeqCst))).await;
                        assert!(read.unwrap() >= Some(floor));
                        continue;
                    }
                };
                returned.fetch_max(changed, SeqCst);
            }
        })
    });
    join_all(tasks).await.into_iter().for_each(Result::unwrap);
    assert_eq!(get(&caches[0], 1, 90).await, versions[0].load(SeqCst));
}
