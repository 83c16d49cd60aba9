//! What the tests share.

mod app;
mod backend;
mod logs;
mod proxy;
mod relay;
mod server;
mod service;
mod topology;

use std::time::{Duration, Instant};

pub use self::{
    app::{App, Both, Browser, Handled, Reply},
    backend::{Backend, Kind},
    logs::Logs,
    proxy::{Harm, Proxy},
    relay::{Network, Relay},
    server::Server,
    service::{Service, Sharding},
    topology::{Cluster, Sentinel},
};

/// Runs each `async fn(&Backend)` once on every kind of store.
macro_rules! on_every_store {
    ($($test:ident),+ $(,)?) => {
        $(on_stores!($test: memory Memory, standalone Standalone, sentinel Sentinel, cluster Cluster);)+
    };
}

/// Runs each `async fn(&Backend)` once on every topology of Redis.
macro_rules! on_every_redis {
    ($($test:ident),+ $(,)?) => {
        $(on_stores!($test: standalone Standalone, sentinel Sentinel, cluster Cluster);)+
    };
}

macro_rules! on_stores {
    ($test:ident: $($name:ident $kind:ident),+) => {
        mod $test {
            $(
                #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
                async fn $name() {
                    super::$test(&$crate::support::Backend::new($crate::support::Kind::$kind)).await;
                }
            )+
        }
    };
}

/// Far longer than anything should take, even on a busy machine.
const PATIENCE: Duration = Duration::from_secs(60);

/// Waits until `condition` holds, and fails the test if it never does.
pub async fn eventually(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    let start = Instant::now();
    while !condition().await {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

/// The same, for code that is not async.
pub fn block_until(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}
