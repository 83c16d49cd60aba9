//! How long rows last.

use std::convert::Infallible;

use cloakroom::Store;
use futures_util::future::join_all;
use tokio::time::sleep;

use super::support::*;
use crate::support::{Backend, eventually};

on_every_redis!(a_read_prolongs_an_idle_row_in_redis);

async fn a_read_prolongs_an_idle_row_in_redis(backend: &Backend) {
    let store = backend.store().await;
    let idle = |seconds| builder(store.clone()).idle_timeout(SECOND * seconds).build().unwrap();
    get(&idle(100), 1, 1).await;
    let key = format!("{}:cache:orders:1", backend.namespace);
    assert_eq!(backend.keys("*"), [key.as_str()]);
    let ttl = || backend.query::<u32>(redis::cmd("TTL").arg(&key));
    assert!((1..=123).contains(&ttl()));
    get(&idle(1000), 1, 2).await;
    eventually("the deadline has moved", async || ttl() > 900).await;
}

#[tokio::test(start_paused = true)]
async fn absence_lasts_30_seconds_at_most() {
    let (cache, database) = (builder(Store::memory()).build().unwrap(), Database::default());
    database.get(&cache, 1, None).await;
    sleep(SECOND * 26).await;
    assert_eq!(database.get(&cache, 1, Some(1)).await, None);
    sleep(SECOND * 4).await;
    assert_eq!(database.get(&cache, 1, Some(1)).await, Some(1));
}

#[tokio::test(start_paused = true)]
async fn rows_warmed_together_expire_apart_and_within_the_ttl() {
    let cache = builder(Store::memory()).build().unwrap();
    let rows = |keys: Vec<u32>| async { Ok::<_, Infallible>(keys.into_iter().map(|key| (key, 0))) };
    cache.warm(0..1000, rows).await.unwrap();
    let mut reloaded = Vec::new();
    for seconds in [269, 16, 15] {
        sleep(SECOND * seconds).await;
        reloaded.push(join_all((0..1000).map(|key| get(&cache, key, 1))).await.iter().sum());
    }
    assert!(matches!(reloaded[..], [0_u32, 350..650, 1000]), "{reloaded:?}");
}

#[tokio::test(start_paused = true)]
async fn an_expired_row_is_served_while_one_caller_refreshes_it() {
    let store = Store::memory();
    let [a, b] = [(); 2]
        .map(|()| builder(store.clone()).ttl(SECOND).serve_stale_for(SECOND * 10).build().unwrap());
    get(&a, 1, 1).await;
    sleep(SECOND * 2).await;
    Stalled::begin(Call::Load, &a, 1).await.end(Err("down")).await;
    sleep(SECOND).await;
    let refresh = Stalled::begin(Call::Load, &a, 1).await;
    assert_eq!((get(&a, 1, 0).await, get(&b, 1, 0).await), (1, 1));
    sleep(SECOND * 8).await;
    assert_eq!(tokio::join!(get(&b, 1, 0), refresh.end(Ok(2))), (2, Some(2)));
}

#[tokio::test(start_paused = true)]
async fn a_failing_loader_gets_the_stale_row_unless_that_is_invalidated_or_too_old() {
    let cache = builder(Store::memory()).ttl(SECOND).serve_stale_for(SECOND * 60).build().unwrap();
    join_all([1, 2].map(|key| get(&cache, key, 1))).await;
    sleep(SECOND * 2).await;
    let failing = async || cache.get_or_load(1, || async { Err("down") }).await.ok();
    assert_eq!([failing().await, failing().await], [Some(Some(1)); 2]);

    let refresh = Stalled::begin(Call::Load, &cache, 2).await;
    cache.invalidate(2).await.unwrap();
    assert_eq!(refresh.end(Err("down")).await, None);

    let hung = cache.get_or_load(1, std::future::pending::<Result<_, Infallible>>);
    assert_eq!(hung.await.unwrap(), Some(1));
    sleep(SECOND * 30).await;
    assert_eq!(failing().await, None);
}

#[tokio::test(start_paused = true)]
async fn rows_in_use_stay_and_the_rest_return_on_demand() {
    let cache = builder(Store::memory()).idle_timeout(SECOND * 60).build().unwrap();
    put(&cache, 1, 1).await;
    put(&cache, 2, 1).await;
    for _ in 0..100 {
        sleep(SECOND * 59).await;
        assert_eq!(get(&cache, 1, 2).await, 1);
    }
    assert_eq!((get(&cache, 2, 2).await, get(&cache, 2, 3).await), (2, 2));
}

#[tokio::test(start_paused = true)]
async fn the_local_tier_lags_only_on_other_instances_and_within_its_bound() {
    let store = Store::memory();
    let [a, b] =
        [(); 2].map(|()| builder(store.clone()).local_tier(SECOND * 100, 1 << 20).build().unwrap());
    assert_eq!((get(&a, 1, 1).await, get(&b, 1, 1).await), (1, 1));
    a.invalidate(1).await.unwrap();
    assert_eq!((get(&a, 1, 2).await, get(&b, 1, 2).await), (2, 1));
    put(&a, 1, 3).await;
    assert_eq!(get(&a, 1, 0).await, 3);
    sleep(SECOND * 100).await;
    assert_eq!(get(&b, 1, 0).await, 3);
}

#[tokio::test(start_paused = true)]
async fn the_local_tier_does_not_prolong_a_row() {
    let cache =
        builder(Store::memory()).ttl(SECOND).local_tier(SECOND * 100, 1 << 20).build().unwrap();
    get(&cache, 1, 1).await;
    sleep(SECOND).await;
    assert_eq!(get(&cache, 1, 2).await, 2);
}
