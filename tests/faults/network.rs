//! A distant Redis, an idle connection and a lost history, against the clock.

use std::time::{Duration, Instant};

use cloakroom::{Session, Sessions, Store};
use futures_util::future::join_all;
use tokio::time::sleep;

use crate::{
    faults::{alone, figure},
    support::{App, Browser, Network, Relay, Server, eventually},
};

async fn app(url: &str) -> App {
    App(Sessions::builder(Store::connect(url).await.unwrap()).build().unwrap())
}

async fn log_out(app: &App, browser: &Browser) {
    app.call(browser, async |session| Ok(session.logout().await?)).await.ok();
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn logins_work_with_redis_280_ms_away() {
    let _alone = alone().await;
    let master = Server::start();
    let _replica = Server::with(&format!("replicaof 127.0.0.1 {}", master.port));
    eventually("it is in sync", async || master.says("INFO replication", "state=online")).await;
    let relay = Relay::distant(Duration::from_millis(280), &master).await;
    let app = app(&relay.url()).await;
    let visit = async |index: u64| {
        sleep(Duration::from_millis(7 * index)).await;
        let (browser, start) = (app.visitor().await, Instant::now());
        let login = async |session: Session| Ok(session.login(index.to_string()).await?);
        let browser = app.call(&browser, login).await.ok().browser();
        let took = start.elapsed();
        log_out(&app, &browser).await;
        took
    };
    let slowest = join_all((0..100).map(visit)).await.into_iter().max().unwrap();
    figure(format_args!("slowest of 100 logins: {} ms", slowest.as_millis()));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn an_idle_instance_outlasts_an_idle_limit_and_sends_little() {
    const IDLE: Duration = Duration::from_secs(126);
    let server = Server::start();
    let network = Network { idle_limit: Some(Duration::from_secs(45)), ..Network::default() };
    let relay = Relay::over(network, &server).await;
    let app = app(&relay.url()).await;
    let ada = app.member("ada").await;
    app.user(&ada).await;
    sleep(Duration::from_secs(1)).await;
    server.run::<()>("CONFIG RESETSTAT");
    sleep(IDLE).await;
    let stats: String = server.run("INFO commandstats");
    let calls = stats.lines().filter(|line| !line.contains("config") && !line.contains("client"));
    let calls = calls
        .filter_map(|line| line.split_once(":calls=")?.1.split(',').next()?.parse::<u64>().ok());
    let month = calls.sum::<u64>() * 31 * 86_400 / IDLE.as_secs();
    figure(format_args!("{month} commands a month"));
    assert!(month < 250_000, "{stats}");

    let _alone = alone().await;
    log_out(&app, &ada).await;
    assert_eq!(relay.connections(), 2);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_thousand_lost_logouts_are_made_again_within_two_seconds() {
    let _alone = alone().await;
    let mut server = Server::start();
    let (app, mut browsers) = (app(&server.url()).await, Vec::new());
    for index in 0..1000 {
        browsers.push(app.member(&index.to_string()).await);
    }
    server.run::<()>("SAVE");
    for browser in &browsers {
        log_out(&app, browser).await;
    }
    server.kill();
    server.restart();
    let (back, other) = (Instant::now(), self::app(&server.url()).await);
    let users = async || join_all(browsers.iter().map(|browser| other.user(browser))).await;
    eventually("all are logged out again", async || users().await.iter().all(Option::is_none))
        .await;
    figure(format_args!("all seen logged out after {} ms", back.elapsed().as_millis()));
    assert!(back.elapsed() < Duration::from_secs(2));
}
