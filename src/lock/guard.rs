//! A held lock, and the task that keeps it.

use std::{fmt, sync::Arc, time::Duration};

use tokio::{
    sync::{oneshot, watch},
    task::JoinHandle,
    time::{Instant, sleep_until},
};
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::{LockError, claim::Claim, local::LocalLock};
use crate::{
    Error, Result,
    lease::{self, Renewal},
};

/// A held lock. Its lease is renewed in the background, and dropping it releases it there.
///
/// Hold one for work that may stop at any point, such as leading a group of instances:
///
/// ```
/// # async fn lead() {}
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let locks = cloakroom::lock::Locks::builder(cloakroom::Store::memory(), "roles").build()?;
/// let guard = locks.acquire("leader", std::time::Duration::MAX).await?;
/// tokio::select! {
///     () = lead() => guard.release().await?,
///     () = guard.lost() => {}
/// }
/// # Ok(()) }
/// ```
#[must_use = "the lock is released as soon as the guard is dropped"]
pub struct LockGuard {
    fence: u64,
    /// Until when the lock can be relied on.
    safe_until: watch::Receiver<Instant>,
    release: Release,
    keeper: JoinHandle<Result<bool>>,
}

/// Tells the keeper to release the lock when it is dropped.
struct Release {
    lock: Arc<LocalLock>,
    keeper: Option<oneshot::Sender<TaskTrackerToken>>,
}

impl Drop for Release {
    fn drop(&mut self) {
        // Started here and not by the keeper, so that the holder's very next attempt waits for it.
        if let Some(keeper) = self.keeper.take() {
            let _ = keeper.send(self.lock.start_cleanup());
        }
    }
}

impl LockGuard {
    /// Starts to keep a lock that was asked for at `asked`.
    pub(super) fn new(claim: Claim, fence: u64, asked: Instant) -> Self {
        let (extend, safe_until) = watch::channel(asked + safe_part(claim.lease));
        let (keeper, dropped) = oneshot::channel();
        let release = Release { lock: claim.lock.clone(), keeper: Some(keeper) };
        Self {
            fence,
            safe_until,
            release,
            keeper: tokio::spawn(keep(claim, extend, asked, dropped)),
        }
    }

    /// A number above that of every earlier holder of this lock. It fits an `i64`.
    ///
    /// Send it with each write, and have the database refuse one lower than it has seen.
    pub fn fence(&self) -> u64 {
        self.fence
    }

    /// Whether the lock can still be relied on. It costs no round trip, and once false stays false.
    pub fn is_held(&self) -> bool {
        self.safe_until.has_changed().is_ok() && is_ahead(&self.safe_until.borrow())
    }

    /// Waits until [`is_held`](Self::is_held) is false. It is safe to cancel, as in `select!`.
    pub async fn lost(&self) {
        let mut safe_until = self.safe_until.clone();
        while self.is_held() {
            let until = *safe_until.borrow_and_update();
            tokio::select! {
                () = sleep_until(until) => {}
                _ = safe_until.changed() => {}
            }
        }
    }

    /// Releases the lock and waits for the store to confirm it, in one round trip.
    ///
    /// If the call is cancelled, the release goes on in the background.
    ///
    /// It fails with [`LockError::Lost`] if the lock was not held all the time; a later holder
    /// keeps it. After [`LockError::Store`], the lock is free when its lease ends.
    pub async fn release(self) -> Result<(), LockError> {
        let was_held = self.is_held();
        drop(self.release);
        match self.keeper.await {
            Ok(Ok(true)) if was_held => Ok(()),
            Ok(Err(error)) if was_held => Err(error.into()),
            _ => Err(LockError::Lost),
        }
    }
}

impl fmt::Debug for LockGuard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LockGuard")
            .field("fence", &self.fence)
            .field("is_held", &self.is_held())
            .finish_non_exhaustive()
    }
}

/// The holder gives up a tenth early, as other instances read the store's clock with some error.
fn safe_part(lease: Duration) -> Duration {
    lease - lease / 10
}

fn is_ahead(instant: &Instant) -> bool {
    Instant::now() < *instant
}

/// Renews until the guard is gone, and then releases.
async fn keep(
    claim: Claim,
    safe_until: watch::Sender<Instant>,
    asked: Instant,
    mut dropped: oneshot::Receiver<TaskTrackerToken>,
) -> Result<bool> {
    let _cleanup = tokio::select! {
        biased;
        cleanup = &mut dropped => cleanup,
        () = renew_until_lost(&claim, &safe_until, asked) => {
            safe_until.send_modify(|until| *until = Instant::now().min(*until));
            tracing::warn!("a lock was lost while it was held");
            // The holder may still be at work, so whatever is left of the lease stays.
            dropped.await
        }
    };
    let released = claim.release().await;
    claim.lock.released.notify_one();
    released.inspect_err(|error: &Error| {
        tracing::warn!(%error, "could not release a lock; it is free when its lease ends");
    })
}

async fn renew_until_lost(claim: &Claim, safe_until: &watch::Sender<Instant>, asked: Instant) {
    lease::renew_until_lost(claim.lease, asked, || async {
        let asked = Instant::now();
        if !is_ahead(&safe_until.borrow()) || !claim.renew().await? {
            return Ok(Renewal::Lost);
        }
        // A confirmation that comes too late must not revive a guard that was seen lost.
        safe_until.send_modify(|until| {
            if is_ahead(until) {
                *until = asked + safe_part(claim.lease);
            }
        });
        Ok(Renewal::Held)
    })
    .await;
}
