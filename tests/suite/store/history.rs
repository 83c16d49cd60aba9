//! Redis forgets what it had acknowledged, or another server takes its name.

use cloakroom::{
    Secret, Sessions,
    code::{Code, Codes, Recipient},
};
use futures_util::future::join_all;

use super::helpers::*;
use crate::support::{App, Browser, Relay, Server, eventually};

/// An instance with a session to log out, a user to revoke and a code to spend.
struct Scene {
    app: App,
    codes: Codes,
    browsers: [Browser; 3],
    code: Code,
}

async fn instance(url: &str) -> (App, Codes) {
    let store = patient().connect(url).await.unwrap();
    let codes = Codes::builder(store.clone(), "login", Secret::new([7; 32]).unwrap());
    (App(Sessions::builder(store).build().unwrap()), codes.build().unwrap())
}

impl Scene {
    async fn at(url: &str) -> Self {
        let (app, codes) = instance(url).await;
        let browsers = [app.member("ada").await, app.member("bob").await, app.member("cy").await];
        let code = codes.issue(&Recipient::parse("ada@example.com").unwrap()).await.unwrap();
        Self { app, codes, browsers, code }
    }

    async fn take_access_away(&self) {
        self.codes.verify(self.code.recipient(), self.code.as_str()).await.unwrap();
        log_out(&self.app, &self.browsers[0]).await;
        assert_eq!(self.app.0.revoke_all("bob").await.unwrap(), 1);
    }

    /// Looks through another instance, so that nothing prompts this one.
    async fn is_repaired_at(&self, server: &Server) {
        let (other, codes) = instance(&server.url()).await;
        let are_out = async || {
            let users = join_all(self.browsers.iter().map(|browser| other.user(browser))).await;
            users == [None, None, Some("cy".to_owned())]
        };
        eventually("the logout and the revocation are made again", are_out).await;
        // Its replay began together with theirs, but a guess cannot be repeated until it is over.
        tokio::time::sleep(std::time::Duration::from_millis(500)).await;
        assert!(codes.verify(self.code.recipient(), self.code.as_str()).await.is_err());
    }
}

async fn crash(config: &str) {
    let mut server = Server::with(config);
    let scene = Scene::at(&server.url()).await;
    server.run::<()>("SAVE");
    scene.take_access_away().await;
    server.kill();
    server.restart();
    eventually("it has loaded", async || server.says("PING", "PONG")).await;
    scene.is_repaired_at(&server).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_restart_from_a_snapshot_brings_nothing_back() {
    crash("").await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_restart_brings_nothing_back_where_info_is_denied() {
    crash("rename-command INFO \"\"").await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn an_instance_never_serves_a_session_that_it_ended_while_it_catches_up() {
    let mut server = Server::start();
    let name = Relay::to(&server).await;
    let app = app_at(&name.url()).await;
    let names: Vec<_> = (0..1200).map(|index| index.to_string()).collect();
    let browsers = join_all(names.iter().map(|name| app.member(name))).await;
    server.run::<()>("SAVE");
    // The oldest are replayed last.
    log_out(&app, &browsers[0]).await;
    join_all(browsers[1..].iter().map(|browser| log_out(&app, browser))).await;
    name.cut();
    server.kill();
    server.restart();
    eventually("it has loaded", async || server.says("PING", "PONG")).await;
    name.mend();
    let look = async |session: cloakroom::Session| Ok(assert_eq!(session.user().await?, None));
    eventually("it is served", async || app.call(&browsers[0], look).await.status == 200).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn what_a_cut_off_master_acknowledged_is_made_again_on_the_new_one() {
    let old = Server::start();
    let (name, replication) = (Relay::to(&old).await, Relay::to(&old).await);
    let new = replication.replica("");
    replicas_confirm(&old, 1).await;
    let scene = Scene::at(&name.url()).await;
    replicas_confirm(&old, 1).await;
    replication.cut();
    eventually("the master serves alone", async || scene.app.0.revoke_all("eve").await.is_ok())
        .await;
    let login = async |session: cloakroom::Session| Ok(session.login("eve").await?);
    let nobody = Browser::default();
    eventually("a login works", async || scene.app.call(&nobody, login).await.status == 200).await;
    scene.take_access_away().await;

    new.run::<()>("REPLICAOF NO ONE");
    name.point_at(&new);
    old.run::<()>(&format!("REPLICAOF 127.0.0.1 {}", new.port));
    scene.is_repaired_at(&new).await;
}

async fn fail_over_behind_one_name(config: &str) {
    let old = Server::with(config);
    let new = Server::with(&format!("{config}\nreplicaof 127.0.0.1 {}", old.port));
    replicas_confirm(&old, 1).await;
    let name = Relay::to(&old).await;
    let app = app_at(&name.url()).await;
    let (ada, bob) = (app.member("ada").await, app.member("bob").await);
    // The first request after a login writes, and a write would give the demotion away.
    assert!(app.user(&ada).await.is_some());
    replicas_confirm(&old, 1).await;

    // The old master becomes a replica that hears nothing, and answers reads from what it has.
    new.run::<()>("REPLICAOF NO ONE");
    let replication = Relay::distant(std::time::Duration::from_millis(70), &new).await;
    replication.cut();
    name.point_at(&new);
    old.run::<()>(&format!("REPLICAOF 127.0.0.1 {}", replication.port));
    log_out(&app_at(&new.url()).await, &ada).await;
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    assert_eq!(app.user(&ada).await, None);
    let clients = || old.run::<String>("CLIENT LIST").lines().count();
    eventually("every connection has left the old master", async || clients() == 1).await;

    replication.mend();
    replicas_confirm(&new, 1).await;
    name.take_waits();
    let waits = async || {
        log_out(&app, &app.member("cy").await).await;
        name.take_waits().contains(&(1, 2000))
    };
    eventually("the new master's replica is waited for", waits).await;
    assert_eq!(app.user(&bob).await.as_deref(), Some("bob"));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_demoted_master_behind_one_name_is_left() {
    fail_over_behind_one_name("").await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_demoted_master_is_left_where_info_is_denied() {
    fail_over_behind_one_name("rename-command INFO \"\"").await;
}
