//! A held lock, and the task that keeps it.

use std::{fmt, time::Duration};

use tokio::{
    sync::watch,
    task::JoinHandle,
    time::{Instant, sleep_until},
};

use super::{LockError, claim::Claim};
use crate::{
    Error, Result,
    lease::{self, Renewal},
};

/// A held lock. Its lease is renewed in the background, and dropping it releases it there.
#[must_use = "the lock is released as soon as the guard is dropped"]
pub struct LockGuard {
    fence: u64,
    /// Until when the lock can be relied on. The keeper releases it when this receiver is gone.
    safe_until: watch::Receiver<Instant>,
    keeper: JoinHandle<Result<bool>>,
}

impl LockGuard {
    /// Starts to keep a lock that was asked for at `asked`.
    pub(super) fn new(claim: Claim, fence: u64, asked: Instant) -> Self {
        let (sender, safe_until) = watch::channel(asked + safe_part(claim.lease));
        Self { fence, safe_until, keeper: tokio::spawn(keep(claim, sender, asked)) }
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

    /// Releases the lock and waits for the store to confirm it, in two round trips.
    ///
    /// If the call is cancelled, the release goes on in the background.
    ///
    /// It fails with [`LockError::Lost`] if the lock was not held all the time; a later holder
    /// keeps it. After [`LockError::Store`], the lock is free when its lease ends.
    pub async fn release(self) -> Result<(), LockError> {
        let was_held = self.is_held();
        drop(self.safe_until);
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
async fn keep(claim: Claim, safe_until: watch::Sender<Instant>, asked: Instant) -> Result<bool> {
    tokio::select! {
        biased;
        () = safe_until.closed() => {}
        () = renew_until_lost(&claim, &safe_until, asked) => {
            safe_until.send_modify(|until| *until = Instant::now().min(*until));
            tracing::warn!("a lock was lost while it was held");
            // The holder may still be at work, so whatever is left of the lease stays.
            safe_until.closed().await;
        }
    }
    claim.release().await.inspect_err(|error: &Error| {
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
