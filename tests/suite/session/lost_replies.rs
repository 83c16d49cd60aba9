//! Logins whose replies are lost, doubled or slow, on real stores.
//!
//! The simulation among the unit tests tries every fault at every step on the memory store.

use std::time::Duration;

use axum::http::StatusCode;
use cloakroom::{ErrorKind, Session, Sessions, SignedIn, Store, WhenFull};
use futures_util::future::join_all;
use tokio::time::{advance, sleep};

use crate::support::{App, Backend, Browser, Harm, Kind, Proxy, Reply, Server, eventually};

on_every_store!(
    a_repeated_login_gives_one_device_whichever_reply_is_kept,
    the_id_from_before_a_login_opens_only_the_visitors_session,
    another_user_gains_nothing_from_a_planted_id,
    a_repeated_cycle_id_login_starts_a_session,
    a_login_that_never_came_back_gives_way_first,
    a_connection_loses_no_update_while_another_instance_rotates,
);

async fn log_in(app: &App, browser: &Browser, user: &str) -> Reply {
    let sign_in = async |session: Session| {
        session.login(user).await?;
        Ok(session.insert("secret", user).await?)
    };
    app.call(browser, sign_in).await
}

async fn secret(app: &App, browser: &Browser) -> Option<String> {
    app.get(browser, "secret").await
}

async fn a_repeated_login_gives_one_device_whichever_reply_is_kept(backend: &Backend) {
    let apps = backend
        .apps_with(|builder| builder.max_per_user(1).when_full(WhenFull::RefuseNewest))
        .await;
    let visitor = apps[0].visitor().await;
    let lost = log_in(&apps[0], &visitor, "ada").await.browser();
    apps[1].call(&visitor, async |session| Ok(session.insert("later", true).await?)).await.ok();
    let clicks = join_all(apps.iter().map(|app| log_in(app, &visitor, "ada"))).await;

    for kept in clicks.into_iter().map(Reply::browser).chain([lost]) {
        assert_eq!(apps[1].user(&kept).await.as_deref(), Some("ada"));
        assert_eq!(
            (apps[0].name(&kept).await.as_deref(), apps[0].get(&kept, "later").await),
            (Some("ada"), Some(true))
        );
    }
    assert_eq!(apps[0].0.list("ada").await.unwrap().len(), 1);
}

async fn the_id_from_before_a_login_opens_only_the_visitors_session(backend: &Backend) {
    let [a, b] = backend.apps().await;
    let planted = a.visitor().await;
    let victim = log_in(&a, &planted, "ada").await.browser();

    assert_eq!((b.user(&planted).await, secret(&b, &planted).await), (None, None));
    assert_eq!(b.name(&planted).await.as_deref(), Some("ada"));
    b.call(&planted, async |session| Ok(session.insert("name", "planted").await?))
        .await
        .leaves_cookie(StatusCode::OK);
    let cycled = b.call(&planted, async |session| Ok(session.cycle_id().await?)).await.browser();
    assert_eq!((b.user(&cycled).await, secret(&b, &cycled).await), (None, None));
    b.call(&planted, async |session| Ok(session.logout().await?)).await.ok();

    assert_eq!(
        (a.user(&victim).await.as_deref(), a.name(&victim).await.as_deref()),
        (Some("ada"), Some("ada"))
    );
    assert_eq!(b.name(&planted).await, None);
}

async fn another_user_gains_nothing_from_a_planted_id(backend: &Backend) {
    let [a, b] = backend.apps().await;
    let planted = a.visitor().await;
    let (first, second) =
        (log_in(&a, &planted, "ada").await.browser(), log_in(&b, &planted, "eve").await.browser());
    for (browser, user) in [(first, "ada"), (second, "eve")] {
        assert_eq!(
            (a.user(&browser).await.as_deref(), secret(&a, &browser).await.as_deref()),
            (Some(user), Some(user))
        );
        assert_eq!(a.name(&browser).await.as_deref(), Some("ada"));
    }
    assert_eq!(b.name(&planted).await, None);
}

#[tokio::test(start_paused = true)]
async fn after_a_minute_only_one_id_of_a_login_goes_on() {
    let [a, b] = Backend::new(Kind::Memory).apps().await;
    let visitor = a.visitor().await;
    let (lost, kept) =
        (log_in(&a, &visitor, "ada").await.browser(), log_in(&b, &visitor, "ada").await.browser());
    advance(Duration::from_secs(59)).await;
    assert!(b.name(&visitor).await.is_some());
    advance(Duration::from_secs(2)).await;
    assert_eq!((b.name(&visitor).await, b.user(&kept).await.as_deref()), (None, Some("ada")));
    assert_eq!(a.user(&lost).await, None);
}

async fn a_repeated_cycle_id_login_starts_a_session(backend: &Backend) {
    let [a, b] = backend.apps().await;
    let visitor = a.visitor().await;
    for app in [&a, &b] {
        let sign_in = async |both: crate::support::Both| {
            both.tower.insert("secret", "ada").await?;
            Ok(both.tower.cycle_id().await?)
        };
        let member = app.both(&visitor, sign_in).await.browser();
        assert_eq!(
            (secret(&a, &member).await.as_deref(), secret(&a, &visitor).await),
            (Some("ada"), None)
        );
    }
}

async fn a_login_that_never_came_back_gives_way_first(backend: &Backend) {
    for (when_full, user) in [(WhenFull::EvictOldest, "ada"), (WhenFull::RefuseNewest, "bob")] {
        let [a, b] =
            backend.apps_with(|builder| builder.max_per_user(2).when_full(when_full)).await;
        let real = a.member(user).await;
        assert!(a.user(&real).await.is_some());
        let (lost, kept) = (a.member(user).await, b.member(user).await);
        assert!(b.user(&kept).await.is_some() && b.user(&real).await.is_some());
        assert_eq!(a.user(&lost).await, None);
    }
}

async fn a_connection_loses_no_update_while_another_instance_rotates(backend: &Backend) {
    let [a, b] = backend.apps().await;
    let mut browser = a.member("ada").await;
    let connection = a.0.open(browser.id()).await.unwrap().unwrap();
    let updates = tokio::spawn(async move {
        for _ in 0..100 {
            connection.update("n", |n: Option<u32>| n.unwrap_or(0) + 1).await.unwrap();
        }
    });
    while !updates.is_finished() {
        browser = b.call(&browser, async |session| Ok(session.cycle_id().await?)).await.browser();
        tokio::task::yield_now().await;
    }
    updates.await.unwrap();
    assert_eq!(b.get(&browser, "n").await, Some(100));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_stall_leaves_the_session_working_under_one_id_or_the_other() {
    let server = Server::start();
    let proxy = Proxy::to(&server).await;
    let app = App(Sessions::builder(Store::connect(proxy.url()).await.unwrap()).build().unwrap());
    let direct =
        Store::builder().timeout(Duration::from_secs(30)).connect(server.url()).await.unwrap();
    let direct = App(Sessions::builder(direct).build().unwrap());
    let stall = Duration::from_millis(1200);
    for harm in [Harm::LateReply(stall), Harm::LateCall(stall)] {
        let mut browser = direct.visitor().await;
        let rotate = async |session: Session| {
            session.cycle_id().await?;
            Ok(proxy.harm_next(harm))
        };
        let reply = app.call(&browser, rotate).await;
        assert_eq!(reply.status, StatusCode::SERVICE_UNAVAILABLE);
        if let Some(cookie) = reply.cookie() {
            browser = Browser::with("cookie", cookie.stripped().to_string());
        }
        // The first visit settles on one id, and the second comes after any late write or undo.
        for _ in 0..2 {
            let reply = direct
                .call(&browser, async |session| Ok(session.get::<String>("name").await?.unwrap()))
                .await;
            browser = browser.after(reply.ok());
            sleep(stall / 2).await;
        }
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn logins_that_fail_for_a_lost_replica_evict_no_one() {
    let master = Server::start();
    let replica = Server::with(&format!("replicaof 127.0.0.1 {}", master.port));
    eventually("the replica is online", async || master.says("INFO replication", "state=online"))
        .await;
    let limited = |store| App(Sessions::builder(store).max_per_user(1).build().unwrap());
    let app = limited(Store::connect(master.url()).await.unwrap());
    let patient = limited(
        Store::builder().timeout(Duration::from_secs(30)).connect(master.url()).await.unwrap(),
    );
    let (real, visitor) = (patient.member("ada").await, patient.visitor().await);
    assert!(patient.user(&real).await.is_some());

    replica.freeze();
    log_in(&app, &visitor, "ada").await.leaves_cookie(StatusCode::SERVICE_UNAVAILABLE);
    replica.thaw();
    eventually("the login is taken back", async || patient.0.list("ada").await.unwrap().len() == 1)
        .await;
    assert!(patient.user(&real).await.is_some());
    assert_eq!(
        (patient.name(&visitor).await.as_deref(), patient.user(&visitor).await),
        (Some("ada"), None)
    );
}

#[tokio::test(start_paused = true)]
async fn reauthentication_refreshes_only_the_new_id_and_not_the_absolute_limit() {
    let hour = Duration::from_secs(3600);
    let [a, b] = Backend::new(Kind::Memory)
        .apps_with(|builder| builder.idle_timeout(hour).absolute_timeout(hour))
        .await;
    let since = async |browser: &Browser| {
        b.look(browser, async |session| session.signed_in().await)
            .await
            .as_ref()
            .map(SignedIn::since)
    };
    let old = a.member("ada").await;
    let signed_in = since(&old).await.unwrap();
    advance(hour / 2).await;
    let again = async |app: &App| {
        app.call(&old, async |session| Ok(session.reauthenticated().await?)).await.browser()
    };
    let (lost, kept) = (again(&a).await, again(&b).await);

    assert_eq!(since(&old).await, Some(signed_in));
    assert!(since(&kept).await.unwrap() > signed_in + hour / 3 && since(&lost).await.is_some());
    assert_eq!(since(&old).await, None);
    advance(hour / 2 + Duration::from_secs(1)).await;
    assert_eq!(since(&kept).await, None);
    assert_eq!(
        a.0.test_session().reauthenticated().await.unwrap_err().kind(),
        ErrorKind::SignedOut
    );
}
