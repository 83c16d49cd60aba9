//! Users with so many devices that their index is large.

use cloakroom::Sessions;
use futures_util::future::join_all;

use crate::support::{App, Backend, Browser, Server, eventually};

/// Above the limit from which pending logins give way only after the response.
const LIMIT: usize = 150;

on_every_store!(
    parallel_logins_on_two_instances_keep_a_large_limit_exactly,
    logins_that_are_never_used_do_not_pile_up,
    a_login_does_not_bring_back_what_another_instance_has_revoked,
);

on_every_redis!(signing_in_again_works_after_redis_has_lost_the_index);

/// Signs in and comes back once, which makes the device an active one.
async fn join(app: &App) -> Browser {
    let browser = app.member("ada").await;
    app.user(&browser).await;
    browser
}

async fn fill(app: &App) -> Vec<Browser> {
    join_all((0..LIMIT).map(|_| join(app))).await
}

async fn working(app: &App, browsers: &[Browser]) -> usize {
    join_all(browsers.iter().map(|browser| app.user(browser))).await.iter().flatten().count()
}

async fn parallel_logins_on_two_instances_keep_a_large_limit_exactly(backend: &Backend) {
    let apps = backend.apps_with(|builder| builder.max_per_user(LIMIT)).await;
    let old = fill(&apps[0]).await;
    assert_eq!(working(&apps[1], &old).await, LIMIT);

    let new = join_all((0..16).map(|n| join(&apps[n % 2]))).await;
    assert_eq!((working(&apps[0], &old).await, working(&apps[1], &new).await), (LIMIT - 16, 16));
}

async fn logins_that_are_never_used_do_not_pile_up(backend: &Backend) {
    let [a, b] = backend.apps_with(|builder| builder.max_per_user(LIMIT)).await;
    let active = join(&a).await;
    for _ in 0..LIMIT + 30 {
        a.member("ada").await;
    }
    let is_at_limit = async || b.0.list("ada").await.unwrap().len() == LIMIT;
    eventually("the oldest unused logins have given way", is_at_limit).await;
    assert!(b.user(&active).await.is_some());
}

async fn a_login_does_not_bring_back_what_another_instance_has_revoked(backend: &Backend) {
    let [a, b] = backend.apps().await;
    let old = fill(&a).await;
    assert_eq!(b.0.revoke_all("ada").await.unwrap(), LIMIT);

    // The first instance starts from the index as it last saw it.
    let new = join(&a).await;
    assert_eq!(b.0.list("ada").await.unwrap().len(), 1);
    assert_eq!((working(&a, &old).await, working(&b, &[new]).await), (0, 1));
}

async fn signing_in_again_works_after_redis_has_lost_the_index(backend: &Backend) {
    let [a, _] = backend.apps().await;
    let browser = fill(&a).await.remove(0);
    for _ in 0..3 {
        a.user(&browser).await.unwrap();
    }
    backend.query::<()>(redis::cmd("DEL").arg(backend.keys("session:user:*")));

    // The first attempt cannot tell this from a revocation.
    let sign_in = async |session: cloakroom::Session| Ok(session.login("ada").await?);
    assert_eq!(a.call(&browser, sign_in).await.status, 409);
    let again = a.call(&browser, sign_in).await.ok().browser();
    assert_eq!(a.user(&again).await.as_deref(), Some("ada"));
}

#[tokio::test]
async fn parallel_logins_end_each_surplus_session_once() {
    let server = Server::start();
    let store = cloakroom::Store::builder().timeout(std::time::Duration::from_secs(30));
    let sessions = Sessions::builder(store.connect(server.url()).await.unwrap());
    let app = App(sessions.max_per_user(LIMIT).build().unwrap());
    fill(&app).await;

    server.run::<()>("CONFIG RESETSTAT");
    join_all((0..16).map(|_| join(&app))).await;
    let stats: redis::InfoDict = server.run("INFO stats");
    let lookups = stats.get::<usize>("keyspace_hits").unwrap();
    assert!(lookups < 16 * 14, "{lookups} lookups");
}
