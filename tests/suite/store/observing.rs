//! Spans and metrics.

use cloakroom::Sessions;

use super::start_up::patient;
use crate::support::{App, Logs, Server};

/// Signs in, reads, writes behind a conflict, signs out, and fails to read. Gives the id.
async fn work() -> String {
    let server = Server::start();
    let app =
        App(Sessions::builder(patient().connect(server.url()).await.unwrap()).build().unwrap());
    let ada = app.member("ada").await;
    let late = app.pause(&ada, async |both| Ok(both.native.insert("a", 1).await?)).await;
    app.call(&ada, async |session| Ok(session.insert("b", 2).await?)).await.ok();
    late.resume().await.ok();
    app.call(&ada, async |session| Ok(session.logout().await?)).await.ok();
    server.kill();
    assert_eq!(app.call(&ada, async |session| Ok(drop(session.user().await?))).await.status, 503);
    ada.id().to_owned()
}

#[tokio::test]
async fn each_operation_has_a_span_that_holds_no_key() {
    let logs = Logs::capture();
    let id = work().await;
    let text = logs.text();
    for words in
        [r#"redis{op="read" server=127"#, r#"op="write""#, r#"op="critical""#, "error=cannot"]
    {
        assert!(text.contains(words), "{words} is not in {text}");
    }
    assert!(!text.contains(&id) && !text.contains("session:data"), "{text}");
}

#[cfg(feature = "metrics")]
#[tokio::test]
async fn operations_are_timed_and_failures_counted() {
    use metrics_util::debugging::{DebugValue, DebuggingRecorder};

    let recorder = DebuggingRecorder::new();
    let _guard = metrics::set_default_local_recorder(&recorder);
    work().await;
    let recorded = recorder.snapshotter().snapshot().into_vec();
    let count = |name: &str, label: Option<&str>| {
        let fits = |key: &metrics::Key| {
            key.name() == name && key.labels().next().map(|label| label.value()) == label
        };
        match recorded.iter().find(|(key, ..)| fits(key.key())) {
            Some((.., DebugValue::Counter(count))) => *count,
            Some((.., DebugValue::Histogram(times))) => times.len() as u64,
            _ => 0,
        }
    };
    for op in ["read", "write", "critical"] {
        assert!(count("cloakroom_redis_seconds", Some(op)) > 0, "{op}");
    }
    assert!(count("cloakroom_redis_errors_total", Some("refused")) > 0);
    assert!(count("cloakroom_redis_faults_total", Some("refused")) > 0);
    assert_eq!(count("cloakroom_redis_connections_total", None), 2);
    assert_eq!(count("cloakroom_conflicts_total", None), 1);
}
