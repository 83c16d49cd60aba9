//! Several instances, and trouble with Redis.

use std::time::Duration;

use cloakroom::Store;
use futures_util::FutureExt;

use super::instance::{Instance, forged};
use crate::support::{Backend, Browser, Server, eventually};

on_every_store!(other_instances_soon_know_a_new_id);
on_every_redis!(redis_holds_only_bits_that_expire);

async fn other_instances_soon_know_a_new_id(backend: &Backend) {
    let (here, there) =
        (Instance::new(backend.store().await), Instance::new(backend.store().await));
    let _busy = there.busy().await;
    let visitor = here.visitor().await;
    eventually("the visitor is known there", async || there.admits(&visitor).await).await;

    let member = there.get(&visitor, "/login").await.browser();
    let _busy = here.busy().await;
    eventually("the new id is known here", async || here.admits(&member).await).await;
}

async fn redis_holds_only_bits_that_expire(backend: &Backend) {
    let instance = Instance::new(backend.store().await);
    instance.visitor().await;
    let _busy = instance.busy().await;

    let keys = backend.keys("admission:seen:1200-1800000-*");
    assert_eq!(keys, backend.keys("admission:*"));
    let newest = keys.last().unwrap();
    let ttl: u64 = backend.query(redis::cmd("PTTL").arg(newest));
    assert!((1..=3_601_000).contains(&ttl), "{ttl}");
    eventually("one id's seven bits are stored", async || {
        backend.keys("admission:*").iter().any(|key| {
            let stored: Vec<u8> = backend.query(redis::cmd("GET").arg(key));
            let (header, bits) = stored.split_at(stored.len() - 1200);
            let ones: u32 = bits.iter().map(|byte| byte.count_ones()).sum();
            header.ends_with(&[1, 7]) && (1..=7).contains(&ones)
        })
    })
    .await;
}

#[tokio::test]
async fn no_decision_waits_for_redis() {
    let server = Server::start();
    let instance = Instance::new(Store::connect(server.url()).await.unwrap());
    let visitor = instance.visitor().await;
    let _busy = instance.busy().await;
    server.freeze();

    let at_once = |browser| instance.admits(browser).now_or_never();
    assert_eq!((at_once(&visitor), at_once(&forged())), (Some(true), Some(false)));
}

#[tokio::test]
async fn an_instance_believes_any_id_until_it_has_merged_but_keeps_none() {
    let server = Server::start();
    let instance = Instance::new(Store::connect(server.url()).await.unwrap());
    server.freeze();
    let _busy = instance.hold(&Browser::default()).await;
    assert!(instance.admits(&forged()).await);
    assert!(!instance.admits(&Browser::default()).await);
    assert!(!instance.admits(&Browser::with("cookie", "__Host-session=junk")).await);

    server.thaw();
    eventually("the forged id is refused", async || !instance.admits(&forged()).await).await;
}

#[tokio::test]
async fn the_instances_restore_a_filter_that_redis_lost() {
    let mut server = Server::start();
    let store = Store::builder().timeout(Duration::from_secs(5));
    let old = Instance::new(store.clone().connect(server.url()).await.unwrap());
    let visitor = old.visitor().await;
    server.kill();
    server.restart();
    let _traffic = old.hold(&visitor).await;

    let new = Instance::new(store.connect(server.url()).await.unwrap());
    let _busy = new.busy().await;
    eventually("the new instance knows the visitor", async || new.admits(&visitor).await).await;
}
