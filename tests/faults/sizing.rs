//! The bytes and commands of a session, as docs/operations.md gives them.

use std::time::Duration;

use cloakroom::{Session, Sessions, Store};
use futures_util::future::join_all;
use rand::distr::{Alphanumeric, SampleString};
use tokio::time::sleep;

use crate::{
    faults::{alone, figure},
    support::{App, Browser, Handled, Server},
};

const SESSIONS: u64 = 20_000;

fn used_memory(server: &Server) -> u64 {
    let info: String = server.run("INFO memory");
    info.lines().find_map(|line| line.strip_prefix("used_memory:")).unwrap().parse().unwrap()
}

async fn start() -> (Server, App) {
    let server = Server::start();
    let sessions = Sessions::builder(Store::connect(server.url()).await.unwrap());
    (server, App(sessions.idle_timeout(Duration::from_secs(120)).build().unwrap()))
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_session_takes_little_more_memory_than_its_data() {
    let _alone = alone().await;
    for (length, who) in
        [(32, "anonymous"), (32, "signed in"), (300, "signed in"), (4000, "signed in")]
    {
        let (server, app) = start().await;
        app.visitor().await;
        let before = used_memory(&server);
        let fill = async |session: Session| -> Handled {
            let text = Alphanumeric.sample_string(&mut rand::rng(), length);
            session.insert("data", text).await?;
            if who == "signed in" {
                session.login(rand::random_range(10_u64.pow(11)..10_u64.pow(12))).await?;
            }
            Ok(())
        };
        for _ in 0..SESSIONS / 20 {
            join_all((0..20).map(async |_| app.call(&Browser::default(), fill).await.ok())).await;
        }
        let each = (used_memory(&server) - before) / SESSIONS;
        figure(format_args!("{who}, {length} bytes of data: {each} bytes"));
        assert!(each < length as u64 * 5 / 4 + 600);
    }
}

/// On one thread, the reads that a request sends together always share a command.
#[tokio::test]
async fn each_step_of_a_session_takes_few_commands() {
    let _alone = alone().await;
    let (server, app) = start().await;
    server.run::<()>("CONFIG RESETSTAT");
    let ada = app.member("ada").await;
    let report = async |step: &str, at_most: u64| {
        // For what is done off the request's path.
        sleep(Duration::from_millis(100)).await;
        let stats: String = server.run("INFO commandstats");
        let calls = |command: &str| {
            let calls = stats.split_once(&format!("cmdstat_{command}:calls="));
            calls.map_or(0, |(_, rest)| rest.split(',').next().unwrap().parse::<u64>().unwrap())
        };
        let (reads, writes) = (calls("get") + calls("mget"), calls("eval") + calls("evalsha"));
        figure(format_args!("{step}: {reads} reads, {writes} scripts"));
        assert!(reads + writes <= at_most);
        server.run::<()>("CONFIG RESETSTAT");
    };
    report("login with no session before", 5).await;
    app.name(&ada).await;
    report("the first request with the new id", 5).await;
    app.call(&ada, async |_| Ok(())).await.ok();
    report("no use", 0).await;
    app.name(&ada).await;
    report("read", 1).await;
    app.call(&ada, async |session| Ok(session.insert("a", 1).await?)).await.ok();
    report("write", 2).await;
    sleep(Duration::from_millis(2200)).await;
    app.name(&ada).await;
    report("read that slides", 3).await;
    app.call(&ada, async |session| Ok(session.logout().await?)).await.ok();
    report("logout", 5).await;
    let visitor = app.visitor().await;
    report("new anonymous session", 1).await;
    app.call(&visitor, async |session| Ok(session.login("bob").await?)).await.ok();
    report("login from an anonymous session", 6).await;
}
