//! Connecting, and the errors that say why it failed.

use cloakroom::{ErrorKind, StoreBuilder};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpListener,
};

pub use super::helpers::patient;
use crate::support::{Backend, Logs, Sentinel, Server};

on_every_store!(a_connected_store_is_healthy);

async fn a_connected_store_is_healthy(backend: &Backend) {
    backend.store().await.health().await.unwrap();
}

/// Asserts that the error holds `words`, and that neither it nor the log holds the password,
/// which is `hunter2` in all these tests.
pub async fn refuses(builder: StoreBuilder, url: &str, kind: ErrorKind, words: &str) {
    let logs = Logs::capture();
    let error = builder.connect(url).await.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(words), "{url}: {error:?}");
    assert!(!format!("{error:?} {}", logs.text()).contains("hunter2"), "{error:?}");
}

async fn is_wrong(url: &str, words: &str) {
    refuses(patient(), url, ErrorKind::Config, words).await;
}

#[tokio::test]
async fn a_bad_url_is_explained_and_not_repeated() {
    for (url, words) in [
        ("", "redis://user:password@host"),
        ("app:hunter2@127.0.0.1", "must start with redis://"),
        ("http://:hunter2@127.0.0.1", "must start with redis://"),
        ("redis://app:hunter2", "redis://user:password@host"),
        ("redis://:hunter2@127.0.0.1:99999", "port"),
        ("redis://:hunter2/x@127.0.0.1", "percent-encoded"),
        ("redis://127.0.0.1:1/hunter2@127.0.0.1", "percent-encoded"),
        ("redis://127.0.0.1:1#hunter2@127.0.0.1", "percent-encoded"),
        ("redis://127.0.0.1:1?hunter2@127.0.0.1", "percent-encoded"),
        ("redis://:hunter2@127.0.0.1:1?ssl=true", "only parameters"),
        ("redis://:hunter2@127.0.0.1:1/first", "database number"),
        ("redis-sentinel://:hunter2@127.0.0.1:1", "sentinelServiceName"),
        ("redis-cluster://:hunter2@127.0.0.1:1?node=::1:2", "node=[::1]:port"),
        ("unix://:hunter2@run/redis.sock", "full path"),
        #[cfg(not(feature = "tls"))]
        ("rediss://:hunter2@127.0.0.1:1", "`tls` feature"),
    ] {
        is_wrong(url, words).await;
    }
}

#[tokio::test]
async fn a_wrong_or_missing_password_is_named() {
    let server = Server::with("requirepass \"p@ss/w#rd\"");
    let url = |user: &str| format!("redis://{user}127.0.0.1:{}", server.port);
    for user in [":hunter2@", "app:hunter2@", "hunter2@", ""] {
        is_wrong(&url(user), "user name or password").await;
    }
    patient().connect(url(":p%40ss%2Fw%23rd@")).await.unwrap().health().await.unwrap();
}

#[tokio::test]
async fn a_server_that_echoes_the_password_is_not_quoted() {
    let server = Server::with("rename-command AUTH \"\"");
    let url = format!("redis://:hunter2@127.0.0.1:{}", server.port);
    refuses(patient(), &url, ErrorKind::Unavailable, "unknown command").await;
}

#[tokio::test]
async fn a_server_that_is_down_is_named() {
    let server = Server::start();
    server.kill();
    let url = format!("redis://:hunter2@127.0.0.1:{}", server.port);
    let words = format!("cannot connect to Redis at 127.0.0.1:{}", server.port);
    refuses(patient(), &url, ErrorKind::Unavailable, &words).await;
}

#[tokio::test]
async fn a_server_that_is_too_old_is_named() {
    is_wrong(&Server::with("rename-command HELLO \"\"").url(), "too old (before 6.0)").await;

    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("redis://:hunter2@{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((mut socket, _)) = listener.accept().await {
            tokio::spawn(async move {
                let mut call = [0; 256];
                while let Ok(length @ 1..) = socket.read(&mut call).await {
                    let is_hello = String::from_utf8_lossy(&call[..length]).contains("HELLO");
                    let reply = if is_hello { "*2\r\n+version\r\n+6.0.20\r\n" } else { "+OK\r\n" };
                    socket.write_all(reply.as_bytes()).await.unwrap();
                }
            });
        }
    });
    is_wrong(&url, "too old (6.0.20); cloakroom needs 6.2").await;
}

#[tokio::test]
async fn a_url_for_another_topology_is_corrected() {
    let (node, sentinel) = (Server::with("cluster-enabled yes"), Sentinel::start(600_000));
    let (master, watcher) = (sentinel.master.port, &sentinel.sentinels[0]);
    is_wrong(&format!("{}/3", node.url()), "is a Cluster node").await;
    is_wrong(&watcher.url(), "is a Sentinel; use a redis-sentinel:// URL").await;
    is_wrong(&format!("redis-cluster://127.0.0.1:{master}"), "is a standalone server").await;
    is_wrong(&sentinel.url().replace("=main", "=other"), "no master named \"other\"").await;
    refuses(patient(), &sentinel.replica.url(), ErrorKind::Unavailable, "is a replica").await;
}

#[tokio::test]
async fn a_user_who_may_not_wait_for_replicas_is_refused() {
    let server = Server::with("user app on >hunter2 ~* +@all -wait");
    let url = format!("redis://app:hunter2@127.0.0.1:{}", server.port);
    refuses(patient(), &url, ErrorKind::Config, "needs WAIT").await;
}

#[tokio::test]
async fn a_service_without_wait_is_used_with_a_warning() {
    for config in ["rename-command WAIT \"\"", "user default on nopass ~* +@all -wait"] {
        let (server, logs) = (Server::with(config), Logs::capture());
        let sessions = cloakroom::Sessions::builder(patient().connect(server.url()).await.unwrap());
        let app = crate::support::App(sessions.build().unwrap());
        app.member("ada").await;
        assert_eq!(app.0.revoke_all("ada").await.unwrap(), 1);
        assert!(logs.text().contains("without WAIT"));
    }
}
