//! Calls and replies that are dropped or late.

use std::time::Instant;

use cloakroom::{ErrorKind, Result, Session};
use tokio::time::sleep;

use super::{
    load::{Load, MayCost},
    *,
};
use crate::support::{Browser, Harm, Proxy, Server, eventually};

const LATE: Duration = Duration::from_millis(1500);

async fn increment(app: &App, browser: &Browser) -> Result<u32> {
    let mut outcome = None;
    let count = async |session: Session| {
        outcome = Some(session.update("count", |n: Option<u32>| n.unwrap_or(0) + 1).await);
        Ok(())
    };
    app.call(browser, count).await;
    outcome.unwrap()
}

/// Harms one increment, and gives its outcome and what is stored when Redis has seen all calls.
async fn harm_one_write(harm: Harm, timeout: Duration) -> (Result<u32>, Option<u32>) {
    let _alone = alone().await;
    let server = Server::start();
    let proxy = Proxy::to(&server).await;
    let direct = app(connect(&server.url(), SAFE_TIMEOUT).await);
    let (harmed, browser) = (app(connect(&proxy.url(), timeout).await), direct.visitor().await);
    server.run::<()>("CONFIG RESETSTAT");

    proxy.harm_next(harm);
    let outcome = increment(&harmed, &browser).await;
    proxy.has_struck().await;
    eventually("the call arrives", async || server.says("INFO commandstats", "cmdstat_eval")).await;
    (outcome, direct.get(&browser, "count").await)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_write_whose_reply_is_dropped_is_settled() {
    let (outcome, stored) = harm_one_write(Harm::Cut, SAFE_TIMEOUT).await;
    assert_eq!((outcome.unwrap(), stored), (1, Some(1)));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_write_whose_reply_is_late_is_reported_as_unknown() {
    let (outcome, stored) = harm_one_write(Harm::LateReply(60 * SECOND), 2 * SECOND).await;
    assert_eq!((outcome.unwrap_err().kind(), stored), (ErrorKind::Unconfirmed, Some(1)));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_write_that_arrives_after_its_timeout_is_not_applied() {
    let (outcome, stored) = harm_one_write(Harm::LateCall(3 * SECOND), 2 * SECOND).await;
    assert_eq!((outcome.unwrap_err().kind(), stored), (ErrorKind::Unconfirmed, None));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn dropped_and_late_replies_under_load_repeat_nothing() {
    let _alone = alone().await;
    let server = Server::start();
    let proxy = Proxy::to(&server).await;
    let load = Load::start(&proxy.url(), TIMEOUT).await;
    let harms = [Harm::Cut; 60].into_iter().chain([Harm::LateReply(LATE), Harm::LateCall(LATE)]);
    for harm in harms.cycle().take(if STRICT { 620 } else { 62 }) {
        proxy.harm_next(harm);
        proxy.has_struck().await;
    }
    sleep(LATE).await;
    load.recovers(Instant::now()).await;
    load.finish(MayCost::Errors).await;
}
