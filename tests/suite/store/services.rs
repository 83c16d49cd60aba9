//! The rules of managed services and proxies.

use cloakroom::{ErrorKind, Sessions};
use futures_util::future::join_all;

use super::{helpers::*, start_up::refuses};
use crate::support::{App, Cluster, Harm, Logs, Proxy, Server, Service, Sharding};

/// On one thread, so that the requests would share their commands.
async fn many_sign_in_and_out(app: &App) {
    let names: Vec<_> = (0..24).map(|index| format!("user{index}")).collect();
    let browsers = join_all(names.iter().map(|name| app.member(name))).await;
    let users = async || join_all(browsers.iter().map(|browser| app.user(browser))).await;
    assert_eq!(users().await.into_iter().flatten().collect::<Vec<_>>(), names);
    join_all(browsers.iter().map(|browser| log_out(app, browser))).await;
    assert_eq!(users().await.into_iter().flatten().count(), 0);
}

#[tokio::test]
async fn shards_behind_one_endpoint_need_no_setting() {
    for sharding in [Sharding::RefusesAcrossSlots, Sharding::ByFirstKey] {
        let service = Service::start(sharding);
        many_sign_in_and_out(&app_at(&service.url()).await).await;
        assert!(service.shards.iter().all(|shard| stat(shard, "cmdstat_set:calls=") > 10));
    }
}

#[tokio::test]
async fn a_service_that_gets_shards_later_is_followed() {
    let service = Service::start(Sharding::None);
    let app = app_at(&service.url()).await;
    service.reshard(Sharding::RefusesAcrossSlots);
    many_sign_in_and_out(&app).await;
}

#[tokio::test]
async fn a_proxy_that_ignores_hash_tags_is_refused() {
    let service = Service::start(Sharding::ByFirstKeyWithoutTags);
    refuses(patient(), &service.url(), ErrorKind::Config, "does not hold its keys").await;
}

#[tokio::test]
async fn a_cluster_behind_a_plain_url_is_recognised() {
    let cluster = Cluster::start(600_000);
    many_sign_in_and_out(&app_at(&cluster.masters[0].url().replace("redis", "valkey")).await).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_late_write_is_dropped_where_scripts_may_not_ask_the_time() {
    let service = Service::start(Sharding::None);
    let (proxy, shard) = (Proxy::to_port(service.port).await, &service.shards[0]);
    let timeout = std::time::Duration::from_secs(2);
    let store = patient().timeout(timeout).connect(proxy.url()).await.unwrap();
    let table = store.table::<u8>("test", "late");
    table.set("there", 1, HOUR).await.unwrap();
    for (name, before) in [("there", Some(1)), ("absent", None)] {
        shard.run::<()>("CONFIG RESETSTAT");
        proxy.harm_next(Harm::LateCall(timeout * 5 / 4));
        assert_eq!(
            table.update(name, HOUR, |_| 2).await.unwrap_err().kind(),
            ErrorKind::Unconfirmed
        );
        crate::support::eventually("it arrives", async || stat(shard, "cmdstat_pttl:calls=") > 0)
            .await;
        // Redis 6.2 has no PEXPIRETIME, and no service that runs it is known to deny TIME.
        let can_tell = stat(shard, "cmdstat_pexpiretime:calls=") > 0;
        assert_eq!(table.get(name).await.unwrap(), if can_tell { before } else { Some(2) });
    }
}

#[cfg(all(feature = "bloom", feature = "limit", feature = "lock", feature = "queue"))]
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn every_feature_works_on_a_sharded_service() {
    use cloakroom::{
        bloom::BloomFilter,
        limit::RateLimiter,
        lock::Locks,
        queue::{Job, Queue},
    };

    let service = Service::start(Sharding::RefusesAcrossSlots);
    let store = patient().connect(service.url()).await.unwrap();
    let filter = BloomFilter::builder(store.clone(), "user").capacity(1000).build().unwrap();
    filter.rebuild(async || Ok::<_, std::io::Error>(["ada"])).await.unwrap();
    assert!(filter.may_contain("ada").await && !filter.may_contain("eve").await);

    let limiter = RateLimiter::builder(store.clone(), "api").quota(1, HOUR).build().unwrap();
    assert!(limiter.check("ada").await.is_ok() && limiter.check("ada").await.is_err());
    let locks = Locks::builder(store.clone(), "order").build().unwrap();
    locks.acquire("1", HOUR / 120).await.unwrap().release().await.unwrap();

    let queue = Queue::<u32>::builder(store, "mail").build().unwrap();
    queue.push_after(&1, std::time::Duration::from_millis(10)).await.unwrap();
    let done = std::sync::Arc::new(tokio::sync::Notify::new());
    let tell = done.clone();
    let handler = move |_: Job<u32>| std::future::ready(Ok::<_, String>(tell.notify_one()));
    tokio::time::timeout(HOUR / 60, queue.work(handler, done.notified())).await.unwrap();
}

#[tokio::test]
async fn a_server_that_lacks_what_the_store_needs_is_refused_by_name() {
    for command in ["MGET", "EVAL", "EVALSHA", "GETRANGE", "SETRANGE", "PEXPIREAT"] {
        let server = Server::with(&format!("user default on nopass ~* +@all -{command}"));
        refuses(patient(), &server.url(), ErrorKind::Config, command).await;
    }
}

#[tokio::test]
async fn settings_that_lose_data_are_warned_of_once() {
    for (config, warnings) in [
        ("maxmemory-policy volatile-lru\nsave 3600 1", [1, 1]),
        ("appendonly yes\nsave 3600 1", [0, 0]),
        ("", [0, 0]),
    ] {
        let (server, logs) = (Server::with(config), Logs::capture());
        many_sign_in_and_out(&app_at(&server.url()).await).await;
        let count = |words| logs.text().matches(words).count();
        assert_eq!(["evicts keys", "snapshots alone"].map(count), warnings, "{config}");
    }
}

#[tokio::test]
async fn health_fails_whenever_a_login_would() {
    let server = Server::start();
    let store = patient().connect(server.url()).await.unwrap();
    let app = App(Sessions::builder(store.clone()).build().unwrap());
    for (harm, cure) in [
        ("CONFIG SET maxmemory 1", "CONFIG SET maxmemory 0"),
        ("CONFIG SET min-replicas-to-write 1", "CONFIG SET min-replicas-to-write 0"),
        ("ACL SETUSER default -set", "ACL SETUSER default +set"),
        ("ACL SETUSER default -mget -get", "ACL SETUSER default +mget +get"),
        ("REPLICAOF 127.0.0.1 1", "REPLICAOF NO ONE"),
    ] {
        let browser = app.visitor().await;
        server.run::<()>(harm);
        let is_healthy = store.health().await.is_ok();
        let login = app.call(&browser, async |session| Ok(session.login("ada").await?)).await;
        assert_eq!(login.status, if is_healthy { 200 } else { 503 }, "{harm}");
        // Redis 6.2 does not apply that setting to scripts.
        assert!(!is_healthy || harm.contains("min-replicas"), "{harm}");
        server.run::<()>(cure);
        crate::support::eventually(cure, async || store.health().await.is_ok()).await;
    }
    assert_eq!(server.run::<Vec<String>>("KEYS cloakroom:*"), [""; 0]);
    // Only logins that come together need this one.
    server.run::<()>("ACL SETUSER default -mget");
    store.health().await.unwrap_err();
}

#[tokio::test]
async fn a_user_whose_keys_exclude_the_probes_still_works() {
    let server = Server::with("user app on >hunter2 ~session:* +@all");
    let url = server.url().replace("://", "://app:hunter2@");
    patient().connect(&url).await.unwrap().health().await.unwrap();
    many_sign_in_and_out(&app_at(&url).await).await;
}

#[tokio::test]
async fn a_unix_socket_is_reached() {
    let folder = tempfile::TempDir::new().unwrap();
    let path = folder.path().join("redis.sock").display().to_string();
    let _server = Server::with(&format!("unixsocket {path}\nrequirepass hunter2"));
    many_sign_in_and_out(&app_at(&format!("unix://:hunter2@{path}?db=1")).await).await;
}

#[tokio::test]
async fn a_reply_of_another_shape_is_not_taken_for_a_write() {
    let server = Server::start();
    let proxy = Proxy::to(&server).await;
    let table = patient().connect(proxy.url()).await.unwrap().table::<u8>("test", "shapes");
    table.set("first", 1, HOUR).await.unwrap();
    for reply in ["+OK\r\n", ":1\r\n", "*0\r\n", "*2\r\n:0\r\n:2\r\n", "*2\r\n:0\r\n$-1\r\n"] {
        // After a pause, a check of the server's role would be the first to be answered.
        crate::support::eventually("a write gets the reply", async || {
            table.set(noise(8), 1, HOUR).await.unwrap();
            proxy.harm_next(Harm::Answer(reply));
            let outcome = table.set(noise(8), 1, HOUR).await;
            outcome.is_err_and(|error| error.kind() == ErrorKind::Unconfirmed)
        })
        .await;
    }
}
