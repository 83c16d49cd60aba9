//! A session that is kept after its response, as by a WebSocket.

use std::time::Duration;

use cloakroom::{EndReason, ErrorKind, Session, Sessions, Store};
use tokio::time::{sleep, timeout};

use crate::support::{App, Backend, Browser, Kind, Server, eventually};

on_every_store!(ended_gives_the_reason, a_kept_session_saves_until_it_ends);

async fn keep(app: &App, browser: &Browser) -> Session {
    app.look(browser, async |session| session.user().await.map(|_| session)).await
}

async fn ended_gives_the_reason(backend: &Backend) {
    let [a, b] = backend.apps_with(|builder| builder.max_per_user(1)).await;
    let browser = a.member("ada").await;
    let kept = keep(&a, &browser).await;
    let rotated = b.call(&browser, async |session| Ok(session.cycle_id().await?)).await.browser();
    b.look(&rotated, async |session| session.logout().await).await;
    assert_eq!(kept.ended().await, EndReason::LoggedOut);

    let kept = keep(&a, &a.member("bob").await).await;
    b.0.revoke_all("bob").await.unwrap();
    assert_eq!(kept.ended().await, EndReason::Revoked);

    let kept = keep(&a, &a.member("eve").await).await;
    b.member("eve").await;
    assert_eq!(kept.ended().await, EndReason::SignedInElsewhere);
}

async fn a_kept_session_saves_until_it_ends(backend: &Backend) {
    let [a, b] = backend.apps().await;
    let browser = a.member("ada").await;
    let kept = keep(&a, &browser).await;
    kept.insert("name", "saved").await.unwrap();
    assert_eq!(b.name(&browser).await.unwrap(), "saved");

    b.0.revoke_all("ada").await.unwrap();
    assert_eq!(kept.insert("name", "late").await.unwrap_err().kind(), ErrorKind::SessionEnded);
    assert_eq!(b.name(&browser).await, None);
}

#[tokio::test(start_paused = true)]
async fn messages_keep_a_session_alive_and_watching_does_not() {
    let idle = Duration::from_secs(60);
    let [a, _] = Backend::new(Kind::Memory).apps_with(|builder| builder.idle_timeout(idle)).await;
    let kept = keep(&a, &a.member("ada").await).await;
    for _ in 0..6 {
        sleep(idle / 2).await;
        kept.keep_alive().await.unwrap();
    }
    let second = Duration::from_secs(1);
    assert!(timeout(idle - second, kept.ended()).await.is_err());
    assert_eq!(timeout(2 * second, kept.ended()).await, Ok(EndReason::Expired));
    assert_eq!(kept.keep_alive().await.unwrap_err().kind(), ErrorKind::SessionEnded);
}

#[tokio::test(start_paused = true)]
async fn a_rotation_is_not_an_end() {
    let [a, b] = Backend::new(Kind::Memory).apps().await;
    for browser in [a.member("ada").await, a.visitor().await] {
        let kept = keep(&a, &browser).await;
        b.call(&browser, async |session| Ok(session.cycle_id().await?)).await.browser();
        assert!(timeout(Duration::from_secs(60), kept.ended()).await.is_err());
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_short_outage_is_not_an_end() {
    let server = Server::start();
    let store = Store::connect(server.url()).await.unwrap();
    let app = App(Sessions::builder(store).build().unwrap());
    let kept = keep(&app, &app.member("ada").await).await;
    server.freeze();
    let mut ended = std::pin::pin!(kept.ended());
    assert!(timeout(Duration::from_secs(3), &mut ended).await.is_err());
    server.thaw();
    eventually("it is revoked", async || app.0.revoke_all("ada").await.is_ok()).await;
    assert_eq!(ended.await, EndReason::Revoked);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_pinned_ended_blocks_no_other_call_and_sees_the_logout() {
    let [a, b] = Backend::new(Kind::Standalone).apps().await;
    let browser = a.member("ada").await;
    let unread = a.look(&browser, async |session| Ok(session)).await;
    let mut ended = std::pin::pin!(unread.ended());
    // It is left waiting for its first read, as when another branch of a `select!` wins.
    assert!(futures_util::FutureExt::now_or_never(&mut ended).is_none());
    let patience = Duration::from_secs(60);
    timeout(patience, unread.keep_alive()).await.unwrap().unwrap();
    timeout(patience, unread.update("n", |_| 1)).await.unwrap().unwrap();
    b.look(&browser, async |session| session.logout().await).await;
    assert_eq!(timeout(patience, ended).await, Ok(EndReason::LoggedOut));
}

#[tokio::test]
async fn a_write_after_the_response_is_stored_or_refused() {
    let [a, b] = Backend::new(Kind::Memory).apps().await;
    let stranger = keep(&a, &Browser::default()).await;
    assert_eq!(stranger.update("n", |_| 1).await.unwrap_err().kind(), ErrorKind::Config);
    assert!(stranger.insert("n", 1).await.is_err() && stranger.flash("hello").await.is_err());
    assert_eq!(stranger.get::<u8>("n").await.unwrap(), None);

    let browser = a.member("ada").await;
    let kept = keep(&a, &browser).await;
    kept.set_label("phone");
    assert_eq!(b.0.list("ada").await.unwrap()[0].label.as_deref(), Some("phone"));
    kept.remove::<String>("name").await.unwrap();
    assert_eq!(b.name(&browser).await, None);
    kept.insert("n", 1).await.unwrap();
    kept.clear().await;
    assert_eq!(b.get::<u8>(&browser, "n").await, None);
}
