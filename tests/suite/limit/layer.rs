//! The tower layer.

use std::{convert::Infallible, net::SocketAddr, time::Duration};

use axum::{Router, body::Body, extract::ConnectInfo, response::Response, routing::get};
use cloakroom::{
    Error, ErrorKind, Store,
    limit::{ProxyHeader, RateLimitLayer, RateLimitLayerBuilder, RateLimiter},
};
use http::{HeaderName, Request, request::Parts};
use tower::{Layer, ServiceExt, service_fn};

use super::{DAY, limiter};
use crate::support::{Backend, Logs};

type Headers<'a> = &'a [(&'a str, &'a str)];

const XFF: &str = "x-forwarded-for";

fn one_a_day() -> RateLimitLayerBuilder {
    RateLimitLayer::builder(limiter(Store::memory(), 1, DAY)).no_proxy()
}

fn app(builder: RateLimitLayerBuilder) -> Router {
    Router::new().route("/", get("hello")).layer(builder.build().unwrap())
}

fn api_key(request: &Parts) -> Option<String> {
    Some(request.headers.get("x-api-key")?.to_str().ok()?.to_owned())
}

pub(super) async fn send(app: &Router, peer: &str, headers: Headers<'_>) -> Response {
    let peer = SocketAddr::new(peer.parse().unwrap(), rand::random());
    let request = Request::get("/").extension(ConnectInfo(peer));
    let request =
        headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
    app.clone().oneshot(request.body(Body::empty()).unwrap()).await.unwrap()
}

/// Sends each request in turn, and checks its status.
pub(super) async fn expect(app: &Router, steps: &[(&str, Headers<'_>, u16)]) {
    for (peer, headers, status) in steps {
        assert_eq!(send(app, peer, headers).await.status(), *status, "{peer} {headers:?}");
    }
}

fn lines<'a>(response: &'a Response, name: &str) -> Vec<&'a str> {
    response.headers().get_all(name).iter().map(|line| line.to_str().unwrap()).collect()
}

#[tokio::test(start_paused = true)]
async fn responses_tell_the_quota_and_how_long_to_wait() {
    let app =
        app(RateLimitLayer::builder(limiter(Store::memory(), 2, Duration::from_secs(60)))
            .no_proxy());
    for (status, left, retry_after) in [(200, 1, None), (200, 0, None), (429, 0, Some("30"))] {
        let response = send(&app, "192.0.2.1", &[]).await;
        assert_eq!(response.status(), status);
        assert_eq!(lines(&response, "ratelimit-policy"), [r#""api";q=2;w=60"#]);
        assert_eq!(lines(&response, "ratelimit"), [format!(r#""api";r={left};t=30"#)]);
        assert_eq!(lines(&response, "retry-after"), retry_after.as_slice());
    }
    tokio::time::advance(Duration::from_millis(29_500)).await;
    assert_eq!(lines(&send(&app, "192.0.2.1", &[]).await, "retry-after"), ["1"]);
}

#[tokio::test]
async fn stacked_limits_each_add_a_well_formed_item() {
    let odd = RateLimiter::builder(Store::memory(), "é\"\r\n").quota(5, Duration::from_millis(100));
    let outer = RateLimitLayer::builder(odd.build().unwrap()).no_proxy().build().unwrap();
    let response = send(&app(one_a_day()).layer(outer), "192.0.2.1", &[]).await;
    let policies = [r#""api";q=1;w=86400"#, r#""%C3%A9%22%0D%0A";q=50;w=1"#];
    assert_eq!(lines(&response, "ratelimit-policy"), policies);
}

#[tokio::test]
async fn a_client_is_an_ipv4_address_or_an_ipv6_prefix() {
    let steps: &[(_, Headers, _)] = &[
        ("192.0.2.1", &[], 200),
        ("::ffff:192.0.2.1", &[], 429),
        ("::ffff:192.0.2.2", &[], 200),
        ("2001:db8:0:1::1", &[], 200),
        ("2001:db8:0:1:ffff::2", &[], 429),
        ("2001:db8:0:ff::1", &[], 429),
        ("2001:db8:0:100::1", &[], 200),
    ];
    expect(&app(one_a_day()), steps).await;
    let narrow = app(one_a_day().ipv6_prefix(64));
    expect(&narrow, &[("2001:db8:0:1::1", &[], 200), ("2001:db8:0:2::1", &[], 200)]).await;
}

#[tokio::test]
async fn an_ipv4_client_behind_nat64_or_a_tunnel_counts_as_itself() {
    let steps: &[(_, Headers, _)] = &[
        ("64:ff9b::192.0.2.1", &[], 200),
        ("64:ff9b::192.0.2.2", &[], 200),
        ("192.0.2.1", &[], 429),
        ("2002:c000:201:ff00::1", &[], 429),
        ("2001:0:c633:6401:0:1234:3fff:fdfd", &[], 429),
        ("64:ff9b:1::192.0.2.3", &[], 200),
        ("64:ff9b:1::192.0.2.4", &[], 200),
        ("64:ff9b::192.0.2.66", &[], 403),
    ];
    expect(&app(one_a_day().deny(["192.0.2.66"])), steps).await;
}

#[tokio::test]
async fn with_no_proxy_forwarding_headers_are_ignored_and_a_likely_proxy_is_logged() {
    let logs = Logs::capture();
    let forged = [(XFF, "192.0.2.9"), ("forwarded", "for=192.0.2.9"), ("x-real-ip", "192.0.2.9")];
    let steps: &[(_, Headers, _)] =
        &[("192.0.2.1", &forged, 200), ("127.0.0.1", &[], 200), ("127.0.0.1", &forged, 429)];
    expect(&app(one_a_day()), steps).await;
    assert!(logs.text().contains("not in trust_proxies address=127.0.0.1"));
}

#[tokio::test]
async fn a_proxy_that_sends_no_header_is_an_error_that_names_the_fix() {
    let behind = || one_a_day().trust_proxies(ProxyHeader::XForwardedFor, ["10.0.0.0/8"]);
    for builder in [behind(), behind().allow(["10.0.0.0/8"]), behind().deny(["192.0.2.1"])] {
        let response = send(&app(builder), "10.0.0.1", &[("x-real-ip", "192.0.2.1")]).await;
        assert_eq!(response.status(), 500);
        let error = response.extensions().get::<Error>().unwrap().to_string();
        assert!(error.contains("10.0.0.1 sent no x-forwarded-for header"), "{error}");
    }
}

#[tokio::test]
async fn allowing_the_proxies_range_exempts_no_one_behind_them() {
    let builder = one_a_day().trust_proxies(ProxyHeader::XForwardedFor, ["10.0.0.0/8"]);
    let app = app(builder.allow(["10.0.0.0/8"]));
    for hop in ["192.0.2.1", "10.0.0.2", "unknown"] {
        expect(&app, &[("10.0.0.1", &[(XFF, hop)], 200), ("10.0.0.1", &[(XFF, hop)], 429)]).await;
    }
}

#[tokio::test]
async fn the_client_is_the_nearest_hop_that_is_not_a_trusted_proxy() {
    let app = app(one_a_day().trust_proxies(ProxyHeader::XForwardedFor, ["10.0.0.0/8"]));
    let steps: &[(_, Headers, _)] = &[
        ("10.0.0.1", &[(XFF, "192.0.2.1")], 200),
        ("10.0.0.1", &[(XFF, "192.0.2.2")], 200),
        ("10.0.0.1", &[(XFF, "192.0.2.9, 192.0.2.1:80 ,10.0.0.2")], 429),
        ("10.0.0.1", &[(XFF, "192.0.2.9"), (XFF, "192.0.2.1"), (XFF, "10.0.0.2")], 429),
        ("::ffff:10.0.0.1", &[(XFF, "192.0.2.1"), ("forwarded", "for=192.0.2.9")], 429),
        ("192.0.2.1", &[(XFF, "192.0.2.9")], 429),
        ("10.0.0.1", &[(XFF, "unknown")], 200),
        ("10.0.0.1", &[(XFF, "192.0.2.9, unknown")], 429),
    ];
    expect(&app, steps).await;
}

#[tokio::test]
async fn other_headers_can_name_the_client() {
    for (header, line) in [
        (ProxyHeader::Forwarded, ("forwarded", "for=192.0.2.9, for=\"[2001:db8::1]:80\"")),
        (ProxyHeader::Other(HeaderName::from_static("x-real-ip")), ("x-real-ip", "2001:db8::1")),
    ] {
        let app = app(one_a_day().trust_proxies(header, ["10.0.0.1"]));
        expect(&app, &[("10.0.0.1", &[line], 200), ("2001:db8::1", &[], 429)]).await;
    }
}

#[tokio::test]
async fn allowed_addresses_are_not_counted_and_denied_ones_are_never_served() {
    let lists = one_a_day()
        .trust_proxies(ProxyHeader::XForwardedFor, ["10.0.0.1"])
        .allow([" 10.0.0.0/8 "])
        .deny(["10.0.0.66", "::ffff:192.0.2.0/120", "2001:DB8::/32"]);
    let steps: &[(_, Headers, _)] = &[
        ("10.0.0.2", &[], 200),
        ("10.0.0.2", &[], 200),
        ("10.0.0.66", &[], 403),
        ("2001:db8:1::1", &[], 403),
        ("10.0.0.1", &[(XFF, "192.0.2.7")], 403),
        ("10.0.0.1", &[(XFF, "unknown")], 403),
    ];
    expect(&app(lists), steps).await;
}

#[tokio::test]
async fn a_closure_keys_requests_and_the_rest_count_by_address() {
    let app = app(one_a_day().by_key(api_key).allow_keys(["ours"]).deny_keys(["stolen"]));
    let steps: &[(_, Headers, _)] = &[
        ("192.0.2.1", &[("x-api-key", "a")], 200),
        ("192.0.2.2", &[("x-api-key", "a")], 429),
        ("192.0.2.2", &[("x-api-key", "ip=192.0.2.1")], 200),
        ("192.0.2.1", &[], 200),
        ("192.0.2.1", &[], 429),
        ("192.0.2.1", &[("x-api-key", "ours")], 200),
        ("192.0.2.1", &[("x-api-key", "ours")], 200),
        ("192.0.2.1", &[("x-api-key", "stolen")], 403),
    ];
    expect(&app, steps).await;
}

on_every_redis!(instances_share_a_limit_and_store_no_readable_token);

async fn instances_share_a_limit_and_store_no_readable_token(backend: &Backend) {
    for status in [200, 429] {
        let limiter = limiter(backend.store().await, 1, DAY);
        let app = app(RateLimitLayer::builder(limiter).no_proxy().by_key(api_key));
        let token = [("x-api-key", "abc")];
        expect(&app, &[("2001:db8::1", &[], status), ("192.0.2.1", &token, status)]).await;
    }
    let key = |key| format!("{}:limit:api:{key}#2", backend.namespace);
    assert_eq!(backend.keys("*"), ["ip=2001-db8--", "key=ungWv48Bz-pBQUDeXa4iIw"].map(key));
}

#[tokio::test]
async fn a_missing_address_is_an_error_that_names_the_fix() {
    let response = app(one_a_day()).oneshot(Request::new(Body::empty())).await.unwrap();
    assert_eq!(response.status(), 500);
    let error = response.extensions().get::<Error>().unwrap().to_string();
    assert!(error.contains("into_make_service_with_connect_info"));
}

#[tokio::test]
async fn any_tower_service_can_be_wrapped_and_a_key_needs_no_address() {
    let inner = service_fn(async |_: Request<()>| {
        Ok::<_, Infallible>(http::Response::new(String::from("hello")))
    });
    let service = one_a_day().by_key(|_| Some("all".into())).build().unwrap().layer(inner);
    let response = service.clone().oneshot(Request::new(())).await.unwrap();
    assert_eq!(axum::body::to_bytes(response.into_body(), 5).await.unwrap(), "hello");
    assert_eq!(service.oneshot(Request::new(())).await.unwrap().status(), 429);
}

#[tokio::test]
async fn wrong_settings_are_named() {
    for (builder, setting) in [
        (RateLimitLayer::builder(limiter(Store::memory(), 1, DAY)), "no_proxy"),
        (one_a_day().allow(["10.0.0.0/33"]), "allow"),
        (one_a_day().deny(["example.com"]), "deny"),
        (one_a_day().trust_proxies(ProxyHeader::Forwarded, [""]), "trust_proxies"),
        (one_a_day().ipv6_prefix(129), "ipv6_prefix"),
        (one_a_day().deny_keys(["a"]), "deny_keys"),
    ] {
        let error = builder.build().unwrap_err();
        assert!(error.kind() == ErrorKind::Config && error.to_string().contains(setting));
    }
}
