//! Work that goes on after the call that started it.

use std::time::Duration;

use futures_util::FutureExt;
use tokio::{
    runtime::Handle,
    sync::Semaphore,
    time::{Instant, sleep, timeout_at},
};

use crate::{Result, outage::is_outage};

const RETRY_PAUSE: Duration = Duration::from_millis(500);
/// With the pause and the store's timeout, these outlast any failover.
const ATTEMPTS: usize = 120;
/// Bounds what an outage piles up. To give a step up is as safe as this instance stopping.
static RETRYING: Semaphore = Semaphore::const_new(10_000);

/// Starts `work` now, and finishes it in a task of its own. On the memory store, which never makes
/// it wait, it is done when this returns.
pub(super) fn start(work: impl Future<Output = ()> + Send + 'static) {
    let Ok(runtime) = Handle::try_current() else { return };
    let mut work = Box::pin(work);
    if work.as_mut().now_or_never().is_none() {
        runtime.spawn(work);
    }
}

/// Starts `work`, and waits for it until `deadline`. It goes on if the caller is dropped.
pub(super) async fn start_and_wait(
    deadline: Instant,
    work: impl Future<Output = ()> + Send + 'static,
) {
    let _ = timeout_at(deadline, tokio::spawn(work)).await;
}

/// Tries `step` until the store is back. `what` names the step in the log.
pub(super) async fn persist<T, F: Future<Output = Result<T>>>(
    what: &str,
    mut step: impl FnMut() -> F,
) -> Option<T> {
    let mut permit = None;
    let mut may_retry = || {
        permit = permit.take().or_else(|| RETRYING.try_acquire().ok());
        permit.is_some()
    };
    for left in (0..ATTEMPTS).rev() {
        match step().await {
            Ok(output) => return Some(output),
            Err(error) if is_outage(&error) && left > 0 && may_retry() => sleep(RETRY_PAUSE).await,
            Err(error) => {
                tracing::warn!(%error, "could not {what}");
                break;
            }
        }
    }
    None
}
