//! What reaches Redis, and what happens when Redis holds something odd or is away.

use std::time::Duration;

use axum::http::StatusCode;
use cloakroom::{Session, Sessions, Store};

use crate::support::{App, Backend, Both, Browser, Kind, Logs, Server, eventually};

on_every_redis!(
    a_visitor_who_stores_nothing_makes_no_key,
    redis_never_sees_the_id,
    a_record_of_a_newer_format_is_an_error_and_is_left_alone,
    a_key_of_another_type_fails_only_its_own_request,
);

const CELL_HEADER: usize = 25;

fn only_key(backend: &Backend) -> String {
    let [key] = backend.keys("*").try_into().unwrap();
    key
}

fn stored(backend: &Backend, key: &str) -> Vec<u8> {
    backend.query(redis::cmd("GET").arg(key))
}

async fn app_on(server: &Server, namespace: &str) -> App {
    let store = Store::builder()
        .namespace(namespace)
        .timeout(Duration::from_secs(2))
        .connect(server.url())
        .await;
    App(Sessions::builder(store.unwrap()).build().unwrap())
}

#[tokio::test]
async fn a_request_sends_only_the_commands_that_it_needs() {
    let server = Server::start();
    let app = app_on(&server, "app").await;
    let browser = app.visitor().await;
    // The store's own upkeep, and this test's, name no key.
    let commands = || {
        let stats: String = server.run("INFO commandstats");
        server.run::<()>("CONFIG RESETSTAT");
        let names =
            stats.lines().filter_map(|line| line.strip_prefix("cmdstat_")?.split(',').next());
        let upkeep = ["time", "wait", "info", "config", "client"];
        names
            .filter(|name| !upkeep.iter().any(|other| name.starts_with(other)))
            .collect::<Vec<_>>()
            .join(" ")
    };
    commands();

    app.call(&browser, async |_| Ok(())).await.ok();
    app.name(&Browser::default()).await;
    app.name(&Browser::with("cookie", "__Host-session=junk")).await;
    assert_eq!(commands(), "");

    let read_twice = async |Both { native, tower }| {
        assert!(
            native.get::<String>("name").await?.is_some()
                && tower.get_value("name").await?.is_some()
        );
        Ok(())
    };
    app.both(&browser, read_twice).await.ok();
    assert_eq!(commands(), "get:calls=1");

    futures_util::future::join_all((0..16).map(|_| app.name(&browser))).await;
    assert_eq!(commands(), "mget:calls=1");
}

async fn a_visitor_who_stores_nothing_makes_no_key(backend: &Backend) {
    let [a, _] = backend.apps().await;
    let idle = async |Both { native, tower }| {
        native.insert("n", 1).await?;
        native.remove::<u8>("n").await?;
        native.take_flashes::<String>().await?;
        native.remember();
        native.cycle_id().await?;
        tower.cycle_id().await?;
        tower.remove_value("n").await?;
        Ok(tower.clear().await)
    };
    a.both(&Browser::default(), idle).await.leaves_cookie(StatusCode::OK);
    assert_eq!(backend.keys("*"), [""; 0]);
}

async fn redis_never_sees_the_id(backend: &Backend) {
    use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};

    let [a, _] = backend.apps().await;
    let browser =
        a.call(&a.visitor().await, async |session| Ok(session.login("ada").await?)).await.browser();
    let raw = URL_SAFE_NO_PAD.decode(browser.id()).unwrap();
    let keys = backend.keys("*");
    assert!(keys.len() >= 2 && keys.iter().all(|key| key.contains(":session:")));
    for key in keys {
        let value = stored(backend, &key);
        assert!(
            !key.contains(browser.id()) && !value.windows(16).any(|window| window == &raw[..16])
        );
        assert_ne!(backend.query::<i64>(redis::cmd("TTL").arg(&key)), -1);
    }
}

#[tokio::test]
async fn namespaces_keep_apps_apart() {
    let server = Server::start();
    let (shop, blog) = (app_on(&server, "shop").await, app_on(&server, "blog").await);
    let browser = shop.member("ada").await;
    assert_eq!((blog.user(&browser).await, blog.0.revoke_all("ada").await.unwrap()), (None, 0));
    assert!(shop.user(&browser).await.is_some());
}

#[tokio::test]
async fn a_corrupt_record_is_logged_and_counts_as_absent() {
    for keep in [0, 10, CELL_HEADER, CELL_HEADER + 30] {
        let (logs, backend) = (Logs::capture(), Backend::new(Kind::Standalone));
        let [a, b] = backend.apps().await;
        let browser = a.visitor().await;
        let key = only_key(&backend);
        backend.query::<()>(
            redis::cmd("SET").arg(&key).arg([&stored(&backend, &key)[..keep], b"\0junk"].concat()),
        );

        assert_eq!(b.name(&browser).await, None);
        assert!(logs.text().contains("is corrupt"), "{keep}");
        assert_ne!(
            b.call(&browser, async |session| Ok(session.insert("n", 1).await?)).await.browser(),
            browser
        );
    }
}

async fn a_record_of_a_newer_format_is_an_error_and_is_left_alone(backend: &Backend) {
    let [a, b] = backend.apps().await;
    let browser = a.visitor().await;
    let key = only_key(backend);
    let original = stored(backend, &key);
    for version_at in [0, CELL_HEADER] {
        backend.query::<()>(redis::cmd("SET").arg(&key).arg(&original));
        let in_flight = a.pause(&browser, async |both| Ok(both.native.insert("n", 1).await?)).await;
        let mut newer = original.clone();
        (newer[version_at], newer[5]) = (0x7f, !newer[5]);
        backend.query::<()>(redis::cmd("SET").arg(&key).arg(&newer));

        let unavailable = StatusCode::SERVICE_UNAVAILABLE;
        in_flight.resume().await.leaves_cookie(unavailable);
        b.call(&browser, async |session| Ok(session.insert("n", 1).await?))
            .await
            .leaves_cookie(unavailable);
        b.call(&browser, async |session| Ok(session.logout().await?))
            .await
            .leaves_cookie(unavailable);
        assert_eq!(stored(backend, &key), newer);
    }
}

async fn a_key_of_another_type_fails_only_its_own_request(backend: &Backend) {
    let [a, _] = backend.apps().await;
    let write = async |both: Both| Ok(both.native.insert("n", 1).await?);
    let spoiled = a.pause(&a.visitor().await, write).await;
    let key = only_key(backend);
    let neighbour = a.pause(&a.visitor().await, write).await;
    backend.query::<()>(redis::cmd("DEL").arg(&key));
    backend.query::<()>(redis::cmd("LPUSH").arg(&key).arg("junk"));

    let (spoiled, neighbour) = tokio::join!(spoiled.resume(), neighbour.resume());
    assert_eq!(
        (spoiled.status, neighbour.status),
        (StatusCode::SERVICE_UNAVAILABLE, StatusCode::OK)
    );
}

#[tokio::test]
async fn without_redis_a_session_is_a_503_and_never_anonymous() {
    let mut server = Server::with("appendonly yes\nappendfsync always");
    let app = app_on(&server, "app").await;
    let browser = app.member("ada").await;
    let is_back = async || {
        app.call(&browser, async |session| Ok(session.user().await?.unwrap())).await.body == "ada"
    };
    let unavailable = StatusCode::SERVICE_UNAVAILABLE;

    for fail in [Server::freeze, Server::kill] {
        let saving = app.pause(&browser, async |both| Ok(both.native.insert("n", 1).await?)).await;
        fail(&server);
        // These handlers take an error for an anonymous visitor.
        let native = async |session: Session| {
            Ok(session.user().await.unwrap_or_default().unwrap_or_default())
        };
        let tower = async |both: Both| Ok(drop(both.tower.get_value("name").await));
        let logout = async |session: Session| Ok(session.logout().await?);
        let replies = tokio::join!(
            saving.resume(),
            app.call(&browser, native),
            app.both(&browser, tower),
            app.call(&browser, logout)
        );
        for reply in <[_; 4]>::from(replies) {
            assert_eq!(reply.leaves_cookie(unavailable).header("retry-after"), ["1"]);
        }
        app.call(&browser, async |_| Ok(())).await.ok();

        if std::net::TcpStream::connect(("127.0.0.1", server.port)).is_ok() {
            server.thaw();
        } else {
            server.restart();
        }
        eventually("the app has recovered", is_back).await;
        assert_eq!(
            app.get::<u8>(&browser, "n").await,
            None,
            "a write ran after its request had failed"
        );
    }
}
