//! Several kinds of session on one store, and layers inside each other.

use axum::{Router, http::StatusCode, middleware::from_fn, routing::get};
use cloakroom::{CookieSettings, Session, Sessions, SessionsBuilder, Store, Transport};

use crate::support::{App, Browser};

type Configure = fn(SessionsBuilder) -> SessionsBuilder;

#[tokio::test]
async fn one_apps_id_opens_nothing_in_another() {
    type Present = fn(&str) -> Browser;
    let admins: [(Configure, Present); 4] = [
        (
            |admin| admin.cookie(CookieSettings::new().name("admin")),
            |id| Browser::with("cookie", format!("admin={id}")),
        ),
        (
            |admin| admin.cookie(CookieSettings::new().path("/admin")),
            |id| Browser::with("cookie", format!("__Secure-session={id}")),
        ),
        (|admin| admin.transport(Transport::Header), |id| Browser::with("x-auth-token", id)),
        (
            |admin| admin.table("admin"),
            |id| Browser::with("cookie", format!("__Host-session={id}")),
        ),
    ];
    for (configure, present) in admins {
        let store = Store::memory();
        let shop = App(Sessions::builder(store.clone()).build().unwrap());
        let admin = App(configure(Sessions::builder(store)).build().unwrap());
        let customer = shop.member("1").await;
        let disguised = present(customer.id());

        assert_eq!((admin.user(&disguised).await, admin.name(&disguised).await), (None, None));
        admin.call(&disguised, async |session| Ok(session.logout().await?)).await.ok();
        assert!(admin.0.open(customer.id()).await.unwrap().is_none());
        assert!(shop.user(&customer).await.is_some());
    }
}

#[tokio::test]
async fn a_table_has_users_of_its_own_and_can_be_shared_on_purpose() {
    let store = Store::memory();
    let app = |table, transport| {
        App(Sessions::builder(store.clone()).table(table).transport(transport).build().unwrap())
    };
    let (shop, api, admin) = (
        app("shop", Transport::Cookie),
        app("shop", Transport::Header),
        app("admin", Transport::Cookie),
    );
    let (customer, boss) = (shop.member("1").await, admin.member("1").await);

    assert!(api.user(&Browser::with("x-auth-token", customer.id())).await.is_some());
    assert_eq!(api.0.revoke_all("1").await.unwrap(), 1);
    assert_eq!((shop.user(&customer).await, admin.user(&boss).await.as_deref()), (None, Some("1")));
    assert!(Sessions::builder(store).table("").build().is_err());
}

#[tokio::test]
async fn the_same_layer_twice_gives_one_session() {
    let store = Store::memory();
    let app = App(Sessions::builder(store.clone()).build().unwrap());
    let other =
        Sessions::builder(store).cookie(CookieSettings::new().name("other")).build().unwrap();
    let outer = async |session: Session, request, next: axum::middleware::Next| {
        session.insert("outer", true).await.unwrap();
        next.run(request).await
    };
    let inner =
        async |session: Session| session.insert("inner", session.get::<bool>("outer").await?).await;
    let routes = Router::new().route("/", get(inner)).layer(app.0.layer());
    for routes in [routes.clone(), routes.layer(other.layer())] {
        let reply =
            Browser::default().get(&routes.layer(from_fn(outer)).layer(app.0.layer()), "/").await;
        assert_eq!((reply.status, reply.header("set-cookie").len()), (StatusCode::OK, 1));
        assert_eq!(app.get(&reply.browser(), "inner").await, Some(true));
    }
}
