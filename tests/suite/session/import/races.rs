//! Imports against revocations and against the old layer, with the old store stopped at each call.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use axum::Router;
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use cloakroom::{
    Import, Sessions, Store,
    tower_sessions::{
        MemoryStore, SessionManagerLayer, SessionStore,
        session::{Id, Record},
        session_store::Result,
    },
};
use sha2::{Digest, Sha256};
use tokio::{sync::Notify, task::JoinHandle, time::sleep};

use super::instance::{import, new_routes, old_routes};
use crate::support::{App, Browser, Reply};

/// An old store whose answer to one `load` is held back.
#[derive(Clone, Debug, Default)]
struct Slow {
    store: MemoryStore,
    loads_left: Arc<AtomicUsize>,
    go_on: Arc<Notify>,
}

#[async_trait::async_trait]
impl SessionStore for Slow {
    async fn load(&self, id: &Id) -> Result<Option<Record>> {
        let found = self.store.load(id).await;
        if self.loads_left.fetch_sub(1, SeqCst) == 1 {
            self.go_on.notified().await;
        }
        found
    }

    async fn create(&self, record: &mut Record) -> Result<()> {
        self.store.create(record).await
    }

    async fn save(&self, record: &Record) -> Result<()> {
        self.store.save(record).await
    }

    async fn delete(&self, id: &Id) -> Result<()> {
        self.store.delete(id).await
    }
}

/// One instance at each step, and a browser that signed in as Ada before the move.
struct Fleet {
    slow: Slow,
    sessions: Sessions,
    tower: Router,
    beside: Router,
    importing: Router,
    ada: Browser,
}

impl Fleet {
    async fn new(import: fn(Slow) -> Import) -> Self {
        let (slow, store) = (Slow::default(), Store::memory());
        let build =
            || Sessions::builder(store.clone()).import(import(slow.clone())).build().unwrap();
        let (first, sessions) = (build(), build());
        let tower = old_routes().layer(SessionManagerLayer::new(slow.clone()));
        let beside =
            old_routes().layer(first.beside(first.layer(), SessionManagerLayer::new).unwrap());
        let ada = Browser::default().get(&tower, "/login/ada").await.browser();
        Self { importing: new_routes(&sessions), slow, sessions, tower, beside, ada }
    }

    /// Starts to import Ada's session, as far as the answer to this one of its two loads.
    async fn start_import(&self, load: usize) -> JoinHandle<Reply> {
        self.slow.loads_left.store(load, SeqCst);
        let (ada, app) = (self.ada.clone(), App(self.sessions.clone()));
        let read = async |session: cloakroom::Session| Ok(session.user().await.map(drop)?);
        let request = tokio::spawn(async move { app.call(&ada, read).await });
        sleep(Duration::from_millis(5)).await;
        assert!(!request.is_finished());
        request
    }

    /// Checks that neither Ada's old cookie nor the id that it would get opens anything.
    async fn assert_ada_is_out(&self) {
        let old: Id = self.ada.id().parse().unwrap();
        let id = Sha256::digest([*b"cloakroom import", old.0.to_le_bytes()].concat());
        let id = URL_SAFE_NO_PAD.encode(&id[..16]);
        for browser in [&Browser::with("cookie", format!("__Host-session={id}")), &self.ada] {
            for app in [&self.importing, &self.beside, &self.tower] {
                assert_eq!(browser.get(app, "/me").await.ok().body, ":0");
            }
        }
    }
}

fn without_user(store: Slow) -> Import {
    Import::new(store, "id")
}

#[tokio::test(start_paused = true)]
async fn no_import_escapes_a_revocation_even_if_it_is_cancelled() {
    for load in [1, 2] {
        for is_cancelled in [false, true] {
            for way in ["all", "all, with no user", "where"] {
                println!("at load {load}, cancelled: {is_cancelled}, revoke {way}");
                let fleet =
                    Fleet::new(if way.contains("no user") { without_user } else { import }).await;
                let request = fleet.start_import(load).await;
                match way {
                    "where" => fleet.sessions.revoke_where(|it| it.user() == Some("ada")).await,
                    _ => fleet.sessions.revoke_all("ada").await,
                }
                .unwrap();
                if is_cancelled {
                    request.abort()
                } else {
                    fleet.slow.go_on.notify_one()
                }
                let _ = request.await;
                fleet.assert_ada_is_out().await;
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_import_that_is_cancelled_after_a_revocation_leaves_nothing_that_opens() {
    // With no user, there is no index to refuse it either.
    let fleet = Fleet::new(without_user).await;
    let request = fleet.start_import(1).await;
    fleet.sessions.revoke_where(|_| true).await.unwrap();
    // It goes on to store its copy, and is dropped before it has acted on the revocation.
    fleet.slow.loads_left.store(1, SeqCst);
    fleet.slow.go_on.notify_one();
    sleep(Duration::from_millis(5)).await;
    request.abort();
    assert!(request.await.is_err());
    fleet.assert_ada_is_out().await;
}

#[tokio::test(start_paused = true)]
async fn a_logout_through_the_old_layer_outruns_an_import() {
    for load in [1, 2] {
        let fleet = Fleet::new(import).await;
        let request = fleet.start_import(load).await;
        fleet.ada.get(&fleet.beside, "/logout").await.ok();
        fleet.slow.go_on.notify_one();
        request.await.unwrap();
        fleet.assert_ada_is_out().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_through_the_old_layer_is_not_lost_to_an_import() {
    for load in [1, 2] {
        let fleet = Fleet::new(import).await;
        let request = fleet.start_import(load).await;
        fleet.ada.get(&fleet.beside, "/add").await.ok();
        fleet.slow.go_on.notify_one();
        let new = request.await.unwrap().browser();
        // A browser that has lost that reply still has only the old cookie.
        fleet.ada.get(&fleet.beside, "/add").await.ok();
        assert_eq!(new.get(&fleet.importing, "/me").await.body, "ada:2");
    }
}

#[tokio::test(start_paused = true)]
async fn revoke_all_ends_imported_sessions_whose_user_is_not_known() {
    let fleet = Fleet::new(without_user).await;
    let app = App(fleet.sessions.clone());
    assert_eq!(app.get::<String>(&fleet.ada, "user").await.as_deref(), Some("ada"));
    let (visitor, bob) = (app.visitor().await, app.member("bob").await);

    fleet.sessions.revoke_all("ada").await.unwrap();
    fleet.assert_ada_is_out().await;
    assert!(app.name(&visitor).await.is_some() && app.user(&bob).await.is_some());
}

#[tokio::test(start_paused = true)]
async fn a_login_through_the_old_layer_after_a_revocation_stands() {
    let fleet = Fleet::new(import).await;
    fleet.sessions.revoke_all("ada").await.unwrap();
    fleet.sessions.revoke_where(|_| true).await.unwrap();
    sleep(Duration::from_millis(5)).await;
    let again = fleet.ada.get(&fleet.beside, "/login/ada").await.browser();
    for app in [&fleet.tower, &fleet.beside, &fleet.importing] {
        assert_eq!(again.get(app, "/me").await.body, "ada:0");
    }
}

#[tokio::test]
async fn an_imported_session_never_passes_for_a_fresh_login() {
    let fleet = Fleet::new(import).await;
    let since = async |session: cloakroom::Session| {
        session.cycle_id().await?;
        Ok(session.signed_in().await?.unwrap().since().year().to_string())
    };
    let (app, mut browser) = (App(fleet.sessions.clone()), fleet.ada.clone());
    for _ in 0..2 {
        let reply = app.call(&browser, since).await;
        assert_eq!(reply.body, "1970");
        browser = reply.browser();
    }
}

#[test]
fn beside_needs_an_import() {
    let sessions = Sessions::builder(Store::memory()).build().unwrap();
    let error = sessions.beside(sessions.layer(), SessionManagerLayer::new).unwrap_err();
    assert!(error.to_string().contains("`import`"));
}
