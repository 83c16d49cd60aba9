//! Revocation on a Redis that evicts keys.

use futures_util::future::join_all;

use crate::support::{App, Backend, Browser, Server};

on_every_redis!(revoke_all_holds_when_the_index_is_gone);

/// Uses each session until it has been checked and is served without asking its index.
async fn use_all(app: &App, browsers: &[Browser]) {
    for _ in 0..3 {
        assert!(
            join_all(browsers.iter().map(|browser| app.user(browser)))
                .await
                .iter()
                .all(Option::is_some)
        );
    }
}

async fn revoke_all_holds_when_the_index_is_gone(backend: &Backend) {
    let [a, b] = backend.apps().await;
    // The index alone; with a new login that hides the loss; and the shared list too.
    for (user, signs_in_again, loses_list) in
        [("ada", false, false), ("bob", true, false), ("eve", false, true)]
    {
        let browsers = [a.member(user).await];
        use_all(&a, &browsers).await;
        for key in backend.keys("session:user:*") {
            backend.query::<()>(redis::cmd("DEL").arg(key));
        }
        if signs_in_again {
            b.member(user).await;
        }
        b.0.revoke_all(user).await.unwrap();
        if loses_list {
            backend.query::<()>(redis::cmd("DEL").arg(backend.keys("session:recheck:*")));
        }
        assert_eq!(a.user(&browsers[0]).await, None, "{user}");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn revoke_all_holds_under_allkeys_lru() {
    let server = Server::with("maxmemory 8mb\nmaxmemory-policy allkeys-lru");
    let store = cloakroom::Store::builder().timeout(std::time::Duration::from_secs(30));
    let app = App(cloakroom::Sessions::builder(store.connect(server.url()).await.unwrap())
        .build()
        .unwrap());
    let users: Vec<_> = (0..30).map(|n| n.to_string()).collect();
    let browsers = join_all(users.iter().map(|user| app.member(user))).await;
    use_all(&app, &browsers).await;

    // Other data fills the server while the sessions, but not their indexes, are in use.
    let (keys, filler) = (
        |pattern| server.run::<Vec<String>>(&format!("KEYS session:{pattern}:*")),
        "x".repeat(20_000),
    );
    let mut count = 0;
    crate::support::eventually("most indexes are evicted", async || {
        server.run::<()>(&format!("TOUCH {}", keys("data").join(" ")));
        server.run_all::<()>((count..count + 10).map(|n| format!("SET filler:{n} {filler}")));
        count += 10;
        keys("user").len() < 10
    })
    .await;
    assert!(keys("data").len() > 10, "too few sessions are left to show anything");

    join_all(users.iter().map(|user| app.0.revoke_all(user)))
        .await
        .into_iter()
        .for_each(|done| assert!(done.is_ok()));
    assert_eq!(join_all(browsers.iter().map(|browser| app.user(browser))).await, vec![None; 30]);
}
