//! Loaders and writers that read a cache themselves. On a paused clock, a wait in a circle shows
//! as time that has passed.

use std::convert::Infallible;

use cloakroom::{Store, cache::Cache};
use futures_util::future::join_all;
use tokio::time::{Instant, sleep};

use super::support::*;

/// Loads `key` from `outer` by reading `parent` from `inner`.
async fn nested(
    [outer, inner]: [&Cache<u32>; 2],
    database: &Database,
    [key, parent]: [u32; 2],
) -> Option<u32> {
    let load = || async {
        database.query(()).await;
        Ok::<_, Infallible>(database.get(inner, parent, Some(7)).await)
    };
    outer.get_or_load(key, load).await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn loaders_that_read_the_same_cache_stay_within_the_bound() {
    let (cache, database) = (builder(Store::memory()).build().unwrap(), Database::default());
    let start = Instant::now();
    let calls = (0..200).map(|key| nested([&cache; 2], &database, [key, key + 1000]));
    assert_eq!(join_all(calls).await, [Some(7); 200]);
    assert_eq!((database.peak(), start.elapsed().as_secs()), (32, 0));
}

#[tokio::test(start_paused = true)]
async fn loaders_do_not_wait_for_a_caller_who_waits_for_their_permits() {
    let (cache, database) = (builder(Store::memory()).build().unwrap(), Database::default());
    let start = Instant::now();
    let children = join_all((0..32).map(|key| nested([&cache; 2], &database, [key, 1000])));
    let parent = async {
        sleep(SECOND / 100).await;
        database.get(&cache, 1000, Some(7)).await
    };
    assert_eq!(tokio::join!(children, parent), (vec![Some(7); 32], Some(7)));
    assert_eq!((database.queries(), start.elapsed().as_secs()), (33, 0));
}

#[tokio::test(start_paused = true)]
async fn two_caches_may_read_each_other() {
    let [a, b] = [(); 2].map(|()| builder(Store::memory()).build().unwrap());
    let (database, start) = (Database::default(), Instant::now());
    let calls = (0..100).map(|key| {
        nested(if key % 2 == 0 { [&a, &b] } else { [&b, &a] }, &database, [key, key + 1000])
    });
    assert_eq!((join_all(calls).await, start.elapsed().as_secs()), (vec![Some(7); 100], 0));
}

#[tokio::test(start_paused = true)]
async fn two_loaders_that_read_each_others_key_both_finish() {
    let (cache, database) = (builder(Store::memory()).build().unwrap(), Database::default());
    let calls = [[1, 2], [2, 1]].map(|keys| nested([&cache; 2], &database, keys));
    assert_eq!(join_all(calls).await, [Some(7); 2]);
}

#[tokio::test(start_paused = true)]
async fn a_writer_or_a_warming_loader_may_read_its_own_key() {
    let (cache, start) = (builder(Store::memory()).build().unwrap(), Instant::now());
    let next = async |key| get(&cache, key, 1).await + 1;
    let written = cache.write_through(1, || async { Ok::<_, Infallible>(Some(next(1).await)) });
    written.await.unwrap();
    cache.warm([2], |_| async { Ok::<_, Infallible>([(2, next(2).await)]) }).await.unwrap();
    assert_eq!((get(&cache, 1, 0).await, get(&cache, 2, 0).await), (2, 2));
    assert_eq!(start.elapsed().as_secs(), 0);
}
