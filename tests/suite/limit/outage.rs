//! Limiting while Redis fails.

use std::slice;

use cloakroom::{Store, limit::RateLimiter};
use futures_util::FutureExt;

use super::{DAY, admitted, limiter};
use crate::support::{Cluster, Server, eventually};

async fn instance(url: &str) -> RateLimiter {
    limiter(Store::connect(url).await.unwrap(), 10, DAY)
}

/// Waits until what one instance takes is missing for the other.
async fn share_again(here: &RateLimiter, there: &RateLimiter) {
    eventually("the instances share their buckets", async || {
        let key = rand::random::<u64>();
        here.check(key).await.unwrap();
        there.check(key).await.unwrap().remaining() == 8
    })
    .await;
}

#[tokio::test]
async fn each_instance_limits_alone_while_redis_is_down() {
    let mut server = Server::start();
    let instances = [instance(&server.url()).await, instance(&server.url()).await];
    assert_eq!(admitted(&instances[..1], "old", 7).await, 7);
    server.kill();

    assert_eq!(admitted(&instances, "new", 100).await, 20);
    assert_eq!(admitted(&instances[..1], "old", 100).await, 3);

    server.restart();
    share_again(&instances[0], &instances[1]).await;
    // What was spent meanwhile reaches Redis with the key's next check.
    assert!(instances[0].check("old").await.is_err());
    assert!(instance(&server.url()).await.check("old").await.is_err());
}

#[tokio::test]
async fn checks_stop_waiting_for_a_frozen_redis() {
    let server = Server::start();
    let (here, there) = (instance(&server.url()).await, instance(&server.url()).await);
    server.freeze();
    here.check("first").await.unwrap();

    let at_once = (0..30).map(|_| here.check("a").now_or_never().expect("no waiting"));
    assert_eq!(at_once.flatten().count(), 10);

    server.thaw();
    share_again(&here, &there).await;
}

#[tokio::test]
async fn a_full_redis_does_not_lift_the_limit() {
    let server = Server::start();
    let here = instance(&server.url()).await;
    server.run::<()>("CONFIG SET maxmemory 1");
    assert_eq!(admitted(slice::from_ref(&here), "a", 30).await, 10);
}

#[tokio::test]
async fn a_frozen_shard_leaves_the_others_exact() {
    let cluster = Cluster::start(600_000);
    let instances = [instance(&cluster.url()).await, instance(&cluster.url()).await];
    let key_on = |master: &Server| {
        let has = |key: String| master.try_run::<()>(&format!("GET limit:api:{key}")).is_ok();
        let is_there = |key: &String| has(format!("{key}#2")) && has(key.clone());
        (0..100).map(|number| number.to_string()).find(is_there).unwrap()
    };
    let (healthy, frozen) = (key_on(&cluster.masters[0]), key_on(&cluster.masters[2]));
    cluster.masters[2].freeze();

    assert_eq!(admitted(&instances, &frozen, 40).await, 20);
    assert_eq!(admitted(&instances, &healthy, 40).await, 10);
}
