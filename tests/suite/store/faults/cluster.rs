//! Failovers in a Cluster.

use std::time::Instant;

use super::{
    load::{Load, MayCost},
    *,
};
use crate::support::{Browser, Cluster, Server, eventually};

/// By default one shard that is down stops them all. The test decides when the replica may stand.
const CONFIG: &str = "cluster-require-full-coverage no\ncluster-replica-no-failover yes\n\
                      cluster-replica-validity-factor 0";

async fn visitor_on(app: &App, master: &Server) -> Browser {
    loop {
        let browser = app.visitor().await;
        if master.run::<u32>("DBSIZE") > 0 {
            return browser;
        }
    }
}

/// The master that fails is the only one in the URL.
async fn fail_over(fault: fn(&Server), afterwards: fn(&Server)) {
    let _alone = alone().await;
    let cluster = Cluster::with(1500, CONFIG);
    let (master, replica) = (&cluster.masters[0], cluster.replicate(&cluster.masters[0]));
    let store = connect(&cluster.url(), TIMEOUT).await;
    let app = app(store.clone());
    let bystander = visitor_on(&app, &cluster.masters[1]).await;
    let mut failures = 0;
    let mut is_served = async || {
        let write = async |session: cloakroom::Session| {
            Ok(session.insert("n", rand::random::<u8>()).await?)
        };
        let is_served = app.call(&bystander, write).await.status.is_success();
        failures += u32::from(!is_served);
        is_served
    };
    let load = Load::start(&cluster.url(), TIMEOUT).await;

    fault(master);
    assert!(store.health().await.is_err());
    eventually("another shard serves", &mut is_served).await;
    replica.run::<()>("CONFIG SET cluster-replica-no-failover no");
    eventually("the replica is promoted", async || is_served().await && replica.is_master()).await;
    within(3 * SECOND, "serving after promotion", load.recovers(Instant::now()).await);
    assert!(!STRICT || failures == 0, "{failures} requests to another shard failed");
    eventually("the store is healthy", async || store.health().await.is_ok()).await;

    afterwards(master);
    load.recovers(Instant::now()).await;
    load.finish(MayCost::ErrorsAndRecentWrites).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_killed_master_is_replaced_while_other_shards_serve() {
    fail_over(Server::kill, |_| ()).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_frozen_master_is_replaced_while_other_shards_serve() {
    fail_over(Server::freeze, Server::thaw).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn the_replica_of_an_only_shard_is_found_without_its_master() {
    let _alone = alone().await;
    let cluster = Cluster::of(1, 2000, "repl-ping-replica-period 1");
    let replica = cluster.replicate(&cluster.masters[0]);
    // Redis lists a replica only once it has told its peers of some progress.
    let is_listed = async || {
        let slots = cluster.masters[0].run::<Vec<Vec<redis::Value>>>("CLUSTER SLOTS");
        slots[0].len() == 4
    };
    eventually("the replica is listed", is_listed).await;
    let app = app(connect(&cluster.url(), SAFE_TIMEOUT).await);
    cluster.masters[0].kill();
    replica.run::<()>("CLUSTER FAILOVER TAKEOVER");
    eventually("the replica serves", async || app.0.list("ada").await.is_ok()).await;
}

/// The stand-in is what a master is once it has been cut off from its Cluster, but not from the
/// app, and replaced: it claims its old slots, and answers `CLUSTERDOWN` for them.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_replaced_master_that_can_still_be_reached_is_not_believed() {
    let _alone = alone().await;
    let (cluster, stand_in) = (Cluster::start(600_000), Server::with("cluster-enabled yes"));
    stand_in.run_all::<()>((0..5461).map(|slot| format!("CLUSTER ADDSLOTS {slot}")));
    let load =
        Load::start(&format!("{}?node=127.0.0.1:{}", cluster.url(), stand_in.port), SAFE_TIMEOUT)
            .await;
    stand_in.run::<()>("CONFIG RESETSTAT");
    eventually("it is asked again", async || stand_in.says("INFO commandstats", "cmdstat_cluster"))
        .await;
    load.recovers(Instant::now()).await;
    load.finish(MayCost::Nothing).await;
}
