//! Deadlines of one attribute or one session, and requests that outlast them.

use std::time::Duration;

use axum::http::StatusCode;
use cloakroom::Session;
use tokio::time::{advance, sleep};

use crate::support::{App, Backend, Browser, Kind};

const MINUTE: Duration = Duration::from_secs(60);

async fn apps() -> [App; 2] {
    Backend::new(Kind::Memory).apps().await
}

#[tokio::test(start_paused = true)]
async fn an_attribute_expires_by_itself_and_leaves_the_session() {
    let [a, b] = apps().await;
    let browser = a.visitor().await;
    let pending = async |session: Session| {
        for key in ["pending", "updated", "kept"] {
            session.insert_for(key, 1, 5 * MINUTE).await?;
        }
        Ok(session.login("ada").await?)
    };
    let browser = a.call(&browser, pending).await.browser();
    advance(4 * MINUTE).await;
    let slow = async |session: Session| {
        assert_eq!(session.update("updated", |n: Option<u8>| n.unwrap() + 1).await?, 2);
        session.insert("kept", 1).await?;
        assert_eq!(session.get("pending").await?, Some(1));
        sleep(2 * MINUTE).await;
        Ok(assert_eq!(session.get::<u8>("pending").await?, None))
    };
    b.call(&browser, slow).await.ok();

    assert_eq!(
        (b.get::<u8>(&browser, "updated").await, b.get(&browser, "kept").await),
        (None, Some(1))
    );
    b.both(&browser, async |both| Ok(assert_eq!(both.tower.get_value("pending").await?, None)))
        .await
        .ok();
    advance(29 * MINUTE).await;
    assert!(a.user(&browser).await.is_some());
}

#[tokio::test(start_paused = true)]
async fn one_session_has_timeouts_of_its_own_and_no_lasting_cookie() {
    let [a, b] = apps().await;
    let admin = async || {
        let sign_in = async |session: Session| {
            session.set_timeouts(5 * MINUTE, 12 * MINUTE);
            Ok(session.login("root").await?)
        };
        let reply = a.call(&Browser::default(), sign_in).await;
        assert_eq!(reply.cookie().unwrap().max_age(), None);
        reply.browser()
    };
    let (busy, idle) = (admin().await, admin().await);
    for _ in 0..2 {
        advance(4 * MINUTE).await;
        assert!(b.user(&busy).await.is_some());
    }
    assert_eq!(b.user(&idle).await, None);
    advance(4 * MINUTE + Duration::from_secs(1)).await;
    assert_eq!(b.user(&busy).await, None);
}

#[tokio::test(start_paused = true)]
async fn expires_at_is_when_the_session_really_ends() {
    let [a, b] = apps().await;
    assert_eq!(a.look(&Browser::default(), async |session| session.expires_at().await).await, None);
    let browser = a.member("ada").await;
    let started = a.0.list("ada").await.unwrap()[0].created;
    let poll = async |session: Session| {
        session.skip_sliding();
        session.expires_at().await
    };
    advance(10 * MINUTE).await;
    assert_eq!(b.look(&browser, poll).await, Some(started + 30 * MINUTE));
    let slid = b.look(&browser, async |session| session.expires_at().await).await;
    assert_eq!((slid, a.look(&browser, poll).await), (Some(started + 40 * MINUTE), slid));
    advance(30 * MINUTE - Duration::from_millis(1)).await;
    assert_eq!(b.look(&browser, poll).await, slid);
    advance(Duration::from_millis(2)).await;
    assert_eq!(b.look(&browser, poll).await, None);
}

#[tokio::test(start_paused = true)]
async fn a_request_that_runs_longer_than_the_idle_timeout_keeps_its_session() {
    let [a, b] = apps().await;
    for calls_keep_alive in [false, true] {
        let browser = a.member("ada").await;
        let import = async |session: Session| {
            if calls_keep_alive {
                session.keep_alive().await?
            } else {
                drop(session.user().await?)
            }
            sleep(100 * MINUTE).await;
            Ok(session.insert("imported", true).await?)
        };
        a.call(&browser, import).await.leaves_cookie(StatusCode::OK);
        assert_eq!(b.get(&browser, "imported").await, Some(true));
    }
}

#[tokio::test(start_paused = true)]
async fn a_polling_route_does_not_move_last_seen() {
    let [a, b] = apps().await;
    let browser = a.member("ada").await;
    b.user(&browser).await;
    let before = a.0.list("ada").await.unwrap();
    for writes in [false, true] {
        advance(5 * MINUTE).await;
        let poll = async |session: Session| {
            session.skip_sliding();
            if writes {
                session.insert("polled", true).await
            } else {
                session.user().await.map(drop)
            }
        };
        b.look(&browser, poll).await;
    }
    assert_eq!(a.0.list("ada").await.unwrap(), before);
}
