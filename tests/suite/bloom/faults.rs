//! A Redis that loses writes, refuses them or hides its history.

use cloakroom::{Error, ErrorKind};
use futures_util::FutureExt;

use super::*;
use crate::support::{block_until, eventually};

#[tokio::test]
async fn a_filter_that_redis_lost_or_damaged_passes_everything() {
    let server = Server::start();
    let filter = connect(&server).await;
    let cut = format!("EVAL redis.call('SET',KEYS[1],redis.call('GETRANGE',KEYS[1],0,99)) 1 {KEY}");
    for harm in [format!("DEL {KEY}"), format!("SET {KEY} junk"), cut] {
        warm(&filter, 0..100).await;
        assert!(!filter.may_contain(UNKNOWN).await);
        server.run::<()>(&harm);
        filter.add(100).await.unwrap();
        assert!(filter.may_contain(UNKNOWN).await, "{harm}");
        assert_eq!(present(&connect(&server).await, 0..100).await, 100, "{harm}");
    }
}

#[tokio::test]
async fn a_rebuild_fails_if_redis_lost_what_was_added_meanwhile() {
    let server = Server::start();
    let filter = connect(&server).await;
    let rebuilt = filter.rebuild(|| async {
        filter.add(100).await.unwrap();
        server.run::<()>("FLUSHALL");
        Ok::<_, Infallible>(0..100)
    });
    assert_eq!(Error::from(rebuilt.await.unwrap_err()).kind(), ErrorKind::Unavailable);
    assert!(!filter.is_warm().await.unwrap());
}

/// As some managed services are: a script cannot call `INFO`.
const WITHOUT_INFO: &str = "user default on nopass ~* &* +@all -info";

#[tokio::test]
async fn a_filter_from_an_old_snapshot_is_not_believed() {
    for config in ["", WITHOUT_INFO] {
        let mut server = Server::with(config);
        let filter = connect(&server).await;
        warm(&filter, 0..100).await;
        server.run::<()>("SAVE");
        filter.add(100).await.unwrap();
        drop(filter);
        assert_eq!(present(&connect(&server).await, 0..200).await, 101, "{config}");
        server.kill();
        server.restart();
        block_until("the snapshot is loaded", || server.try_run(&format!("EXISTS {KEY}")) == Ok(1));
        let filter = connect(&server).await;
        assert!(filter.may_contain(100).await, "{config}");
        warm(&filter, 0..101).await;
        assert!(!filter.may_contain(UNKNOWN).await, "{config}");
    }
}

#[tokio::test]
async fn a_promoted_replica_that_missed_an_add_is_not_believed() {
    for config in ["", WITHOUT_INFO] {
        let master = Server::with(config);
        let replica = Server::with(&format!("{config}\nreplicaof 127.0.0.1 {}", master.port));
        let filter = connect(&master).await;
        warm(&filter, 0..100).await;
        let dump = |server: &Server| server.try_run::<Vec<u8>>(&format!("GET {KEY}")).ok();
        block_until("the replica has the filter", || dump(&replica) == dump(&master));
        replica.run::<()>("REPLICAOF NO ONE");
        filter.add(100).await.unwrap();
        assert!(connect(&replica).await.may_contain(100).await, "{config}");
    }
}

#[tokio::test]
async fn a_filter_that_missed_an_add_on_another_server_is_not_believed_when_it_returns() {
    let (home, away) = (Server::start(), Server::start());
    let migrate = |from: &Server, to: &Server| {
        from.run::<()>(&format!("MIGRATE 127.0.0.1 {} {KEY} 0 30000", to.port));
    };
    warm(&connect(&home).await, 0..100).await;
    migrate(&home, &away);
    connect(&away).await.add(100).await.unwrap();
    migrate(&away, &home);
    assert!(connect(&home).await.may_contain(100).await);
}

#[tokio::test]
async fn an_add_that_was_refused_is_sent_again() {
    let server = Server::start();
    let filter = connect(&server).await;
    warm(&filter, 0..100).await;
    server.run::<()>("ACL SETUSER default -@scripting");
    assert!(filter.add(100).await.is_err());
    assert!(filter.may_contain(UNKNOWN).await);
    server.run::<()>("ACL SETUSER default +@scripting");
    let other = connect(&server).await;
    eventually("the add arrives", async || other.may_contain(100).await).await;
    eventually("the filter works again", async || !filter.may_contain(UNKNOWN).await).await;
}

#[tokio::test]
async fn too_many_missed_adds_discard_the_filter() {
    let server = Server::start();
    let filter = connect(&server).await;
    warm(&filter, 0..100).await;
    assert!(filter.add_all(100..20_000).now_or_never().is_none());
    eventually("the filter is gone", async || !filter.is_warm().await.unwrap()).await;
}

#[tokio::test]
async fn everything_passes_in_an_outage() {
    let server = Server::start();
    let filter = connect(&server).await;
    warm(&filter, 0..100).await;
    server.kill();
    assert!(filter.may_contain(UNKNOWN).await);
}

#[tokio::test]
async fn a_full_redis_still_takes_adds() {
    let server = Server::start();
    let filter = connect(&server).await;
    warm(&filter, 0..100).await;
    server.run::<()>("CONFIG SET maxmemory 1");
    filter.add(100).await.unwrap();
    assert_eq!(present(&connect(&server).await, 0..200).await, 101);
}

#[tokio::test]
async fn known_items_come_to_need_no_round_trip() {
    let server = Server::start();
    warm(&connect(&server).await, 0..1000).await;
    let filter = connect(&server).await;
    assert!(filter.is_warm().await.unwrap());
    // Asked in this way, an item that needs Redis is not learnt.
    let is_local = |id| filter.may_contain(id).now_or_never() == Some(true);
    eventually("the filter is downloaded", async || is_local(0)).await;
    assert!((0..1000).all(is_local) && !is_local(UNKNOWN));
}

#[tokio::test]
async fn the_filter_works_on_a_server_that_has_no_info_command() {
    let server = Server::with("rename-command INFO \"\"");
    let (a, b) = (connect(&server).await, connect(&server).await);
    warm(&a, 0..100).await;
    b.add(100).await.unwrap();
    assert_eq!(present(&a, 0..200).await, 101);
}

#[tokio::test]
async fn version_1_is_pinned_and_a_newer_one_is_left_alone() {
    let server = Server::start();
    let store = Store::connect(server.url()).await.unwrap();
    let filter = BloomFilter::builder(store, "orders").capacity(1).error_rate(0.1).build().unwrap();
    warm(&filter, 0..0).await;
    filter.add("").await.unwrap();
    let stored: Vec<u8> = server.run(&format!("GET {KEY}"));
    assert_eq!(&stored[..4], b"\x01blm");
    assert!(server.says("INFO replication", str::from_utf8(&stored[4..44]).unwrap()));
    assert_eq!(stored[57..74], [0, 0, 0, 64, 3, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]);
    let on: Vec<_> = (0..512).filter(|bit| stored[74 + bit / 8] & 0x80 >> (bit % 8) != 0).collect();
    assert_eq!(on, [137, 201, 327]);
    assert!((1..=86_400).contains(&server.run::<i64>(&format!("TTL {KEY}"))));

    server.run::<()>(&format!("SETRANGE {KEY} 0 \x02"));
    let rebuilt = filter.rebuild(|| async { Ok::<_, Infallible>([1]) }).await;
    assert_eq!(Error::from(rebuilt.unwrap_err()).kind(), ErrorKind::NewerFormat);
    assert!(filter.may_contain(UNKNOWN).await);
    assert_eq!(server.run::<Vec<u8>>(&format!("GET {KEY}"))[1..], stored[1..]);
}
