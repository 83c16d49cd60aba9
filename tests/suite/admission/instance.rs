//! An instance behind the layer, which a test can make busy.

use std::{future::pending, time::Duration};

use axum::{Router, http::StatusCode, routing::get};
use cloakroom::{
    Session, Sessions, Store,
    admission::{AdmissionLayer, AdmissionLayerBuilder},
    tower_sessions,
};
use tokio_util::task::AbortOnDropHandle;

use crate::support::{Browser, Reply, eventually};

pub struct Instance {
    pub app: Router,
    /// The same app without admission.
    pub back: Router,
    pub layer: AdmissionLayer,
}

/// A well-formed id that was never issued.
pub fn forged() -> Browser {
    Browser::with("cookie", format!("__Host-session={}", "A".repeat(22)))
}

async fn panics() {
    panic!("a handler's bug");
}

impl Instance {
    /// One request in flight makes it busy, and three make it full.
    pub fn new(store: Store) -> Self {
        Self::with(store, |builder| builder)
    }

    pub fn with(
        store: Store,
        configure: impl FnOnce(AdmissionLayerBuilder) -> AdmissionLayerBuilder,
    ) -> Self {
        let sessions = Sessions::builder(store).build().unwrap();
        let builder = AdmissionLayer::builder(&sessions).busy_at(1).max_in_flight(3);
        let builder = builder.capacity(1000).merge_every(Duration::from_millis(20));
        let layer = configure(builder).build().unwrap();
        type Tower = tower_sessions::Session;
        let fail = async |session: Session| {
            session.cycle_id().await.map(|()| StatusCode::INTERNAL_SERVER_ERROR)
        };
        let routes = Router::new()
            .route("/", get("hello"))
            .route("/read", get(async |session: Session| session.user().await.map(drop)))
            .route("/insert", get(async |session: Session| session.insert("a", 1).await))
            .route("/login", get(async |session: Session| session.login("ada").await))
            .route("/cycle", get(async |session: Session| session.cycle_id().await))
            .route(
                "/tower/insert",
                get(async |session: Tower| session.insert("b", 2).await.unwrap()),
            )
            .route("/tower/cycle", get(async |session: Tower| session.cycle_id().await.unwrap()))
            .route("/fail", get(fail))
            .route("/hang", get(pending::<()>))
            .route("/panic", get(panics));
        let app = routes.clone().layer(layer.clone()).layer(sessions.layer());
        Self { app, back: routes.layer(sessions.layer()), layer }
    }

    pub async fn get(&self, browser: &Browser, path: &str) -> Reply {
        browser.get(&self.app, path).await
    }

    pub async fn visitor(&self) -> Browser {
        self.get(&Browser::default(), "/insert").await.browser()
    }

    pub async fn admits(&self, browser: &Browser) -> bool {
        self.get(browser, "/").await.status == StatusCode::OK
    }

    /// Keeps a request in flight until the handle is dropped.
    pub async fn hold(&self, browser: &Browser) -> AbortOnDropHandle<Reply> {
        let (app, browser, before) = (self.app.clone(), browser.clone(), self.layer.in_flight());
        let request = tokio::spawn(async move { browser.get(&app, "/hang").await });
        eventually("the request is in flight", async || self.layer.in_flight() > before).await;
        AbortOnDropHandle::new(request)
    }

    /// Makes the instance busy, and waits until it has merged once.
    pub async fn busy(&self) -> AbortOnDropHandle<Reply> {
        let held = self.hold(&Browser::default()).await;
        eventually("a forged id is refused", async || !self.admits(&forged()).await).await;
        held
    }
}
