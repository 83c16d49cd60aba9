//! A long outage, with requests that keep coming however few are answered.

use std::time::Instant;

use cloakroom::Session;
use tokio::{task::JoinSet, time::interval};

use super::*;
use crate::support::{Browser, Server, eventually};

const LENGTH: Duration = Duration::from_secs(if STRICT { 60 } else { 2 });
const MAX_PENDING: usize = if STRICT { 1000 } else { 20 };
/// Requests in each hundredth of a second.
const BURST: usize = if STRICT { 20 } else { 5 };

/// Starts a session, which is a write with no read before it. Gives the error and its time.
async fn doomed_write(app: App) -> (String, Duration) {
    let (start, mut error) = (Instant::now(), String::new());
    let write = async |session: Session| {
        session.insert("name", "ada").await?;
        Ok(session.save().await.inspect_err(|cause| error = cause.to_string())?)
    };
    assert_eq!(app.call(&Browser::default(), write).await.status, 503);
    (error, start.elapsed())
}

fn resident_kib() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find(|line| line.starts_with("VmRSS")).unwrap();
    line.split_whitespace().nth(1).unwrap().parse().unwrap()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn an_outage_piles_nothing_up_and_leaves_no_stale_write() {
    let _alone = alone().await;
    let server = Server::start();
    let store = Store::builder().max_pending(MAX_PENDING).connect(server.url()).await.unwrap();
    let app = app(store.clone());
    let ada = app.visitor().await;
    server.freeze();

    let (start, mut ticks, mut requests) = (Instant::now(), interval(SECOND / 100), JoinSet::new());
    let (mut sent, mut most_waiting, mut memory) = (0, 0, Vec::new());
    let (mut refused, mut slowest_refusal, mut slowest) = (0, Duration::ZERO, Duration::ZERO);
    while start.elapsed() < LENGTH || !requests.is_empty() {
        ticks.tick().await;
        while let Some(answer) = requests.try_join_next() {
            let (error, took): (String, Duration) = answer.unwrap();
            slowest = slowest.max(took);
            if error.contains("already waiting") {
                (refused, slowest_refusal) = (refused + 1, slowest_refusal.max(took));
            }
        }
        most_waiting = most_waiting.max(requests.len());
        if start.elapsed() < LENGTH {
            requests.extend((0..BURST).map(|_| doomed_write(app.clone())));
            sent += BURST;
        }
        if STRICT && start.elapsed().as_secs() > memory.len() as u64 {
            memory.push(resident_kib());
        }
        assert!(start.elapsed() < LENGTH + TIMEOUT + SLACK, "requests hang");
    }
    assert!(refused > 0);
    figure(format_args!(
        "{sent} requests, {refused} refused at once, {most_waiting} waiting at most"
    ));
    within(SLACK, "slowest refusal", slowest_refusal);
    within(TIMEOUT + SLACK, "slowest request", slowest);
    if STRICT {
        let (early, late) = (memory[9], memory[58]);
        figure(format_args!("resident memory: {early} KiB after 10 s, {late} KiB after 59 s"));
        assert!(late < early + 4096);
        assert!(most_waiting < MAX_PENDING * 3 / 2);
    }

    server.thaw();
    let thawed = Instant::now();
    eventually("the store is healthy", async || store.health().await.is_ok()).await;
    within(2 * SECOND, "serving after its return", thawed.elapsed());
    // Redis has then worked through all that was left in the abandoned connections.
    let clients = || server.run::<String>("CLIENT LIST").lines().count();
    eventually("abandoned connections are closed", async || clients() <= 3).await;
    assert_eq!(server.run::<u32>("DBSIZE"), 1);
    assert_eq!(app.name(&ada).await.as_deref(), Some("ada"));
}
