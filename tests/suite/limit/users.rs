//! Counting by the signed-in user.

use axum::{Router, extract::Path, routing::get};
use cloakroom::{
    Error, Session, Sessions, Store,
    limit::{RateLimitLayer, RateLimitLayerBuilder},
};
use futures_util::FutureExt;
use http::{HeaderMap, Request};
use tower::ServiceExt;

use super::{
    DAY,
    layer::{expect, send},
    limiter,
};
use crate::support::{Backend, Server, eventually};

fn by_user(store: &Store) -> RateLimitLayerBuilder {
    RateLimitLayer::builder(limiter(store.clone(), 1, DAY)).no_proxy().by_user()
}

fn app(store: &Store, limit: RateLimitLayerBuilder) -> Router {
    let login = async |session: Session, Path(user): Path<String>| session.login(user).await;
    let hello = async |session: Session, headers: HeaderMap| {
        if headers.contains_key("x-read") {
            // Even a handler that ignores the failure must not answer 200.
            let _ = session.user().await;
        }
    };
    Router::new()
        .route("/", get(hello))
        .layer(limit.build().unwrap())
        .route("/login/{user}", get(login))
        .layer(Sessions::builder(store.clone()).build().unwrap().layer())
}

/// Gives the cookie of a new session of `user`.
async fn login(app: &Router, user: &str) -> String {
    let request = Request::get(format!("/login/{user}")).body(String::new()).unwrap();
    let response = app.clone().oneshot(request).await.unwrap();
    response.headers()["set-cookie"].to_str().unwrap().split(';').next().unwrap().to_owned()
}

on_every_store!(a_user_has_one_bucket_on_all_devices_and_others_count_by_address);

async fn a_user_has_one_bucket_on_all_devices_and_others_count_by_address(backend: &Backend) {
    let store = backend.store().await;
    let app = app(&store, by_user(&store).deny_keys(["eve"]));
    let (phone, laptop) = (login(&app, "ann").await, login(&app, "ann").await);
    let (other, eve) = (login(&app, "ip=192.0.2.1").await, login(&app, "eve").await);

    expect(&app, &[("192.0.2.1", &[("cookie", &phone)], 200)]).await;
    expect(&app, &[("192.0.2.2", &[("cookie", &laptop)], 429)]).await;
    expect(&app, &[("192.0.2.1", &[("cookie", &other)], 200)]).await;
    expect(&app, &[("192.0.2.1", &[("cookie", &eve)], 403)]).await;
    expect(&app, &[("192.0.2.1", &[], 200), ("192.0.2.1", &[], 429)]).await;
}

on_every_redis!(a_users_key_hides_the_id_and_what_version_1_counted_carries_over);

async fn a_users_key_hides_the_id_and_what_version_1_counted_carries_over(backend: &Backend) {
    let store = backend.store().await;
    let app = app(&store, by_user(&store));
    let (abc, bob) = (login(&app, "abc").await, login(&app, "bob").await);
    expect(&app, &[("192.0.2.1", &[("cookie", &abc)], 200)]).await;
    let hashed = format!("{}:limit:api:user=ungWv48Bz-pBQUDeXa4iIw#2", backend.namespace);
    assert_eq!(backend.keys("limit:*"), [hashed]);

    for name in ["user=bob", "ip=192.0.2.1", "ip=2001-db8-0-1--"] {
        let key = format!("{}:limit:api:{name}", backend.namespace);
        backend.query::<()>(&redis::Cmd::set(key, super::stored::VERSION_1));
    }
    expect(&app, &[("192.0.2.2", &[("cookie", &bob)], 429)]).await;
    expect(&app, &[("192.0.2.1", &[], 429), ("2001:db8:0:1::1", &[], 429)]).await;
}

#[tokio::test]
async fn in_an_outage_a_user_counts_by_address_and_only_a_use_of_the_session_fails() {
    let server = Server::start();
    let store = Store::connect(server.url()).await.unwrap();
    let (app, strict) =
        (app(&store, by_user(&store)), app(&store, by_user(&store).deny_keys(["eve"])));
    let cookie = login(&app, "ann").await;
    let ann = [("cookie", &*cookie)];
    server.kill();

    expect(&app, &[("192.0.2.1", &ann, 200), ("192.0.2.1", &[], 429)]).await;
    expect(&app, &[("192.0.2.2", &[ann[0], ("x-read", "")], 503)]).await;
    expect(&strict, &[("192.0.2.3", &ann, 503), ("192.0.2.3", &[], 200)]).await;
}

#[tokio::test]
async fn users_stop_waiting_for_a_frozen_redis_and_get_their_buckets_back() {
    let server = Server::start();
    let store = Store::connect(server.url()).await.unwrap();
    let app = app(&store, by_user(&store));
    let cookie = login(&app, "ann").await;
    let ann = [("cookie", &*cookie)];
    expect(&app, &[("192.0.2.1", &ann, 200)]).await;
    server.freeze();

    expect(&app, &[("192.0.2.2", &ann, 200)]).await;
    assert_eq!(send(&app, "192.0.2.3", &ann).now_or_never().expect("no waiting").status(), 200);

    server.thaw();
    let mut addresses = (0..).map(|number: u32| std::net::Ipv4Addr::from(number).to_string());
    eventually("the user's empty bucket counts again", async || {
        send(&app, &addresses.next().unwrap(), &ann).await.status() == 429
    })
    .await;
}

#[tokio::test]
async fn a_missing_session_layer_is_an_error_that_names_the_fix() {
    let layer = by_user(&Store::memory()).build().unwrap();
    let response =
        send(&Router::new().route("/", get("hello")).layer(layer), "192.0.2.1", &[]).await;
    assert_eq!(response.status(), 500);
    assert!(response.extensions().get::<Error>().unwrap().to_string().contains("sessions.layer()"));
}
