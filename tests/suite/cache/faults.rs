//! Redis down, frozen or full.

use cloakroom::{
    Store,
    cache::{Cache, Shards},
};
use futures_util::{FutureExt, future::join_all};

use super::support::*;
use crate::support::{Server, eventually};

#[tokio::test]
async fn loads_stay_bounded_and_shared_while_redis_is_down() {
    let mut server = Server::start();
    let cache = builder(connect(&server).await).max_concurrent_loads(4).build().unwrap();
    server.kill();

    let database = Database::default();
    let rows = join_all((0..100).map(|key| database.get(&cache, key, Some(key)))).await;
    assert!(rows.into_iter().eq((0..100).map(Some)));
    assert!(database.peak() <= 4, "{}", database.peak());

    let database = Database::default();
    assert_eq!(
        join_all([1; 25].map(|key| database.get(&cache, key, Some(7)))).await,
        [Some(7); 25]
    );
    assert!(database.queries() < 25, "{}", database.queries());

    server.restart();
    eventually("rows are cached again", async || {
        get(&cache, 1, 1).await == get(&cache, 1, 2).await
    })
    .await;
}

#[tokio::test]
async fn reads_stop_waiting_for_a_frozen_server_and_still_use_the_others() {
    let servers = [Server::start(), Server::start()];
    let frozen = Store::connect(servers[0].url()).await.unwrap();
    let cache = builder(Shards::new([("a", frozen), ("b", connect(&servers[1]).await)]));
    let cache = cache.build().unwrap();
    for key in 0..20 {
        get(&cache, key, 1).await;
    }
    let [lost, kept] = servers.each_ref().map(|server| {
        (0..20).find(|key| server.run(&format!("EXISTS cache:orders:{key}"))).unwrap()
    });

    servers[0].freeze();
    assert_eq!(get(&cache, lost, 2).await, 2);
    assert_eq!(get(&cache, lost, 3).now_or_never(), Some(3));
    assert_eq!(get(&cache, kept, 3).await, 1);

    servers[0].thaw();
    eventually("the row comes from Redis again", async || get(&cache, lost, 4).await == 1).await;
}

#[tokio::test]
async fn in_an_outage_a_caller_does_not_share_a_load_that_began_before_it() {
    let server = Server::start();
    let store = Store::builder().timeout(SECOND / 10).connect(server.url()).await.unwrap();
    let cache = builder(store).build().unwrap();
    server.freeze();
    let slow = Stalled::begin(Call::Load, &cache, 1).await;
    let end = async {
        // Long enough for the second caller to give up on Redis and queue, or the test is weaker.
        tokio::time::sleep(SECOND).await;
        slow.end(Ok(1)).await
    };
    assert_eq!(tokio::join!(get(&cache, 1, 2), end), (2, Some(1)));
}

#[tokio::test]
async fn changes_that_redis_missed_are_invalidated_when_it_is_back() {
    let server = Server::start();
    let [a, b] = [connect(&server).await, connect(&server).await]
        .map(|store| builder(store).build().unwrap());
    assert_eq!((get(&a, 1, 1).await, get(&a, 2, 1).await), (1, 1));

    server.run::<()>("ACL SETUSER default -@scripting");
    assert!(a.invalidate(1).await.is_err());
    put(&a, 2, 2).await;
    assert_eq!((get(&a, 1, 2).await, get(&a, 2, 2).await), (2, 2));

    server.run::<()>("ACL SETUSER default +@scripting");
    for key in [1, 2] {
        eventually("the old row is gone", async || get(&b, key, 2).await == 2).await;
        eventually("the key is read from Redis again", async || get(&a, key, 3).await == 2).await;
    }
}

#[tokio::test]
async fn old_rows_do_not_come_back_with_a_snapshot() {
    let mut server = Server::start();
    let store = connect(&server).await;
    let cache = builder(store.clone()).build().unwrap();
    let lists = Cache::builder(store, "lists").build().unwrap();
    join_all([(&cache, 1), (&cache, 2), (&cache, 3), (&lists, 1)].map(|(it, key)| get(it, key, 1)))
        .await;
    server.run::<()>("SAVE");
    cache.invalidate(1).await.unwrap();
    put(&cache, 2, 2).await;
    lists.clear().await.unwrap();
    server.kill();
    server.restart();
    eventually("the changes are applied again", async || {
        let mut keys = server.try_run::<Vec<String>>("KEYS cache:*").unwrap_or_default();
        keys.sort();
        keys == ["cache:lists:#generation", "cache:lists:1", "cache:orders:3"]
    })
    .await;
    let lists = Cache::builder(connect(&server).await, "lists").build().unwrap();
    assert_eq!(get(&lists, 1, 2).await, 2);
}

#[tokio::test]
async fn a_full_redis_serves_hits_and_takes_invalidations() {
    let server = Server::start();
    let cache = builder(connect(&server).await).build().unwrap();
    assert_eq!((get(&cache, 1, 1).await, get(&cache, 2, 1).await), (1, 1));
    server.run::<()>("CONFIG SET maxmemory 1");
    assert_eq!((get(&cache, 1, 2).await, get(&cache, 3, 2).await), (1, 2));
    cache.invalidate(1).await.unwrap();
    put(&cache, 2, 2).await;
    assert_eq!(server.run::<u32>("DBSIZE"), 0);
}

#[tokio::test]
async fn a_load_that_outlives_redis_still_returns_its_row() {
    let server = Server::start();
    let cache = builder(connect(&server).await).build().unwrap();
    let load = Stalled::begin(Call::Load, &cache, 1).await;
    server.kill();
    assert_eq!(load.end(Ok(7)).await, Some(7));
}
