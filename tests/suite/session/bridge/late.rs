//! A tower session that outlives its response.

use std::time::Duration;

use axum::http::StatusCode;
use cloakroom::tower_sessions::Session;
use tokio::{sync::oneshot, time::sleep};

use crate::support::{App, Backend, Browser, Kind, Logs};

async fn kept(app: &App, browser: &Browser, status: StatusCode) -> Session {
    let (sender, session) = oneshot::channel();
    let keep = async |both: crate::support::Both| {
        if status.is_server_error() {
            both.tower.insert("early", 1).await?;
        }
        sender.send(both.tower).unwrap();
        Ok(status)
    };
    app.both(browser, keep).await;
    session.await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn an_insert_that_is_never_saved_is_stored() {
    let [a, b] = Backend::new(Kind::Memory).apps().await;
    let browser = a.visitor().await;
    let tower = kept(&a, &browser, StatusCode::OK).await;
    tower.insert("n", 1).await.unwrap();
    sleep(Duration::from_secs(60)).await;
    assert_eq!(b.get(&browser, "n").await, Some(1));

    tower.insert("n", 2).await.unwrap();
    drop(tower);
    sleep(Duration::from_secs(2)).await;
    assert_eq!(b.get(&browser, "n").await, Some(2));
    assert_eq!(tokio::runtime::Handle::current().metrics().num_alive_tasks(), 0);
}

#[tokio::test(start_paused = true)]
async fn an_insert_that_cannot_be_stored_is_logged_once() {
    let ([app, _], logs) = (Backend::new(Kind::Memory).apps().await, Logs::capture());
    let tower = kept(&app, &Browser::default(), StatusCode::OK).await;
    tower.insert("n", 1).await.unwrap();
    sleep(Duration::from_secs(60)).await;
    assert_eq!(logs.text().matches("could not be stored").count(), 1);
}

#[tokio::test(start_paused = true)]
async fn what_a_failed_request_changed_stays_unsaved() {
    let [a, b] = Backend::new(Kind::Memory).apps().await;
    let browser = a.visitor().await;
    let _tower = kept(&a, &browser, StatusCode::INTERNAL_SERVER_ERROR).await;
    sleep(Duration::from_secs(60)).await;
    assert_eq!(b.get::<u8>(&browser, "early").await, None);
}
