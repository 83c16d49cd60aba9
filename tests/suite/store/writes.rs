//! What a write sends, and that Redis ends up with the right bytes.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use cloakroom::Session;
use futures_util::{FutureExt, future::join_all};
use rand::{Rng, SeedableRng, rngs::StdRng};
use tokio_util::task::AbortOnDropHandle;

use super::helpers::*;
use crate::support::{Backend, Relay, Server};

on_every_redis!(values_that_change_in_part_are_stored_whole);

async fn values_that_change_in_part_are_stored_whole(backend: &Backend) {
    let (store, mut rng) = (backend.store().await, StdRng::seed_from_u64(1));
    let table = store.table::<String>("test", "texts");
    for length in [0, 300, 4000] {
        let mut text = noise(length);
        for step in 0..60 {
            for _ in 0..rng.random_range(0..7) {
                let at = rng.random_range(0..=text.len());
                let end = text.len().min(at + rng.random_range(0..3));
                let added = if step % 3 == 0 { rng.random_range(0..3) } else { end - at };
                text.replace_range(at..end, &noise(added));
            }
            table.set(length, &text, HOUR).await.unwrap();
            assert_eq!(table.get(length).await.unwrap().as_ref(), Some(&text));
        }
        let key = store.key("test", "texts", length);
        assert!((3500..=3600).contains(&backend.query::<i64>(redis::cmd("TTL").arg(key.as_str()))));
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_counter_in_a_large_session_costs_few_bytes() {
    let master = Server::with("appendonly yes");
    let (relay, replication) = (Relay::to(&master).await, Relay::to(&master).await);
    let _replica = replication.replica("");
    replicas_confirm(&master, 1).await;
    let app = app_at(&relay.url()).await;
    let browser = app.visitor().await;
    let fill = async |session: Session| {
        session.insert("a", noise(2000)).await?;
        session.insert("count", 7).await?;
        Ok(session.insert("z", noise(2000)).await?)
    };
    app.call(&browser, fill).await.ok();
    // The bytes to Redis, to its replica and to its log.
    let cost = async || {
        replicas_confirm(&master, 1).await;
        let (_, _, log) =
            (relay.take_bytes(), replication.take_bytes(), stat(&master, "aof_current_size:"));
        let count = async |session: Session| {
            session.update("count", |n: Option<u32>| n.unwrap() + 1).await?;
            Ok(())
        };
        app.call(&browser, count).await.ok();
        replicas_confirm(&master, 1).await;
        [
            relay.take_bytes()[0],
            replication.take_bytes()[1],
            stat(&master, "aof_current_size:") - log,
        ]
    };
    let (to_8, to_9, to_10) = (cost().await, cost().await, cost().await);
    println!("{to_8:?} {to_9:?} {to_10:?}");
    assert!(to_8.iter().chain(&to_9).all(|bytes| *bytes < 800), "{to_8:?} {to_9:?}");
    assert!(to_10[0] < 800, "{to_10:?}");
    assert_eq!(app.get(&browser, "count").await, Some(10));
}

#[tokio::test]
async fn no_request_waits_for_a_connection_or_a_script() {
    let server = Server::start();
    let relay = Relay::to(&server).await;
    let app = app_at(&relay.url()).await;
    let before = relay.connections();
    log_out(&app, &app.member("ada").await).await;
    assert_eq!(relay.connections(), before);
    assert!(!server.says("INFO errorstats", "NOSCRIPT"));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn an_operation_whose_time_is_up_is_not_sent_and_closes_no_connection() {
    let server = Server::start();
    let relay = Relay::to(&server).await;
    let timeout = std::time::Duration::from_secs(2);
    let store = patient().timeout(timeout).connect(relay.url()).await.unwrap();
    let table = store.table::<u8>("test", "slow");
    table.set("a", 1, HOUR).await.unwrap();
    server.run::<()>("CONFIG RESETSTAT");
    let slowly = |_| {
        tokio::task::block_in_place(|| std::thread::sleep(timeout));
        2
    };
    let error = table.update("a", HOUR, slowly).await.unwrap_err();
    assert_eq!(error.kind(), cloakroom::ErrorKind::Unavailable);
    assert_eq!(table.get("a").await.unwrap(), Some(1));
    assert!(!server.says("INFO commandstats", "cmdstat_eval"));
    assert_eq!(relay.connections(), 2);
}

/// Cleaning up after a cancelled call relies on that.
#[tokio::test]
async fn a_read_does_not_overtake_a_write_that_was_asked_for_before_it() {
    let server = Server::start();
    let app = app_at(&server.url()).await;
    let browser = app.visitor().await;
    let (other, same_browser) = (app.clone(), browser.clone());
    let write_and_read = async move |session: Session| {
        session.get::<u8>("n").await?;
        assert!(session.update("n", |_| 1_u8).now_or_never().is_none());
        Ok(other.get::<u8>(&same_browser, "n").await)
    };
    assert_eq!(app.look(&browser, write_and_read).await, Some(1));
}

#[test]
fn slow_tasks_of_the_app_do_not_make_replies_queue_up() {
    // By default, a runtime that is never idle looks at its sockets only once in 61 turns.
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().event_interval(4).build();
    let turns = runtime.unwrap().block_on(turns_for_a_hundred_batches());
    assert!(turns < 100, "it took {turns} turns");
}

/// How often a slow task runs while a hundred batches of reads are answered.
async fn turns_for_a_hundred_batches() -> usize {
    let server = Server::start();
    let table = patient().connect(server.url()).await.unwrap().table::<u8>("test", "numbers");
    let turns = Arc::new(AtomicUsize::new(0));
    let count = turns.clone();
    let _hog = AbortOnDropHandle::new(tokio::spawn(std::future::poll_fn(move |cx| {
        std::thread::sleep(Duration::from_millis(10));
        count.fetch_add(1, Relaxed);
        cx.waker().wake_by_ref();
        std::task::Poll::<()>::Pending
    })));
    let reads = (0..2400).map(|n| {
        let table = table.clone();
        tokio::spawn(async move { table.get(n).await.unwrap() })
    });
    assert!(join_all(reads).await.into_iter().all(|read| read.unwrap().is_none()));
    turns.load(Relaxed)
}
