//! Clearing a whole table.

use cloakroom::{Store, cache::Shards};
use futures_util::future::join_all;
use tokio::time::sleep;

use super::support::*;
use crate::support::{Backend, Server, eventually};

on_every_store!(
    a_clear_forgets_rows_and_absences_on_every_instance,
    what_was_read_before_a_clear_is_neither_served_nor_shared,
);

async fn a_clear_forgets_rows_and_absences_on_every_instance(backend: &Backend) {
    let (a, b, database) = (instance(backend).await, instance(backend).await, Database::default());
    for round in 0..3 {
        assert_eq!((get(&b, 1, round).await, get(&a, 1, 9).await), (round, round));
        assert_eq!(database.get(&b, round + 2, None).await, None);
        assert_eq!(database.get(&a, round + 2, Some(9)).await, None);
        a.clear().await.unwrap();
        assert_eq!(get(&b, round + 2, 7).await, 7);
    }
}

async fn what_was_read_before_a_clear_is_neither_served_nor_shared(backend: &Backend) {
    let (a, b) = (instance(backend).await, instance(backend).await);
    let (load, write) = (Stalled::begin(Call::Load, &a, 1), Stalled::begin(Call::Write, &a, 2));
    let (load, write) = tokio::join!(load, write);
    b.clear().await.unwrap();
    assert_eq!(tokio::join!(get(&a, 1, 2), load.end(Ok(1))), (2, Some(1)));
    write.end(Ok(1)).await;
    assert_eq!(get(&b, 2, 2).await, 2);
}

#[tokio::test(start_paused = true)]
async fn a_clear_reaches_every_shard_the_local_tier_and_stale_rows_but_no_other_table() {
    let shards = Shards::new(["a", "b", "c"].map(|name| (name, Store::memory())));
    let other = cloakroom::cache::Cache::builder(shards.clone(), "other").build().unwrap();
    let cache = builder(shards).local_tier(SECOND * 99, 1 << 20).serve_stale_for(SECOND * 99);
    let cache = cache.build().unwrap();
    join_all((0..20).flat_map(|key| [get(&cache, key, 1), get(&other, key, 1)])).await;
    let slow = Stalled::begin(Call::Load, &cache, 20).await;
    cache.clear().await.unwrap();
    slow.end(Ok(1)).await;
    assert!(cache.get_or_load(0, || async { Err("down") }).await.is_err());
    assert_eq!(join_all((0..21).map(|key| get(&cache, key, 2))).await, [2; 21]);
    assert_eq!(join_all((0..20).map(|key| get(&other, key, 2))).await, [1; 20]);
}

#[tokio::test]
async fn a_clear_outlives_the_eviction_of_its_key() {
    let server = Server::start();
    let cache = builder(connect(&server).await).build().unwrap();
    assert_eq!((get(&cache, 1, 1).await, get(&cache, 2, 1).await), (1, 1));
    cache.clear().await.unwrap();
    assert_eq!(server.run::<u8>("DEL cache:orders:#generation"), 1);
    sleep(SECOND / 10).await;
    assert_eq!(get(&cache, 1, 2).await, 2);
    eventually("the key is back", async || server.run("EXISTS cache:orders:#generation")).await;
    assert_eq!(get(&builder(connect(&server).await).build().unwrap(), 2, 2).await, 2);
}

#[tokio::test]
async fn a_clear_that_redis_missed_is_repeated() {
    let server = Server::start();
    let [a, b] = [connect(&server).await, connect(&server).await]
        .map(|store| builder(store).build().unwrap());
    get(&a, 1, 1).await;
    server.run::<()>("ACL SETUSER default -@scripting");
    assert!(a.clear().await.is_err());
    assert_eq!(get(&a, 1, 2).await, 2);
    server.run::<()>("ACL SETUSER default +@scripting");
    eventually("the old row is gone", async || get(&b, 1, 2).await == 2).await;
}
