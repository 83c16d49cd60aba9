//! What the layer and the extractors answer.

use axum::{
    Json, Router,
    body::Body,
    http::{Method, Request, StatusCode},
    response::AppendHeaders,
    routing::{any, get},
};
use cloakroom::{ReturnTo, Session, SessionSettings, Sessions, SessionsBuilder, SignedIn, Store};
use tower::ServiceExt;

use crate::support::{App, Both, Browser};

fn app(configure: impl FnOnce(SessionsBuilder) -> SessionsBuilder) -> App {
    App(configure(Sessions::builder(Store::memory())).build().unwrap())
}

#[tokio::test]
async fn no_cdn_may_store_a_response_that_carries_an_id() {
    let names = [
        "cdn-cache-control",
        "cloudflare-cdn-cache-control",
        "surrogate-control",
        "x-accel-expires",
    ];
    let cached = || AppendHeaders(names.map(|name| (name, "max-age=60")));
    let app = app(|builder| builder);
    let reply = app
        .call(&Browser::default(), async |session| {
            Ok(session.insert("n", 1).await.map(|()| cached())?)
        })
        .await;
    assert!(names.iter().all(|name| reply.header(name).is_empty()), "{reply:?}");
    let reply = app.call(&reply.browser(), async |_| Ok(cached())).await;
    assert!(names.iter().all(|name| reply.header(name) == ["max-age=60"]));
}

#[tokio::test]
async fn a_replaced_response_keeps_cors_and_security_headers_and_no_others() {
    let kept = [
        "access-control-allow-origin",
        "content-security-policy",
        "strict-transport-security",
        "x-frame-options",
    ];
    let dropped = ["location", "set-cookie", "etag", "content-encoding", "x-order-number"];
    let app = app(|builder| builder);
    let browser = app.visitor().await;
    let late = async |Both { native, .. }| {
        native.insert("n", 1).await?;
        app.call(&browser, async |session| Ok(session.logout().await?)).await.ok();
        Ok(AppendHeaders(kept.into_iter().chain(dropped).map(|name| (name, "x"))))
    };
    let reply = app.both(&browser, late).await.leaves_cookie(StatusCode::CONFLICT);
    assert!(kept.iter().all(|name| reply.header(name) == ["x"]), "{reply:?}");
    assert!(dropped.iter().all(|name| reply.header(name).is_empty()), "{reply:?}");
}

#[tokio::test]
async fn an_app_renders_errors_in_its_own_format() {
    let app =
        app(|builder| builder.max_size(20).render_errors(|error| Json(error.status().as_u16())));
    let too_large =
        async |tower: cloakroom::tower_sessions::Session| tower.insert("n", [0; 20]).await.unwrap();
    let router = Router::new()
        .route("/401", get(async |_: SignedIn| ()))
        .route("/400", get(async |session: Session| session.login("").await))
        .route("/413", get(too_large))
        .layer(app.0.layer());
    for status in ["401", "400", "413"] {
        let reply = Browser::default().get(&router, &format!("/{status}")).await;
        assert_eq!((reply.status.as_str(), &*reply.body), (status, status));
        assert_eq!(reply.header("content-type"), ["application/json"]);
    }
}

fn site() -> Router {
    let sign_in =
        async |session: Session, back: ReturnTo| session.login("ada").await.map(|()| back);
    let orders = Router::new().route("/orders", any(async |_: SignedIn| ()));
    let sessions = app(|builder| builder.sign_in_url("/login?lang=en")).0;
    Router::new().route("/login", get(sign_in)).nest("/shop", orders).layer(sessions.layer())
}

#[tokio::test]
async fn signing_in_leads_back_to_the_page_but_never_to_another_origin() {
    let (site, browser) = (site(), Browser::with("accept", "text/html,application/json;q=0.1"));
    let turned_away = browser.get(&site, "/shop/orders?page=2&q=a%26b").await;
    let back = browser.get(&site, turned_away.header("location")[0]).await;
    assert_eq!(
        (back.status, back.header("location")),
        (StatusCode::SEE_OTHER, vec!["/shop/orders?page=2&q=a%26b"])
    );

    for next in [
        "//evil.example",
        "https://evil.example/",
        "/%5Cevil.example",
        "/%09/evil.example",
        "/.//evil.example",
        "javascript:1",
    ] {
        assert_eq!(
            browser.get(&site, &format!("/login?next={next}")).await.header("location"),
            ["/"],
            "{next}"
        );
    }
}

#[tokio::test]
async fn a_form_leads_back_to_the_page_that_it_was_on() {
    for (referer, location) in [
        ("https://shop.test/cart?a=1", "/login?lang=en&next=%2Fcart%3Fa%3D1"),
        ("https://evil.example/cart", "/login?lang=en"),
    ] {
        let request =
            Request::post("/shop/orders").header("host", "shop.test").header("referer", referer);
        let response = site().oneshot(request.body(Body::empty()).unwrap()).await.unwrap();
        assert_eq!(response.headers()["location"], location);
    }
}

#[tokio::test]
async fn scripts_get_a_401_in_place_of_the_sign_in_page() {
    let scripts = [
        ("accept", "application/json"),
        ("sec-fetch-mode", "cors"),
        ("x-requested-with", "XMLHttpRequest"),
        ("hx-request", "true"),
    ];
    for (name, value) in scripts {
        let script = Browser::with(name, value)
            .and("host", "shop.test")
            .and("hx-current-url", "https://shop.test/cart");
        let reply = script.get(&site(), "/shop/orders").await;
        assert_eq!(reply.status, StatusCode::UNAUTHORIZED);
        assert_eq!(
            reply.header("hx-redirect") == ["/login?lang=en&next=%2Fcart"],
            name == "hx-request"
        );
    }
}

#[tokio::test]
async fn a_head_request_uses_up_no_flash_and_any_number_comes_back() {
    let app = app(|builder| builder);
    let browser = app
        .call(&Browser::default(), async |session| Ok(session.flash(u128::MAX).await?))
        .await
        .browser();
    app.call(&browser, async |session| Ok(session.flash(1).await?)).await.ok();
    let show = async |session: Session| session.take_flashes::<u128>().await.map(Json);
    let router = Router::new().route("/", get(show)).layer(app.0.layer());
    let mut head = browser.request("/");
    *head.method_mut() = Method::HEAD;
    assert_eq!(router.clone().oneshot(head).await.unwrap().status(), StatusCode::OK);

    assert_eq!(browser.get(&router, "/").await.body, format!("[{},1]", u128::MAX));
    assert_eq!(browser.get(&router, "/").await.body, "[]");
}

#[tokio::test]
async fn settings_come_from_a_file_and_a_typo_is_an_error() {
    let read = serde_json::from_str::<SessionSettings>;
    let settings = r#"{"idle_timeout": "2h", "persistent_cookie": true, "cookie": {"name": "id", "same_site": "Strict"}}"#;
    let app = app(|builder| builder.max_size(20).settings(read(settings).unwrap()));
    let cookie = app
        .call(&Browser::default(), async |session| Ok(session.insert("n", 1).await?))
        .await
        .cookie()
        .unwrap();
    assert_eq!((cookie.name(), cookie.same_site()), ("id", Some(cloakroom::SameSite::Strict)));
    assert!((7190..=7200).contains(&cookie.max_age().unwrap().whole_seconds()));
    assert!(app.0.test_session().insert("n", [0; 20]).await.is_err());
    for typo in [
        r#"{"idle_timout": "2h"}"#,
        r#"{"idle_timeout": 7200}"#,
        r#"{"cookie": {"secure": false}}"#,
    ] {
        assert!(read(typo).is_err(), "{typo}");
    }
}

/// axum moves a handler's whole future several times for each request.
#[tokio::test]
async fn no_call_makes_its_handlers_future_large() {
    let app = app(|builder| builder);
    let sizes = async |session: cloakroom::Session| {
        Ok([
            size_of_val(&session.get::<u8>("a")),
            size_of_val(&session.insert("a", 1)),
            size_of_val(&session.update("a", |_| 1)),
            size_of_val(&session.cycle_id()),
            size_of_val(&session.login("ada")),
            size_of_val(&session.reauthenticated()),
            size_of_val(&session.logout()),
        ])
    };
    let sizes = app.look(&Browser::default(), sizes).await;
    assert!(sizes.iter().all(|size| *size < 1024), "{sizes:?}");
}
