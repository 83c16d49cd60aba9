//! A user who has only the rights that the manual lists.

use std::time::Duration;

use cloakroom::{
    Secret, Sessions, Store,
    code::{Codes, Recipient},
};

use super::start_up::patient;
use crate::support::{App, Both, Cluster, Sentinel, Server, eventually};

/// A line of configuration for a user with the rights in these rows of the manual's table.
fn user(rows: &[&str]) -> String {
    let rights = |row: &&str| {
        let mut lines = include_str!("../../../docs/operations.md").lines();
        let rest = lines.find_map(|line| line.strip_prefix(&format!("| {row} | `+"))).unwrap();
        format!(" +{}", rest.split('`').next().unwrap().replace("\\|", "|"))
    };
    format!("user app on >hunter2 ~shop:*{}", rows.iter().map(rights).collect::<String>())
}

async fn connect(url: &str) -> Store {
    patient().namespace("shop").connect(url.replace("://", "://app:hunter2@")).await.unwrap()
}

/// The store tries these, and does without.
const OPTIONAL: [&str; 5] = ["client", "config", "info", "cluster|nodes", "sentinel|replicas"];

fn assert_nothing_was_denied(server: &Server) {
    for entry in server.run::<Vec<std::collections::HashMap<String, redis::Value>>>("ACL LOG 100") {
        let object: String = redis::from_redis_value_ref(&entry["object"]).unwrap();
        // Redis 6.2 does not name the subcommand.
        let is_optional = |name: &&str| object.starts_with(name) || name.starts_with(&object);
        assert!(OPTIONAL.iter().any(is_optional), "{object} was denied");
    }
}

async fn use_sessions_and_codes(url: &str, masters: &[Server]) {
    let was_used = |command: &str| {
        masters.iter().any(|master| master.says("INFO commandstats", &format!("_{command}:")))
    };
    let store = connect(url).await;
    store.health().await.unwrap();
    let sessions = Sessions::builder(store.clone()).idle_timeout(Duration::from_secs(60));
    let app = App(sessions.build().unwrap());
    let ada = app.member("ada").await;
    let late = app.pause(&ada, async |both: Both| Ok(both.native.insert("a", 1).await?)).await;
    app.call(&ada, async |session| Ok(session.insert("b", 2).await?)).await.ok();
    late.resume().await.ok();
    let slides = async || app.name(&ada).await.is_some() && was_used("setrange");
    eventually("the session slides", slides).await;
    app.call(&ada, async |session| Ok(session.logout().await?)).await.ok();
    app.member("ada").await;
    assert_eq!(app.0.revoke_all("ada").await.unwrap(), 1);

    let codes = Codes::builder(store, "login", Secret::new([7; 32]).unwrap()).build().unwrap();
    let code = codes.issue(&Recipient::parse("ada@example.com").unwrap()).await.unwrap();
    codes.verify(code.recipient(), code.as_str()).await.unwrap();

    masters.iter().for_each(assert_nothing_was_denied);
    // Only an idle connection sends `PING`.
    for right in user(&["Always"]).split(" +").skip(1).filter(|right| *right != "ping") {
        assert!(was_used(right), "{right} is not needed");
    }
}

#[tokio::test]
async fn the_smallest_acl_is_enough_for_one_server() {
    let server = Server::with(&user(&["Always", "With a database number"]));
    use_sessions_and_codes(&format!("{}/2", server.url()), &[server]).await;
}

#[tokio::test]
async fn the_smallest_acl_is_enough_for_sentinel() {
    let sentinel = Sentinel::with(600_000, &user(&["Always"]), &user(&["On the Sentinels"]));
    let url = format!("{}&sentinelUsername=app&sentinelPassword=hunter2", sentinel.url());
    use_sessions_and_codes(&url, std::slice::from_ref(&sentinel.master)).await;
    sentinel.sentinels.iter().for_each(assert_nothing_was_denied);
}

#[tokio::test]
async fn the_smallest_acl_is_enough_for_cluster() {
    let cluster = Cluster::with(600_000, &user(&["Always", "On Cluster"]));
    use_sessions_and_codes(&cluster.url(), &cluster.masters).await;
}

#[cfg(all(feature = "cache", feature = "limit", feature = "lock"))]
#[tokio::test]
async fn caches_locks_and_rate_limits_need_no_further_right() {
    use cloakroom::{cache::Cache, limit::RateLimiter, lock::Locks};

    let server = Server::with(&user(&["Always"]));
    let store = connect(&server.url()).await;
    let cache = Cache::<u32>::builder(store.clone(), "price").build().unwrap();
    let load = async || Ok::<_, std::io::Error>(Some(1));
    assert_eq!(cache.get_or_load("tea", load).await.unwrap(), Some(1));
    cache.invalidate("tea").await.unwrap();
    let locks = Locks::builder(store.clone(), "order").build().unwrap();
    locks.acquire("1", Duration::from_secs(30)).await.unwrap().release().await.unwrap();
    let limiter = RateLimiter::builder(store, "api").quota(5, Duration::from_secs(60));
    limiter.build().unwrap().check("ada").await.unwrap();
    assert_nothing_was_denied(&server);
}

#[cfg(feature = "bloom")]
#[tokio::test]
async fn a_bloom_filter_needs_only_its_row() {
    let server = Server::with(&user(&["Always", "`bloom`"]));
    let filter = cloakroom::bloom::BloomFilter::builder(connect(&server.url()).await, "user");
    let filter = filter.capacity(1000).build().unwrap();
    filter.rebuild(async || Ok::<_, std::io::Error>(["ada"])).await.unwrap();
    filter.add("bob").await.unwrap();
    assert!(filter.may_contain("bob").await && !filter.may_contain("eve").await);
    assert_nothing_was_denied(&server);
}

#[cfg(feature = "queue")]
#[tokio::test]
async fn a_queue_needs_only_its_row() {
    use cloakroom::queue::{Job, Queue};

    let server = Server::with(&user(&["Always", "`queue`"]));
    let queue = Queue::<u32>::builder(connect(&server.url()).await, "mail").max_attempts(2);
    let moment = Duration::from_millis(10);
    let queue = queue.backoff(moment, moment).build().unwrap();
    queue.push(&1).await.unwrap();
    queue.push_after(&2, moment).await.unwrap();
    let are_dead =
        eventually("both jobs are dead", async || queue.counts().await.unwrap().dead == 2);
    queue.work(async |_: Job<u32>| Err("it always fails"), are_dead).await;
    assert_nothing_was_denied(&server);
}
