//! axum-login on top of the layer.

mod agreement;

use std::convert::Infallible;

use axum::{Router, extract::Path, http::StatusCode, routing::get};
use cloakroom::{
    Import, SessionsBuilder,
    axum_login::{self, AuthUser, AuthnBackend},
    tower_sessions,
};

use crate::support::{App, Backend, Browser, Kind};

on_every_store!(
    its_users_are_listed_and_revoked,
    switching_user_rotates_the_id_and_drops_the_data,
    its_logout_is_final,
    the_next_user_never_gets_a_value_built_on_the_last_users,
    its_old_sessions_are_imported_with_their_user
);

#[derive(Clone, Debug)]
struct User(u32);

impl AuthUser for User {
    type Id = u32;

    fn id(&self) -> u32 {
        self.0
    }

    fn session_auth_hash(&self) -> &[u8] {
        b"hash"
    }
}

/// The one user who can sign in, but whom the backend does not find afterwards.
const DELETED: u32 = 404;

#[derive(Clone)]
struct Everyone;

impl AuthnBackend for Everyone {
    type User = User;
    type Credentials = u32;
    type Error = Infallible;

    async fn authenticate(&self, id: u32) -> Result<Option<User>, Infallible> {
        Ok(Some(User(id)))
    }

    async fn get_user(&self, id: &u32) -> Result<Option<User>, Infallible> {
        Ok((*id != DELETED).then_some(User(*id)))
    }
}

type Auth = axum_login::AuthSession<Everyone>;

fn routes() -> Router {
    let write_and_clear = async |native: cloakroom::Session, tower: tower_sessions::Session| {
        native.insert("n", 1).await.unwrap();
        tower.clear().await;
    };
    let login_and_note = async |auth: Auth,
                                session: tower_sessions::Session,
                                Path((id, key)): Path<(u32, String)>| {
        auth.login(&User(id)).await.unwrap();
        let seen: Vec<u32> = session.get(&key).await.unwrap().unwrap_or_default();
        session.insert(&key, [seen, vec![id]].concat()).await.unwrap();
    };
    Router::new()
        .route("/write-and-clear", get(write_and_clear))
        .route("/login/{id}/{key}", get(login_and_note))
        .route(
            "/login/{id}",
            get(async |auth: Auth, Path(id)| auth.login(&User(id)).await.unwrap()),
        )
        .route("/logout", get(async |auth: Auth| auth.logout().await.map(drop).unwrap()))
        .route("/clear", get(async |session: tower_sessions::Session| session.clear().await))
        .route(
            "/",
            get(async |auth: Auth| {
                auth.user().await.map(|user| user.0.to_string()).unwrap_or_default()
            }),
        )
}

async fn instances(
    backend: &Backend,
    configure: impl Fn(SessionsBuilder) -> SessionsBuilder,
) -> (App, Router, Router) {
    let apps = backend.apps_with(configure).await;
    let [a, b] = apps.each_ref().map(|app| routes().layer(app.0.auth_layer(Everyone)));
    (apps[0].clone(), a, b)
}

async fn its_users_are_listed_and_revoked(backend: &Backend) {
    let (app, a, b) = instances(backend, |builder| builder).await;
    let visitor = app.visitor().await;
    let browsers = [
        visitor.get(&a, "/login/7").await.browser(),
        Browser::default().get(&b, "/login/7").await.browser(),
    ];
    assert_ne!(browsers[0], visitor);
    assert_eq!(
        (browsers[0].get(&b, "/").await.body.as_str(), app.name(&browsers[0]).await.as_deref()),
        ("7", Some("ada"))
    );
    assert_eq!(app.0.list(7).await.unwrap().len(), 2);

    assert_eq!(app.0.revoke_all(7).await.unwrap(), 2);
    for browser in browsers {
        assert_eq!(browser.get(&b, "/").await.ok().body, "");
    }
}

async fn switching_user_rotates_the_id_and_drops_the_data(backend: &Backend) {
    let (app, a, b) = instances(backend, |builder| builder).await;
    let first = app.visitor().await.get(&a, "/login/7").await.browser();
    let second = first.get(&b, "/login/8").await.browser();

    assert_eq!(
        (first.get(&a, "/").await.body.as_str(), second.get(&a, "/").await.body.as_str()),
        ("", "8")
    );
    assert_eq!(app.name(&second).await, None);
    assert_eq!((app.0.list(7).await.unwrap().len(), app.0.list(8).await.unwrap().len()), (0, 1));
}

async fn its_logout_is_final(backend: &Backend) {
    let (app, a, b) = instances(backend, |builder| builder).await;
    for route in ["/logout", "/clear", "/write-and-clear"] {
        let browser = Browser::default().get(&a, "/login/7").await.browser();
        let in_flight =
            app.pause(&browser, async |both| Ok(both.tower.insert("n", 1).await?)).await;
        assert_eq!(browser.get(&b, route).await.ok().cookie().unwrap().value(), "");

        in_flight.resume().await.leaves_cookie(StatusCode::CONFLICT);
        assert_eq!(
            (browser.get(&a, "/").await.body.as_str(), app.0.list(7).await.unwrap().len()),
            ("", 0)
        );
    }
}

async fn its_old_sessions_are_imported_with_their_user(backend: &Backend) {
    let old_store = tower_sessions::MemoryStore::default();
    let old_layer = axum_login::AuthManagerLayerBuilder::new(
        Everyone,
        tower_sessions::SessionManagerLayer::new(old_store.clone()),
    );
    let browser =
        Browser::default().get(&routes().layer(old_layer.build()), "/login/7").await.browser();
    let (app, a, b) =
        instances(backend, |builder| builder.import(Import::new(old_store.clone(), "id"))).await;

    assert_eq!(browser.get(&a, "/").await.browser().get(&b, "/").await.body, "7");
    assert_eq!(app.0.list(7).await.unwrap().len(), 1);
}

async fn the_next_user_never_gets_a_value_built_on_the_last_users(backend: &Backend) {
    let (app, a, b) = instances(backend, |builder| builder).await;
    let first = Browser::default().get(&a, "/login/7/seen").await.browser();
    let second = first.get(&b, "/login/8/seen").await.browser();
    assert_eq!(app.get(&second, "seen").await, Some(vec![8]));
}

#[tokio::test(start_paused = true)]
async fn it_has_one_user_through_a_rolling_deploy() {
    let (old_store, backend) = (tower_sessions::MemoryStore::default(), Backend::new(Kind::Memory));
    let [first, second] =
        backend.apps_with(|builder| builder.import(Import::new(old_store.clone(), "id"))).await;
    let old_layer = |store| {
        let sessions = tower_sessions::SessionManagerLayer::new(store);
        axum_login::AuthManagerLayerBuilder::new(Everyone, sessions).build()
    };
    let beside = routes().layer(first.0.beside(first.0.auth_layer(Everyone), old_layer).unwrap());
    let importing = routes().layer(second.0.auth_layer(Everyone));

    let old = Browser::default().get(&beside, "/login/7").await.browser();
    let both = |new: Browser| new.and("cookie", old.cookie());
    let imported = both(old.get(&importing, "/").await.browser());
    let switched = both(imported.get(&beside, "/login/8").await.browser());
    for app in [&beside, &importing] {
        assert_eq!(switched.get(app, "/").await.body, "8");
    }
    assert_eq!(second.0.revoke_all(8).await.unwrap(), 1);
    for browser in [old.clone(), imported, switched] {
        assert_eq!(browser.get(&beside, "/").await.body, "");
    }
}
