//! What the store's tests share.

use std::time::Duration;

use cloakroom::{Sessions, Store, StoreBuilder};
use rand::distr::{Alphanumeric, SampleString};

use crate::support::{App, Browser, Server, eventually};

pub const HOUR: Duration = Duration::from_secs(3600);

/// With a timeout that a busy machine does not reach. Replicas then get two seconds to confirm.
pub fn patient() -> StoreBuilder {
    Store::builder().timeout(Duration::from_secs(30))
}

pub async fn app_at(url: &str) -> App {
    App(Sessions::builder(patient().connect(url).await.unwrap()).build().unwrap())
}

pub async fn log_out(app: &App, browser: &Browser) {
    app.call(browser, async |session| Ok(session.logout().await?)).await.ok();
}

/// Text that does not compress.
pub fn noise(length: usize) -> String {
    Alphanumeric.sample_string(&mut rand::rng(), length)
}

/// A number in the answer to `INFO`, such as `cmdstat_wait:calls=`. It is zero if it is missing.
pub fn stat(server: &Server, name: &str) -> usize {
    let info: String = server.run("INFO everything");
    let value = info.lines().find_map(|line| line.strip_prefix(name));
    value.map_or(0, |rest| rest.split(',').next().unwrap().parse().unwrap())
}

pub async fn replicas_confirm(master: &Server, count: usize) {
    // Until something has been replicated, `WAIT` counts a replica that has confirmed nothing.
    let confirm = async || {
        let write = ["SET x 1".into(), "DEL x".into(), format!("WAIT {count} 200")];
        master.run_all::<redis::Value>(write)[2] == redis::Value::Int(count as i64)
    };
    for _ in 0..2 {
        eventually("the replicas confirm a write", &confirm).await;
    }
}
