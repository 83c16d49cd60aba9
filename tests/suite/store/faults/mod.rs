//! App instances under load while Redis fails, and a checker of what they were told.
//!
//! These tests are in two binaries. In `suite` they are short and judge no recovery time, since
//! the machine may be busy. In `faults` they run one at a time, longer, and against the clock.

mod cluster;
mod contention;
mod instance;
mod ledger;
mod load;
mod network;
mod outage;
mod overload;
mod resharding;
mod sentinel;
mod standalone;

use std::time::Duration;

use cloakroom::{Sessions, Store};
use tokio::sync::{Mutex, MutexGuard};

use crate::support::App;

const STRICT: bool = matches!(env!("CARGO_CRATE_NAME").as_bytes(), b"faults");

const SECOND: Duration = Duration::from_secs(1);
/// The store's default.
const TIMEOUT: Duration = SECOND;
/// For where no request may fail.
const SAFE_TIMEOUT: Duration = if STRICT { TIMEOUT } else { Duration::from_secs(30) };
/// What the scheduler may add to a request's time.
const SLACK: Duration = Duration::from_millis(if STRICT { 250 } else { 15_000 });
/// How long a state is kept up, so that the load meets it often.
const HOLD: Duration = Duration::from_millis(if STRICT { 3000 } else { 300 });

/// Keeps tests that measure time from disturbing each other.
pub async fn alone() -> Option<MutexGuard<'static, ()>> {
    static TURN: Mutex<()> = Mutex::const_new(());
    if STRICT { Some(TURN.lock().await) } else { None }
}

/// Prints a figure, past the test runner's capture.
#[expect(clippy::explicit_write, reason = "the runner would capture eprintln")]
pub fn figure(text: std::fmt::Arguments<'_>) {
    use std::io::Write;
    if STRICT {
        let test = std::thread::current().name().unwrap_or_default().to_owned();
        writeln!(std::io::stderr(), "{}: {text}", test.trim_start_matches("faults::")).unwrap();
    }
}

#[track_caller]
fn within(limit: Duration, what: &str, took: Duration) {
    figure(format_args!("{what}: {} ms (limit {} ms)", took.as_millis(), limit.as_millis()));
    assert!(!STRICT || took <= limit, "{what} took {took:?}");
}

async fn connect(url: &str, timeout: Duration) -> Store {
    Store::builder().timeout(timeout).connect(url).await.unwrap()
}

fn app(store: Store) -> App {
    App(Sessions::builder(store).build().unwrap())
}
