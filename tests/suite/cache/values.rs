//! Odd values, keys and settings, and errors as responses.

use std::{convert::Infallible, time::Duration};

use axum::{
    Router,
    body::Body,
    extract::{Path, State},
    http::Request,
};
use cloakroom::{
    Error, ErrorKind, Store,
    cache::{Cache, Shards},
};
use futures_util::future::join_all;
use http_body_util::BodyExt;
use tower::ServiceExt;

use super::support::*;
use crate::support::{Logs, Server};

#[tokio::test]
async fn a_value_of_another_type_is_a_miss_and_is_replaced() {
    let (store, database) = (Store::memory(), Database::default());
    get(&builder(store.clone()).build().unwrap(), 1, 7).await;
    let cache = Cache::<Vec<String>>::builder(store, "orders").build().unwrap();
    let rows = vec!["tea".to_owned(); 100];
    for _ in 0..2 {
        let load = || database.query(Ok::<_, Infallible>(Some(rows.clone())));
        let reads = join_all([1; 10].map(|key| cache.get_or_load(key, load))).await;
        assert!(reads.into_iter().all(|read| read.unwrap().as_ref() == Some(&rows)));
    }
    assert_eq!(database.queries(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_value_that_cannot_be_cached_is_still_returned() {
    let cache =
        Cache::<Vec<f64>>::builder(Store::memory(), "series").max_value_size(20).build().unwrap();
    for (value, queries) in [(vec![1.5; 10], 2), (vec![f64::INFINITY], 20)] {
        let database = Database::default();
        for _ in 0..2 {
            let load = || database.query(Ok::<_, Infallible>(Some(value.clone())));
            let reads = join_all([1; 10].map(|key| cache.get_or_load(key, load))).await;
            assert!(reads.into_iter().all(|read| read.unwrap().as_ref() == Some(&value)));
            tokio::time::sleep(SECOND).await;
        }
        assert_eq!(database.queries(), queries);
    }
}

#[tokio::test]
async fn a_write_too_large_to_cache_removes_the_old_row() {
    let cache = builder(Store::memory()).max_value_size(2).build().unwrap();
    put(&cache, 1, 1).await;
    put(&cache, 1, 1000).await;
    assert_eq!(get(&cache, 1, 1000).await, 1000);
}

#[tokio::test]
async fn a_corrupt_entry_is_a_miss_and_a_newer_one_is_left_alone() {
    let server = Server::start();
    let cache = builder(connect(&server).await).build().unwrap();
    server.run::<()>("SET cache:orders:1 junk");
    assert_eq!((get(&cache, 1, 1).await, get(&cache, 1, 2).await), (1, 1));

    server.run::<()>("SETRANGE cache:orders:1 25 \x02");
    let before: Vec<u8> = server.run("GET cache:orders:1");
    let read = cache.get_or_load(1, || async { Ok::<_, Infallible>(None) }).await;
    assert_eq!(Error::from(read.unwrap_err()).kind(), ErrorKind::NewerFormat);
    assert_eq!(server.run::<Vec<u8>>("GET cache:orders:1"), before);
}

#[tokio::test]
async fn a_handler_answers_errors_with_a_status_and_no_detail() {
    async fn show(
        State(cache): State<Cache<u32>>,
        Path(id): Path<String>,
    ) -> cloakroom::Result<String> {
        let row = cache.get_or_load(&id, || async { id.parse().map(Some) }).await?;
        Ok(format!("{row:?}"))
    }
    let cache = builder(Store::memory()).build().unwrap();
    let app = Router::new().route("/{id}", axum::routing::get(show)).with_state(cache);
    for (id, status, text) in [
        ("7".to_owned(), 200, "Some(7)"),
        ("x".to_owned(), 503, "The service is unavailable. Try again in a moment."),
        ("0".repeat(5000), 200, "Some(0)"),
    ] {
        let request = Request::get(format!("/{id}")).body(Body::empty()).unwrap();
        let response = app.clone().oneshot(request).await.unwrap();
        assert_eq!(response.status(), status);
        assert_eq!(response.into_body().collect().await.unwrap().to_bytes(), text);
    }
}

#[tokio::test]
async fn a_miss_gives_what_a_hit_will() {
    #[derive(serde::Serialize, serde::Deserialize, Debug, PartialEq)]
    struct User {
        nick: Option<Option<u8>>,
        #[serde(skip)]
        password: u8,
    }
    let cache = Cache::<User>::builder(Store::memory(), "users").build().unwrap();
    let select = |nick| async move { Ok::<_, Infallible>(Some(User { nick, password: 7 })) };
    let skipped = Some(User { nick: None, password: 0 });
    for _ in 0..2 {
        assert_eq!(cache.get_or_load(1, || select(None)).await.unwrap(), skipped);
        let uncached = cache.get_or_load(2, || select(Some(None))).await.unwrap();
        assert_eq!(uncached.unwrap().nick, Some(None));
    }
    assert_eq!(cache.write_through(1, || select(None)).await.unwrap(), skipped);
}

#[tokio::test]
async fn long_keys_are_stored_as_hashes() {
    let server = Server::start();
    let cache = builder(connect(&server).await).build().unwrap();
    let read = async |end: &str, row| {
        let load = || async move { Ok::<_, Infallible>(Some(row)) };
        cache.get_or_load("é".repeat(50_000) + end, load).await.unwrap().unwrap()
    };
    assert_eq!([read("a", 1).await, read("b", 2).await, read("a", 3).await], [1, 2, 1]);
    cache.invalidate("é".repeat(50_000) + "a").await.unwrap();
    assert_eq!(
        server.run::<Vec<String>>("KEYS cache:*"),
        ["cache:orders:#MEQSrYXQFPb2EO4tOgsMVlyYA9Nnj9LHkD3NH0wNYw4"]
    );
}

#[tokio::test]
async fn warming_does_not_cache_absence_for_a_key_that_the_database_may_spell_otherwise() {
    let cache = builder(Store::memory()).build().unwrap();
    for (asked, answered) in [(["ada", "Ada"], "ada"), (["bob", "eve"], "Eve"), (["1", "2"], "02")]
    {
        cache.warm(asked, |_| async { Ok::<_, Infallible>([(answered, 7)]) }).await.unwrap();
        let read = cache.get_or_load(asked[1], || async { Ok::<_, Infallible>(Some(7)) });
        assert_eq!(read.await.unwrap(), Some(7));
    }
}

#[tokio::test]
async fn a_loaders_error_cannot_forge_a_line_of_the_log() {
    let (cache, logs) = (builder(Store::memory()).build().unwrap(), Logs::capture());
    let text = format!("no user 'é\n\u{1b}[2J\u{202e}' {}", "x".repeat(9000));
    let failed = cache.get_or_load(1, || async { Err(text) }).await.unwrap_err();
    drop(axum::response::IntoResponse::into_response(failed));
    let logs = logs.text();
    assert!(logs.contains(r"no user 'é\n\u{1b}[2J\u{202e}' x") && logs.len() < 2000, "{logs}");
}

#[cfg(feature = "metrics")]
#[tokio::test]
async fn hits_and_misses_are_counted() {
    use metrics_util::debugging::{DebugValue, DebuggingRecorder};

    let recorder = DebuggingRecorder::new();
    let _recording = metrics::set_default_local_recorder(&recorder);
    let store = Store::memory();
    let local = builder(store.clone()).local_tier(SECOND * 99, 1 << 20).build().unwrap();
    for cache in [&local, &local, &builder(store).build().unwrap()] {
        get(cache, 1, 1).await;
    }
    let counts = recorder.snapshotter().snapshot().into_vec();
    for (name, count) in [("cloakroom_cache_hits_total", 2), ("cloakroom_cache_misses_total", 1)] {
        let key = metrics::Key::from_parts(name, &[("table", "orders")]);
        let found = counts.iter().find(|(found, ..)| *found.key() == key);
        assert_eq!(found.unwrap().3, DebugValue::Counter(count));
    }
}

#[test]
fn bad_settings_name_the_fix() {
    let new = || builder(Store::memory());
    for (builder, fix) in [
        (new().ttl(Duration::ZERO), "ttl is 0s"),
        (new().load_timeout(Duration::MAX), "load_timeout"),
        (new().jitter(10.0), "10% is 0.1"),
        (new().jitter(f64::NAN), "jitter"),
        (new().max_concurrent_loads(0), "max_concurrent_loads"),
        (new().ttl(SECOND).idle_timeout(SECOND * 2), "raise ttl"),
        (new().local_tier(SECOND, 1).idle_timeout(SECOND), "raise idle_timeout"),
        (builder(Shards::new(Vec::<(&str, Store)>::new())), "a name of its own"),
        (
            builder(Shards::new([("a", Store::memory()), ("a", Store::memory())])),
            "a name of its own",
        ),
    ] {
        assert!(builder.build().unwrap_err().to_string().contains(fix), "{fix}");
    }
}
