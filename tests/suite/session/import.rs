//! Moving from tower-sessions and its Redis store.

mod instance;
mod races;
mod rolling;

use axum::{Router, extract::Path, http::StatusCode, routing::get};
use cloakroom::{CookieSettings, Import, Session, tower_sessions};
use futures_util::future::join_all;
use tower_sessions_redis_store::{
    RedisStore,
    fred::prelude::{Builder, Client, ClientLike, Config},
};

use crate::support::{App, Backend, Browser, Kind, Server};

on_every_store!(
    a_session_is_imported_once_under_parallel_requests,
    logout_holds_for_a_session_that_was_not_imported_yet,
    revoke_all_holds_for_sessions_that_were_not_imported_yet,
    the_cookie_can_keep_its_name,
    a_failing_old_store_signs_no_one_out,
);

async fn old_store(url: &str) -> RedisStore<Client> {
    let client = Builder::from_config(Config::from_url(url).unwrap()).build().unwrap();
    client.init().await.unwrap();
    RedisStore::new(client)
}

/// The app before the move.
struct Old {
    server: Server,
    store: RedisStore<Client>,
}

impl Old {
    async fn start() -> Self {
        let server = Server::start();
        Self { store: old_store(&server.url()).await, server }
    }

    async fn member(&self, user: &str) -> Browser {
        let sign_in = async |Path(user): Path<String>, session: tower_sessions::Session| {
            session.insert("user", user).await.unwrap();
            session.insert("name", "ada").await.unwrap();
        };
        let layer = tower_sessions::SessionManagerLayer::new(self.store.clone());
        Browser::default()
            .get(&Router::new().route("/{user}", get(sign_in)).layer(layer), &format!("/{user}"))
            .await
            .browser()
    }

    fn import(&self) -> Import {
        instance::import(self.store.clone())
    }

    async fn successors(&self, backend: &Backend) -> [App; 2] {
        backend.apps_with(|builder| builder.import(self.import())).await
    }
}

async fn a_session_is_imported_once_under_parallel_requests(backend: &Backend) {
    let old = Old::start().await;
    let (browser, apps) = (old.member("ada").await, old.successors(backend).await);
    let count = |n: usize| {
        let (app, browser) = (apps[n % 2].clone(), browser.clone());
        let add = |session: Session| async move {
            Ok(session.update("n", |n: Option<u8>| n.unwrap_or(0) + 1).await.map(drop)?)
        };
        tokio::spawn(async move { app.call(&browser, add).await.browser() })
    };
    let mut new: Vec<_> =
        join_all((0..30).map(count)).await.into_iter().map(Result::unwrap).collect();
    new.dedup();

    let [new] = new.try_into().unwrap();
    assert_ne!(new.id(), browser.id());
    assert_eq!(
        (apps[0].get(&new, "n").await, apps[0].name(&new).await.as_deref()),
        (Some(30), Some("ada"))
    );
    assert_eq!(apps[1].0.list("ada").await.unwrap().len(), 1);
    assert_eq!(old.server.run::<u32>("DBSIZE"), 0);
    // The browser now sends both cookies.
    let both = new.and("cookie", browser.cookie());
    apps[1]
        .both(&both, async |both| Ok(both.tower.get_value("n").await?.map(drop).unwrap()))
        .await
        .leaves_cookie(StatusCode::OK);
}

async fn logout_holds_for_a_session_that_was_not_imported_yet(backend: &Backend) {
    let old = Old::start().await;
    let (browser, [a, b]) = (old.member("ada").await, old.successors(backend).await);
    let dump: Vec<u8> = old.server.run(&format!("DUMP {}", browser.id()));
    a.both(&browser, async |both| Ok(both.tower.flush().await?)).await.ok();
    assert_eq!(b.name(&browser).await, None);

    // Even if the old store gets the session back, and the logout's marker has gone.
    redis::cmd("RESTORE")
        .arg(browser.id())
        .arg(0)
        .arg(dump)
        .exec(&mut old.server.connection().unwrap())
        .unwrap();
    if backend.kind != Kind::Memory {
        backend.query::<()>(redis::cmd("DEL").arg(backend.keys("session:data:*")));
    }
    assert_eq!(b.name(&browser).await, None);
    b.call(&browser, async |session| Ok(session.login("ada").await?)).await.browser();
}

async fn revoke_all_holds_for_sessions_that_were_not_imported_yet(backend: &Backend) {
    let old = Old::start().await;
    let [a, b] = old.successors(backend).await;
    let (waiting, other) = (old.member("ada").await, old.member("grace").await);
    let arriving = join_all((0..20).map(|_| old.member("ada"))).await;
    let (_, revoked) = tokio::join!(
        join_all(arriving.iter().map(|browser| a.user(browser))),
        b.0.revoke_all("ada")
    );
    revoked.unwrap();

    for browser in arriving.iter().chain([&waiting]) {
        assert_eq!(a.name(browser).await, None);
    }
    assert_eq!(a.user(&other).await.as_deref(), Some("grace"));
    assert!(b.user(&a.member("ada").await).await.is_some());
}

async fn the_cookie_can_keep_its_name(backend: &Backend) {
    let old = Old::start().await;
    let week = tower_sessions::Expiry::OnInactivity(cloakroom::time::Duration::WEEK);
    let import = old
        .import()
        .expiry(week)
        .unwrap_cookie(|value| value.strip_prefix("signed+").map(str::to_owned));
    let [a, b] = backend
        .apps_with(|builder| {
            builder.import(import.clone()).cookie(CookieSettings::new().name("id"))
        })
        .await;
    let browser = old.member("ada").await;
    assert_eq!(a.name(&browser).await, None);

    let wrapped = Browser::with("cookie", format!("id=signed%2B{}", browser.id()));
    let reply = a.call(&wrapped, async |session| Ok(session.user().await.map(drop)?)).await;
    assert!(matches!(reply.cookie().unwrap().max_age().unwrap().whole_hours(), 167..=168));
    assert_eq!(b.user(&reply.browser()).await.as_deref(), Some("ada"));
}

async fn a_failing_old_store_signs_no_one_out(backend: &Backend) {
    let old = Old::start().await;
    let (browser, [a, b]) = (old.member("ada").await, old.successors(backend).await);
    old.server.run::<()>("ACL SETUSER default -get");
    a.call(&browser, async |session| Ok(session.user().await.map(drop)?))
        .await
        .leaves_cookie(StatusCode::SERVICE_UNAVAILABLE);
    old.server.run::<()>("ACL SETUSER default +get");
    assert_eq!(b.user(&browser).await.as_deref(), Some("ada"));
}
