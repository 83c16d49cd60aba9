//! Calls that each work alone, made together in one request or on one connection.

use std::time::Duration;

use axum::http::StatusCode;
use cloakroom::{CookieSettings, Session, Sessions, Store, Transport};
use tokio::time::{sleep, timeout};

use crate::support::{App, Backend, Browser, Kind, Server};

#[tokio::test]
async fn cycle_id_shuts_the_old_id_out_beside_a_reauthentication() {
    let [a, b] = Backend::new(Kind::Memory).apps().await;
    for cycles_first in [true, false] {
        let both = async |session: Session| {
            if cycles_first {
                session.cycle_id().await?;
                return Ok(session.reauthenticated().await?);
            }
            session.reauthenticated().await?;
            Ok(session.cycle_id().await?)
        };
        let old = a.member("ada").await;
        let new = a.call(&old, both).await.browser();
        assert_eq!((b.user(&old).await, b.user(&new).await), (None, Some("ada".into())));
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_that_is_dropped_after_a_new_id_and_an_update_signs_no_one_out() {
    let [a, b] = Backend::new(Kind::Memory).apps().await;
    for is_login in [true, false] {
        let stall = async |session: Session| {
            if is_login {
                session.login("ada").await?
            } else {
                session.cycle_id().await?
            }
            session.flash("welcome").await?;
            Ok(std::future::pending::<()>().await)
        };
        let browser = a.member("ada").await;
        timeout(Duration::from_secs(1), a.call(&browser, stall)).await.unwrap_err();
        sleep(Duration::from_secs(1)).await;
        assert_eq!(b.user(&browser).await.as_deref(), Some("ada"));
    }
}

#[tokio::test]
async fn no_task_is_told_that_a_change_was_stored_when_anothers_failure_dropped_it() {
    let server = Server::start();
    let store = Store::builder().timeout(Duration::from_secs(30)).connect(server.url()).await;
    let app = App(Sessions::builder(store.unwrap()).build().unwrap());
    let session = app.0.open(app.visitor().await.id()).await.unwrap().unwrap();
    server.run::<()>("CONFIG SET maxmemory 1");
    let (first, second) = tokio::join!(session.insert("a", 1), session.insert("b", 1));
    assert!(first.is_err() && second.is_err());
}

#[tokio::test]
async fn two_apps_with_cookie_and_header_refuse_each_others_ids() {
    let store = Store::memory();
    let [shop, admin] = ["shop", "admin"].map(|name| {
        let builder = Sessions::builder(store.clone()).transport(Transport::CookieAndHeader);
        App(builder.cookie(CookieSettings::new().name(name)).build().unwrap())
    });
    let login = async |session: Session| Ok(session.login("ada").await?);
    let reply = shop.call(&Browser::with("x-auth-token", ""), login).await;
    assert_eq!(reply.status, StatusCode::OK);
    let client = Browser::with("x-auth-token", reply.header("x-auth-token")[0]);
    assert_eq!((shop.user(&client).await, admin.user(&client).await), (Some("ada".into()), None));
}
