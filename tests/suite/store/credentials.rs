//! Passwords that change while the store runs.

use std::{io, sync::Arc, time::Duration};

use cloakroom::{Credentials, ErrorKind, Store, StoreBuilder};
use parking_lot::Mutex;

use super::{helpers::*, start_up::refuses};
use crate::support::{Sentinel, Server, eventually};

const USER: &str = "user app on >hunter2 ~* +@all";

fn with_token(token: &Arc<Mutex<Option<&'static str>>>, lifetime: Duration) -> StoreBuilder {
    let token = token.clone();
    patient().credentials(move || {
        let token = token.lock().ok_or(io::Error::other("the token service is down"));
        async move { token.map(|token| Credentials::new("app", token).expires_in(lifetime)) }
    })
}

async fn is_healthy_again(store: &Store) {
    eventually("the store is healthy", async || store.health().await.is_ok()).await;
}

#[tokio::test]
async fn a_new_connection_gets_a_new_token_when_the_old_is_refused() {
    let (server, token) = (Server::with(USER), Arc::new(Mutex::new(Some("hunter2"))));
    let store = with_token(&token, HOUR).connect(server.url()).await.unwrap();
    let started = std::time::Instant::now();
    *token.lock() = Some("hunter3");
    server.run_all::<()>([
        "ACL SETUSER app resetpass >hunter3".into(),
        "CLIENT KILL USER app".into(),
    ]);
    is_healthy_again(&store).await;
    assert!(started.elapsed() < Duration::from_secs(50), "it was only the usual refresh");

    *token.lock() = None;
    server.run::<()>("CLIENT KILL USER app");
    is_healthy_again(&store).await;
}

#[tokio::test]
async fn open_connections_sign_in_again_before_their_token_expires() {
    let (server, token) = (Server::with(USER), Arc::new(Mutex::new(Some("hunter2"))));
    let store = with_token(&token, Duration::from_secs(1)).connect(server.url()).await.unwrap();
    let ids = || {
        let clients: String = server.run("CLIENT LIST");
        let ours = clients.lines().filter(|line| line.contains("user=app"));
        ours.map(|line| line.split(' ').next().unwrap().to_owned()).collect::<Vec<_>>()
    };
    let before = ids();
    server.run_all::<()>(["ACL SETUSER app >hunter3".into(), "CONFIG RESETSTAT".into()]);
    *token.lock() = Some("hunter3");
    eventually("each has signed in", async || stat(&server, "cmdstat_auth:calls=") == 2).await;
    store.health().await.unwrap();
    assert_eq!(ids(), before);
}

#[tokio::test]
async fn a_callback_that_fails_at_start_up_is_the_errors_cause() {
    let (server, builder) = (Server::with(USER), with_token(&Arc::default(), HOUR));
    let error = builder.clone().connect(server.url()).await.unwrap_err();
    let causes =
        std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    assert_eq!(causes.last().unwrap().to_string(), "the token service is down");
    refuses(builder, &server.url(), ErrorKind::Unavailable, "credentials callback").await;
}

#[tokio::test]
async fn a_password_that_is_refused_after_start_up_gives_503() {
    let server = Server::with(USER);
    let app = app_at(&server.url().replace("://", "://app:hunter2@")).await;
    let ada = app.member("ada").await;
    server
        .run_all::<()>(["ACL SETUSER app resetpass >other".into(), "CLIENT KILL USER app".into()]);
    assert_eq!(app.call(&ada, async |session| Ok(drop(session.user().await?))).await.status, 503);
    let error = app.0.list("ada").await.unwrap_err();
    assert!(error.kind() == ErrorKind::Unavailable && error.to_string().contains("password"));
}

#[tokio::test]
async fn a_sentinels_password_may_hold_a_plus() {
    let sentinel = Sentinel::with(600_000, "", "requirepass a+b");
    let url = format!("{}&sentinelPassword=a+b", sentinel.url());
    patient().connect(url).await.unwrap().health().await.unwrap();
}
