//! Replicas that are distant, lagging, loading or not to be promoted.

use std::time::Duration;

use cloakroom::{ErrorKind, Store};
use futures_util::future::join_all;

use super::helpers::*;
use crate::support::{Relay, Sentinel, Server, eventually};

const DISTANT: Duration = Duration::from_millis(70);

/// A write that waits for replicas. Gives whether `replica` had it when it was answered.
async fn reaches(store: &Store, replica: &Server) -> bool {
    let (table, name) = (store.table::<u8>("test", "tickets"), noise(8));
    table.set(&name, 1, HOUR).await.unwrap();
    let get = format!("GET {}", store.key("test", "tickets", &name));
    let copy = || replica.run::<Option<Vec<u8>>>(&get);
    eventually("the replica has the ticket", async || copy().is_some()).await;
    let before = copy();
    assert_eq!(table.take(&name).await.unwrap(), Some(1));
    copy() != before
}

async fn a_distant_replica_has_each_logout(config: &str) {
    let master = Server::with(config);
    let relay = Relay::distant(DISTANT, &master).await;
    let replica = relay.replica("");
    replicas_confirm(&master, 1).await;
    let app = app_at(&master.url()).await;
    let browsers = join_all((0..10).map(|_| app.member("ada"))).await;
    for browser in &browsers {
        log_out(&app, browser).await;
    }
    replica.run::<()>("REPLICAOF NO ONE");
    let promoted = app_at(&replica.url()).await;
    for browser in &browsers {
        assert_eq!(promoted.user(browser).await, None);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_distant_replica_is_waited_for() {
    a_distant_replica_has_each_logout("").await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_distant_replica_is_waited_for_where_the_server_does_not_list_it() {
    a_distant_replica_has_each_logout("rename-command INFO \"\"").await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_replica_that_is_added_later_is_waited_for() {
    let master = Server::start();
    let store = patient().connect(master.url()).await.unwrap();
    let relay = Relay::distant(DISTANT, &master).await;
    let replica = relay.replica("");
    replicas_confirm(&master, 1).await;
    // The store has sent nothing since, so its first write has to find out.
    assert!(reaches(&store, &replica).await);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn one_lagging_replica_of_two_holds_up_once_and_is_waited_for_when_it_is_back() {
    let master = Server::start();
    let (near, far) = (Relay::to(&master).await, Relay::distant(DISTANT, &master).await);
    let (_healthy, lagging) = (near.replica(""), far.replica(""));
    replicas_confirm(&master, 2).await;
    let relay = Relay::to(&master).await;
    let store = patient().connect(relay.url()).await.unwrap();
    far.cut();
    for _ in 0..5 {
        store.health().await.unwrap();
    }
    // Probes ask for less time than writes.
    let writes = relay.take_waits().into_iter().filter(|(_, millis)| *millis == 2000);
    assert_eq!(writes.map(|(replicas, _)| replicas).collect::<Vec<_>>(), [2, 1, 1, 1, 1]);

    far.mend();
    eventually("it is waited for again", async || reaches(&store, &lagging).await).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn the_only_replica_fails_one_write_when_it_lags() {
    let master = Server::start();
    let relay = Relay::to(&master).await;
    let _replica = relay.replica("");
    replicas_confirm(&master, 1).await;
    let store = patient().connect(master.url()).await.unwrap();
    relay.cut();
    assert_eq!(store.health().await.unwrap_err().kind(), ErrorKind::Unconfirmed);
    for _ in 0..20 {
        store.health().await.unwrap();
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_loading_replica_holds_up_no_one() {
    let master = Server::start();
    master.run_all::<()>((0..2000).map(|index| format!("SET filler:{index} x")));
    let app = app_at(&master.url()).await;
    // It would take over half an hour.
    let _replica =
        Server::with(&format!("replicaof 127.0.0.1 {}\nkey-load-delay 999999", master.port));
    eventually("it is listed", async || master.says("INFO replication", "state=online")).await;
    master.run::<()>("CONFIG RESETSTAT");
    let has_probed = async || {
        log_out(&app, &app.member("ada").await).await;
        stat(&master, "cmdstat_wait:calls=") > 0
    };
    eventually("the store has probed the replica", has_probed).await;
    log_out(&app, &app.member("ada").await).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_replica_that_cannot_be_promoted_neither_holds_up_nor_stands_in() {
    let sentinel = Sentinel::with(600_000, "replica-priority 0", "");
    let (master, watcher) = (&sentinel.master, &sentinel.sentinels[0]);
    let relay = Relay::distant(DISTANT, master).await;
    let promotable = relay.replica("");
    replicas_confirm(master, 2).await;
    let knows_the_priority = async || {
        let replicas: Vec<std::collections::HashMap<String, String>> =
            watcher.run("SENTINEL REPLICAS main");
        replicas.iter().any(|replica| replica["slave-priority"] == "0")
    };
    eventually("Sentinel knows the priority", knows_the_priority).await;
    let store = patient().connect(sentinel.url()).await.unwrap();
    for _ in 0..3 {
        assert!(reaches(&store, &promotable).await);
    }
    sentinel.replica.freeze();
    assert!(reaches(&store, &promotable).await);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn concurrent_writes_and_commands_share_their_waits() {
    let master = Server::start();
    let relay = Relay::distant(DISTANT, &master).await;
    let _replica = relay.replica("");
    replicas_confirm(&master, 1).await;
    let store = patient().connect(master.url()).await.unwrap();
    let table = store.table::<u8>("test", "tickets");
    join_all((0..200).map(async |name| table.set(name, 1, HOUR).await.unwrap())).await;
    master.run::<()>("CONFIG RESETSTAT");
    let takes = join_all((0..200).map(async |name| table.take(name).await.unwrap()));
    tokio::join!(takes, join_all((0..200).map(async |_| store.health().await.unwrap())));
    let waits = stat(&master, "cmdstat_wait:calls=");
    assert!((1..=40).contains(&waits), "{waits}");
}
