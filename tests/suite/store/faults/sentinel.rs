//! Failovers under Sentinel. After each, the load signs in and out on a master with no replica.

use std::time::Instant;

use tokio::time::sleep;

use super::{
    load::{Load, MayCost},
    *,
};
use crate::support::{Proxy, Sentinel, eventually};

const NEVER_MS: u32 = 600_000;

async fn promotion(sentinel: &Sentinel) -> Instant {
    eventually("the replica is promoted", async || sentinel.replica.is_master()).await;
    Instant::now()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_killed_master_is_replaced() {
    let _alone = alone().await;
    let sentinel = Sentinel::start(1500);
    sentinel.acquaint();
    let load = Load::start(&sentinel.url(), TIMEOUT).await;
    sentinel.master.kill();
    within(3 * SECOND, "serving after promotion", load.recovers(promotion(&sentinel).await).await);
    load.finish(MayCost::ErrorsAndRecentWrites).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_frozen_master_is_replaced_and_not_used_when_it_thaws() {
    let _alone = alone().await;
    let sentinel = Sentinel::start(1500);
    sentinel.acquaint();
    let load = Load::start(&sentinel.url(), TIMEOUT).await;
    sentinel.master.freeze();
    within(3 * SECOND, "serving after promotion", load.recovers(promotion(&sentinel).await).await);
    sentinel.master.thaw();
    load.recovers(Instant::now()).await;
    load.finish(MayCost::ErrorsAndRecentWrites).await;
}

/// The old master goes on taking writes, and the instances leave it at different moments.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn logouts_and_codes_that_race_a_planned_failover_are_final() {
    let _alone = alone().await;
    let sentinel = Sentinel::start(NEVER_MS);
    // One instance hears late. A busy machine would make that later than the store allows for.
    let lag = if STRICT { SECOND / 8 } else { Duration::ZERO };
    let proxy = Proxy::lagging(&sentinel.sentinels[0], lag).await;
    let late = proxy.url().replace("redis", "redis-sentinel") + "?sentinelServiceName=main";
    let load = Load::through([&sentinel.url(), &sentinel.url(), &late], TIMEOUT).await;
    let logouts = load.stream_of_logouts().await;
    let starts = async || sentinel.sentinels[0].try_run::<()>("SENTINEL FAILOVER main").is_ok();
    eventually("the failover starts", starts).await;
    let (promoted, ()) = tokio::join!(promotion(&sentinel), logouts);
    let took = load.recovers(promoted).await;
    load.finish(MayCost::ErrorsAndRecentWrites).await;
    within(3 * SECOND, "serving after promotion", took);
}

/// Being frozen, it stays on the master's list of replicas for a minute.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_master_serves_alone_when_its_replica_stays_silent() {
    let _alone = alone().await;
    let sentinel = Sentinel::start(NEVER_MS);
    let load = Load::start(&sentinel.url(), TIMEOUT).await;
    sentinel.replica.freeze();
    let frozen = Instant::now();
    sleep(SECOND).await;
    within(2 * SECOND, "logging out without the replica", load.recovers(frozen).await);
    assert!(sentinel.master.says("INFO replication", "connected_slaves:1"));
    load.finish(MayCost::Errors).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn losing_every_sentinel_fails_no_request() {
    let _alone = alone().await;
    let sentinel = Sentinel::start(NEVER_MS);
    let load = Load::start(&sentinel.url(), SAFE_TIMEOUT).await;
    sentinel.sentinels[0].freeze();
    sentinel.sentinels[1..].iter().for_each(|sentinel| sentinel.kill());
    sleep(SECOND).await;
    load.recovers(Instant::now()).await;
    load.finish(MayCost::Nothing).await;
}
