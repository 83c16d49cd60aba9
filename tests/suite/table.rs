//! The app's own keys.

use std::time::Duration;

use cloakroom::{ErrorKind, Store, Table};
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use crate::support::{Backend, Harm, Proxy, Server, eventually};

const MINUTE: Duration = Duration::from_secs(60);

on_every_store!(
    a_value_is_shared_replaced_and_deleted,
    parallel_updates_all_count,
    of_many_parallel_takes_one_gets_the_value,
);

fn tickets(store: Store) -> Table<u32> {
    store.table("ticket", "downloads")
}

async fn instances(backend: &Backend) -> [Table<u32>; 2] {
    [backend.store().await, backend.store().await].map(tickets)
}

async fn connect(url: String) -> Table<u32> {
    tickets(Store::builder().timeout(MINUTE / 2).connect(url).await.unwrap())
}

async fn a_value_is_shared_replaced_and_deleted(backend: &Backend) {
    let [a, b] = instances(backend).await;
    for value in [1, 2] {
        a.set("a:b *", value, MINUTE).await.unwrap();
        assert_eq!(b.get("a:b *").await.unwrap(), Some(value));
    }
    for _ in 0..2 {
        b.delete("a:b *").await.unwrap();
        assert_eq!(a.get("a:b *").await.unwrap(), None);
    }
}

async fn parallel_updates_all_count(backend: &Backend) {
    let tables = instances(backend).await;
    let counts = tables.into_iter().cycle().take(100).map(|table| {
        tokio::spawn(async move { table.update(1, MINUTE, |n| n.unwrap_or(0) + 1).await.unwrap() })
    });
    let mut counts: Vec<_> = join_all(counts).await.into_iter().map(Result::unwrap).collect();
    counts.sort();
    assert_eq!(counts, Vec::from_iter(1..=100));
}

async fn of_many_parallel_takes_one_gets_the_value(backend: &Backend) {
    let tables = instances(backend).await;
    for value in 0..3 {
        tables[0].set(1, value, MINUTE).await.unwrap();
        let takes = tables.iter().cycle().take(50).map(|table| table.take(1));
        let taken: Vec<_> = join_all(takes).await.into_iter().flat_map(Result::unwrap).collect();
        assert_eq!((taken, tables[1].get(1).await.unwrap()), (vec![value], None));
    }
}

#[tokio::test(start_paused = true)]
async fn set_starts_the_ttl_anew_and_update_keeps_it() {
    let table = tickets(Store::memory());
    for _ in 0..2 {
        table.set(1, 7, MINUTE * 3).await.unwrap();
        table.update(2, MINUTE * 3, |_| 7).await.unwrap();
        sleep(MINUTE * 2).await;
    }
    assert_eq!((table.get(1).await.unwrap(), table.take(2).await.unwrap()), (Some(7), None));
}

#[tokio::test]
async fn a_take_whose_reply_is_lost_still_gets_the_value() {
    let server = Server::start();
    let proxy = Proxy::to(&server).await;
    let table = connect(proxy.url()).await;
    table.set(1, 7, MINUTE).await.unwrap();
    proxy.harm_next(Harm::Cut);
    assert_eq!(table.take(1).await.unwrap(), Some(7));
    proxy.has_struck().await;
}

#[tokio::test]
async fn what_was_taken_or_deleted_stays_gone_when_redis_goes_back_to_a_snapshot() {
    let mut server = Server::start();
    let table = connect(server.url()).await;
    for key in 1..=3 {
        table.set(key, 7, MINUTE * 9).await.unwrap();
    }
    server.run::<()>("SAVE");
    assert_eq!(table.take(1).await.unwrap(), Some(7));
    table.delete(2).await.unwrap();
    server.kill();
    server.restart();
    let keys = || server.try_run::<Vec<String>>("KEYS ticket:*").unwrap_or_default();
    eventually("both are gone again", async || keys() == ["ticket:downloads:3"]).await;
}

#[tokio::test]
async fn a_kind_of_ours_is_stored_apart() {
    let server = Server::start();
    let store = Store::connect(server.url()).await.unwrap();
    for kind in ["session", "app.session", "draft"] {
        store.table::<u32>(kind, "data").set(1, 7, MINUTE).await.unwrap();
    }
    let mut keys: Vec<String> = server.run("KEYS *:data:*");
    keys.sort();
    assert_eq!(keys, ["app.app.session:data:1", "app.session:data:1", "draft:data:1"]);
}

#[tokio::test]
async fn an_old_build_does_not_drop_a_new_field() {
    #[derive(Serialize, Deserialize, Debug, PartialEq)]
    struct Old {}
    #[derive(Serialize, Deserialize, Debug, PartialEq)]
    struct New {
        coupon: Option<u8>,
    }
    let store = Store::memory();
    let (old, new) = (store.table::<Old>("draft", "carts"), store.table::<New>("draft", "carts"));
    new.set(1, New { coupon: Some(5) }, MINUTE).await.unwrap();
    assert_eq!(old.get(1).await.unwrap(), Some(Old {}));
    assert_eq!(old.update(1, MINUTE, |_| Old {}).await.unwrap_err().kind(), ErrorKind::Value);
    assert_eq!(old.take(1).await.unwrap_err().kind(), ErrorKind::Value);
    assert_eq!(new.take(1).await.unwrap(), Some(New { coupon: Some(5) }));
}

#[tokio::test]
async fn bad_input_is_refused_without_quoting_the_key() {
    let table = Store::memory().table::<Option<Option<String>>>("draft", "notes");
    let huge = Some(Some("a".repeat(8 << 20)));
    for (key, value, ttl, kind) in [
        ("secret".to_owned(), Some(None), MINUTE, ErrorKind::Value),
        ("secret".to_owned(), huge, MINUTE, ErrorKind::TooLarge),
        ("secret".to_owned(), None, Duration::ZERO, ErrorKind::InvalidInput),
        ("secret".to_owned(), None, Duration::MAX, ErrorKind::InvalidInput),
        ("secret".repeat(1000), None, MINUTE, ErrorKind::InvalidInput),
    ] {
        let error = table.set(key, &value, ttl).await.unwrap_err();
        assert!(error.kind() == kind && !error.to_string().contains("secret"), "{error:?}");
    }
}
