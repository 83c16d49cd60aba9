//! Making attempts at a lock until it is won or the time is up.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, timeout, timeout_at};

use super::{
    LockError, LockGuard,
    claim::{Claim, Outcome},
    local::LocalLock,
    place::Place,
};
use crate::{Error, ErrorKind, Result, backoff::Backoff, outage::is_outage};

const BACKOFF: Backoff =
    Backoff { first: Duration::from_millis(2), longest: Duration::from_millis(100) };

pub(super) async fn acquire(
    lock: Arc<LocalLock>,
    lease: Duration,
    max_wait: Duration,
) -> Result<LockGuard, LockError> {
    let started = Instant::now();
    let turn = match max_wait {
        Duration::ZERO => None,
        _ => timeout(max_wait, lock.turn.lock()).await.ok(),
    };
    // A caller with no time left makes one attempt, and takes no place.
    let place = turn.as_ref().map(|_| Arc::new(Place::new(lock.clone())));
    let (mut pauses, mut last_holder) = (0_u32, None);
    loop {
        // A task of its own, so that a cancelled caller leaves a guard behind to be dropped.
        let attempt = tokio::spawn(attempt(Claim::new(lock.clone(), lease), place.clone()));
        let error = match attempt.await.map_err(shutting_down)? {
            Ok(Outcome::Won(guard)) => return Ok(guard),
            Ok(Outcome::Busy { last_fence }) => {
                // While the lock keeps changing hands, this waiter's turn may be near.
                if last_holder.replace(last_fence) != Some(last_fence) {
                    pauses = 0;
                }
                LockError::Busy
            }
            Err(error) if is_outage(&error) => error.into(),
            Err(error) => return Err(error.into()),
        };
        let left = max_wait.saturating_sub(started.elapsed());
        if left.is_zero() {
            return Err(error);
        }
        let _ = timeout(BACKOFF.pause(pauses).min(left), lock.released.notified()).await;
        pauses = pauses.saturating_add(1);
    }
}

fn shutting_down(cause: tokio::task::JoinError) -> Error {
    Error::unavailable("the runtime is shutting down").caused_by(cause)
}

async fn attempt(claim: Claim, place: Option<Arc<Place>>) -> Result<Outcome<LockGuard>> {
    let lock = claim.lock.clone();
    let deadline = lock.store.deadline();
    let _ = timeout_at(deadline, lock.cleaned_up()).await;
    let asked = Instant::now();
    match claim.acquire(place.as_deref(), deadline).await {
        Ok(Outcome::Won(fence)) => {
            let guard = LockGuard::new(claim, fence, asked);
            let late =
                || Error::unavailable("a lock's lease ran out before the store confirmed it");
            if guard.is_held() { Ok(Outcome::Won(guard)) } else { Err(late()) }
        }
        Ok(Outcome::Busy { last_fence }) => Ok(Outcome::Busy { last_fence }),
        Err(error) => {
            if error.kind() == ErrorKind::Unconfirmed {
                // The lock may have been taken, and would block everyone for a whole lease.
                lock.spawn_cleanup(async move { claim.release().await });
            }
            Err(error)
        }
    }
}
