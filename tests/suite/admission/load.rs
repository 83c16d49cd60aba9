//! The two limits, and the places under them.

use std::time::Duration;

use axum::{Router, routing::get};
use cloakroom::{
    ErrorKind, Sessions, Store,
    admission::{AdmissionLayer, AdmissionLayerBuilder},
};
use tokio::task::JoinSet;

use super::instance::Instance;
use crate::support::{Browser, eventually};

fn builder() -> AdmissionLayerBuilder {
    AdmissionLayer::builder(&Sessions::builder(Store::memory()).build().unwrap())
}

#[tokio::test]
async fn newcomers_stop_when_it_is_busy_and_everyone_when_it_is_full() {
    let instance =
        Instance::with(Store::memory(), |builder| builder.retry_after(Duration::from_millis(2500)));
    let (known, newcomer) = (instance.visitor().await, Browser::default());
    let busy = instance.busy().await;

    let refusal = instance.get(&newcomer, "/insert").await;
    assert_eq!((refusal.status.as_u16(), refusal.header("retry-after")), (503, vec!["3"]));
    assert_eq!(refusal.cookie(), None);
    assert!(instance.admits(&known).await);

    let full = [instance.hold(&known).await, instance.hold(&known).await];
    assert!(!instance.admits(&known).await);

    drop((busy, full));
    eventually("cancelled requests free their places", async || instance.layer.in_flight() == 0)
        .await;
    assert!(instance.admits(&newcomer).await);
}

#[tokio::test]
async fn a_panic_frees_its_place() {
    let instance = Instance::new(Store::memory());
    let app = instance.app.clone();
    let request = tokio::spawn(async move { Browser::default().get(&app, "/panic").await });
    assert!(request.await.unwrap_err().is_panic());
    assert_eq!(instance.layer.in_flight(), 0);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_rush_of_newcomers_gets_exactly_half_the_places_by_default() {
    let sessions = Sessions::builder(Store::memory()).build().unwrap();
    let layer = AdmissionLayer::builder(&sessions).max_in_flight(200).build().unwrap();
    let app = Router::new().route("/", get(std::future::pending::<()>));
    let app = app.layer(layer.clone()).layer(sessions.layer());
    let mut requests = JoinSet::new();
    for app in vec![app; 400] {
        requests.spawn(async move { Browser::default().get(&app, "/").await });
    }
    let mut refused = 0;
    eventually("every request is refused or in flight", async || {
        refused += std::iter::from_fn(|| requests.try_join_next()).count();
        refused + layer.in_flight() == 400
    })
    .await;
    assert_eq!(layer.in_flight(), 100);
}

#[tokio::test]
async fn a_missing_session_layer_is_an_error_that_names_the_fix() {
    let app = Router::new().route("/", get("hello")).layer(builder().build().unwrap());
    let response = tower::ServiceExt::oneshot(app, Browser::default().request("/")).await.unwrap();
    let error = response.extensions().get::<cloakroom::Error>().unwrap();
    assert!(error.to_string().contains("sessions.layer()"));
}

#[test]
fn a_wrong_setting_is_named() {
    for (builder, setting) in [
        (builder().max_in_flight(0), "max_in_flight"),
        (builder().busy_at(2000), "busy_at"),
        (builder().capacity(0), "capacity"),
        (builder().capacity(u64::MAX), "capacity"),
        (builder().merge_every(Duration::ZERO), "merge_every"),
        (builder().known_for(Duration::ZERO), "known_for"),
        (builder().known_for(Duration::MAX), "known_for"),
        (builder().retry_after(Duration::MAX), "retry_after"),
    ] {
        let error = builder.build().unwrap_err();
        assert!(
            error.kind() == ErrorKind::Config && error.to_string().starts_with(setting),
            "{error}"
        );
    }
}
