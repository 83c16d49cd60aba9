//! axum-login, the tower session and the native one agree on who is signed in.

use std::sync::{Arc, Mutex};

use axum::{Extension, Router, http::StatusCode, routing::get};
use cloakroom::{Session, Sessions, SignedIn, Store, tower_sessions};

use super::{Auth, DELETED, Everyone, User, routes};
use crate::support::{App, Browser, Reply};

struct Site {
    app: App,
    router: Router,
}

impl Site {
    fn new() -> Self {
        let sessions = Sessions::builder(Store::memory()).build().unwrap();
        let router = routes().route("/me", get(async |me: SignedIn| me.user().to_owned()));
        Self { router: router.layer(sessions.auth_layer(Everyone)), app: App(sessions) }
    }

    async fn member(&self, id: u32) -> Browser {
        self.app.visitor().await.get(&self.router, &format!("/login/{id}")).await.browser()
    }

    async fn call<F, R>(
        &self,
        browser: &Browser,
        handler: impl FnOnce(Auth, Session, tower_sessions::Session) -> F + Send + 'static,
    ) -> Reply
    where
        F: Future<Output = R> + Send + 'static,
        R: axum::response::IntoResponse + 'static,
    {
        let handler = Arc::new(Mutex::new(Some(handler)));
        let once =
            move |auth, native, tower| handler.lock().unwrap().take().unwrap()(auth, native, tower);
        browser
            .get(&Router::new().route("/", get(once)).layer(self.app.0.auth_layer(Everyone)), "/")
            .await
    }

    async fn assert_is_out(&self, browser: &Browser) {
        assert_eq!(browser.get(&self.router, "/me").await.status, StatusCode::UNAUTHORIZED);
        assert_eq!(browser.get(&self.router, "/").await.ok().body, "");
        assert_eq!(self.app.user(browser).await, None);
    }
}

#[tokio::test]
async fn a_user_whom_the_backend_has_deleted_is_signed_out() {
    let site = Site::new();
    site.assert_is_out(&site.member(DELETED).await).await;
    assert_eq!(site.app.0.list(DELETED).await.unwrap(), []);
}

#[cfg(feature = "token")]
#[tokio::test]
async fn no_token_is_minted_for_a_deleted_user() {
    let site = Site::new();
    let secret = cloakroom::Secret::new([7; 32]).unwrap();
    for (id, status) in [(7, StatusCode::OK), (DELETED, StatusCode::UNAUTHORIZED)] {
        let issuer = cloakroom::token::Issuer::builder("reports", secret.clone()).build().unwrap();
        let mint = async move |_, native, _| issuer.mint(&native).await;
        assert_eq!(site.call(&site.member(id).await, mint).await.status, status);
    }
}

#[tokio::test]
async fn natively_removing_its_attribute_is_a_logout() {
    for way in ["clear", "remove", "take"] {
        let site = Site::new();
        let browser = site.member(7).await;
        let remove = async move |_, native: Session, _| {
            type Data = Option<serde_json::Value>;
            let _: Data = match way {
                "remove" => native.remove("axum-login.data").await.unwrap(),
                "take" => native.take("axum-login.data").await.unwrap(),
                _ => Some(native.clear().await.into()),
            };
            assert!(native.signed_in().await.unwrap().is_none());
        };
        site.call(&browser, remove).await.ok();
        site.assert_is_out(&browser).await;
    }
}

#[tokio::test]
async fn right_after_a_login_everything_is_the_new_users() {
    for (before, keeps_data) in [(None, true), (Some(8), true), (Some(7), false)] {
        let site = Site::new();
        let old = match before {
            Some(id) => site.member(id).await,
            None => site.app.visitor().await,
        };
        let login = async move |auth: Auth, native: Session, tower: tower_sessions::Session| {
            tower.insert("draft", 1).await.unwrap();
            auth.login(&User(8)).await.unwrap();
            let id = tower.id().unwrap();
            for key in ["name", "draft"] {
                assert_eq!(tower.get_value(key).await.unwrap().is_some(), keeps_data);
            }
            format!("{id} {}", native.device().await.unwrap().unwrap())
        };
        let reply = site.call(&old, login).await;
        let (seen, new) = (reply.body.clone(), reply.browser());

        let look = async |_, native: Session, tower: tower_sessions::Session| {
            format!("{} {}", tower.id().unwrap(), native.device().await.unwrap().unwrap())
        };
        assert_eq!(site.call(&new, look).await.body, seen);
        assert_eq!(site.app.0.list(8).await.unwrap().len(), 1);
        site.assert_is_out(&old).await;
    }
}

#[tokio::test(start_paused = true)]
async fn signing_in_again_is_a_fresh_login() {
    let site = Site::new();
    let since = async |browser: &Browser| {
        site.app.look(browser, async |session| session.signed_in().await).await.unwrap().since()
    };
    let old = site.member(7).await;
    let first = since(&old).await;
    tokio::time::advance(std::time::Duration::from_secs(60)).await;
    let new = old.get(&site.router, "/login/7").await.browser();
    assert!((since(&new).await - first).whole_seconds() >= 59);
}

#[tokio::test]
async fn a_request_that_fails_after_its_login_changes_nothing() {
    let site = Site::new();
    let browser = site.member(7).await;
    let fail = async |auth: Auth, _, tower: tower_sessions::Session| {
        auth.login(&User(8)).await.unwrap();
        tower.insert("greeted", true).await.unwrap();
        StatusCode::INTERNAL_SERVER_ERROR
    };
    site.call(&browser, fail).await.leaves_cookie(StatusCode::INTERNAL_SERVER_ERROR);
    assert_eq!(browser.get(&site.router, "/me").await.body, "7");
    assert_eq!(site.app.0.list(8).await.unwrap(), []);
}

#[tokio::test]
async fn the_last_of_several_calls_in_one_request_holds() {
    // A digit signs that user in, `-` signs out, and `?` asks the native session in between.
    let scripts = ["8-", "8?-", "-8", "-?8", "8-9", "8?-9", "89", "8?9", "87", "8-9-", "8-?9?-"];
    for (script, is_member) in scripts.into_iter().flat_map(|it| [(it, false), (it, true)]) {
        let site = Site::new();
        let old = if is_member { site.member(7).await } else { site.app.visitor().await };
        let run = async move |auth: Auth, native: Session, _| {
            for step in script.chars() {
                match (step, step.to_digit(10)) {
                    (_, Some(id)) => auth.login(&User(id)).await.unwrap(),
                    ('-', _) => drop(auth.logout().await.unwrap()),
                    _ => assert_eq!(
                        native.user().await.unwrap(),
                        auth.user().await.map(|user| user.0.to_string())
                    ),
                }
            }
        };
        let new = site.call(&old, run).await.browser();
        let user = script.chars().last().filter(char::is_ascii_digit).map(String::from);
        assert_eq!(site.app.user(&new).await, user, "{script}");
        assert_eq!(new.get(&site.router, "/").await.body, user.unwrap_or_default(), "{script}");
        // A login that the next one follows at once has no effect.
        let keeps_data = script == "87" || (script == "89" && !is_member);
        assert_eq!(site.app.name(&new).await.is_some(), keeps_data, "{script}");
    }
}

#[tokio::test]
async fn a_native_login_beside_it_is_the_same_login() {
    let site = Site::new();
    let both = async |auth: Auth, native: Session, _| {
        auth.login(&User(8)).await.unwrap();
        native.login(8).await.unwrap();
    };
    let browser = site.call(&site.member(7).await, both).await.browser();
    assert_eq!(browser.get(&site.router, "/").await.body, "8");
}

#[tokio::test]
async fn a_test_session_serves_every_kind_of_handler() {
    let Site { app: App(sessions), router } = Site::new();
    let (session, anyone) = (sessions.test_session(), Browser::default());
    let router = router.layer(Extension(session.clone()));
    session.insert("seen", [1]).await.unwrap();

    anyone.get(&router, "/login/7/seen").await.ok();
    assert_eq!(sessions.list(7).await.unwrap().len(), 1);
    assert_eq!(session.get("seen").await.unwrap(), Some([1, 7]));
    for route in ["/", "/me"] {
        assert_eq!(anyone.get(&router, route).await.body, "7");
    }
    anyone.get(&router, "/logout").await.ok();
    assert_eq!(session.user().await.unwrap(), None);
}
