//! The bound on concurrent loads, which must not block a loader that reads a cache itself.
//!
//! Two rules keep such loaders from waiting for each other in a circle. A loader lends its permit
//! to the loads that it starts, one at a time. And a key is claimed only with a permit in hand, so
//! whoever holds a claim is running.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::entry::Token;

tokio::task_local! {
    /// The loader or writer, of any cache, from which the current call is made.
    static CALLER: Arc<Caller>;
}

struct Caller {
    lent: Arc<Semaphore>,
    claims: Vec<Token>,
    outer: Option<Arc<Caller>>,
}

fn caller() -> Option<Arc<Caller>> {
    CALLER.try_with(Arc::clone).ok()
}

/// Runs the app's loader or writer, on whose behalf `claims` are held.
pub(super) async fn call<F: Future>(claims: Vec<Token>, work: impl FnOnce() -> F) -> F::Output {
    let caller = Caller { lent: Arc::new(Semaphore::new(1)), claims, outer: caller() };
    CALLER.scope(Arc::new(caller), async { work().await }).await
}

/// Whether the current call is made from a loader or writer.
pub(super) fn is_nested() -> bool {
    caller().is_some()
}

/// Whether the claim with `token` cannot end before the current call does.
pub(super) fn is_callers(token: Token) -> bool {
    std::iter::successors(caller(), |caller| caller.outer.clone())
        .any(|caller| caller.claims.contains(&token))
}

pub(super) type Permit = OwnedSemaphorePermit;

pub(super) struct Permits(Arc<Semaphore>);

impl Permits {
    pub(super) fn new(count: usize) -> Self {
        Self(Arc::new(Semaphore::new(count.min(Semaphore::MAX_PERMITS))))
    }

    pub(super) fn try_acquire(&self) -> Option<Permit> {
        let take = |permits: &Arc<Semaphore>| permits.clone().try_acquire_owned().ok();
        take(&self.0).or_else(|| take(&caller()?.lent))
    }

    pub(super) async fn acquire(&self) -> Permit {
        let lent = async { caller()?.lent.clone().acquire_owned().await.ok() };
        // Neither semaphore is ever closed.
        tokio::select! {
            biased;
            Ok(permit) = self.0.clone().acquire_owned() => permit,
            Some(permit) = lent => permit,
        }
    }
}
