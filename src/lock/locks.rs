//! The [`Locks`] handle: acquiring, and waiting for a turn.

use std::{fmt, time::Duration};

use tokio::time::{Instant, sleep};

use super::{LockError, LockGuard, LocksBuilder, claim::Claim};
use crate::{Error, ErrorKind, Key, Store, backoff::Backoff, key::Prefix, outage::is_outage};

const BACKOFF: Backoff =
    Backoff { first: Duration::from_millis(4), longest: Duration::from_millis(200) };

/// Named locks that all instances share. Clones are cheap.
#[derive(Clone, Debug)]
pub struct Locks {
    store: Store,
    table: Prefix,
    lease: Duration,
}

impl Locks {
    /// Starts a family of locks whose keys are `lock:<table>:<name>`.
    pub fn builder(store: Store, table: impl Into<String>) -> LocksBuilder {
        LocksBuilder::new(store, table.into())
    }

    pub(super) fn new(store: Store, table: &str, lease: Duration) -> Self {
        Self { table: store.prefix("lock", table), store, lease }
    }

    /// Takes the lock `name`, trying again for up to `max_wait` while it is held or Redis fails.
    ///
    /// An attempt that has begun is finished, so the call can outlast `max_wait` by one attempt.
    /// If the call is cancelled, a lock that it was just getting is released.
    ///
    /// Its errors are those of [`try_acquire`](Self::try_acquire), from the last attempt.
    pub fn acquire(
        &self,
        name: impl fmt::Display,
        max_wait: Duration,
    ) -> impl Future<Output = Result<LockGuard, LockError>> + Send {
        self.wait_for(self.table.key(&name.to_string()), max_wait)
    }

    /// Takes the lock `name` if it is free. That costs two round trips, and a refusal one.
    ///
    /// It fails with [`LockError::Busy`] if the lock is held, even by this task, and with
    /// [`LockError::Store`] if the store fails or the name is too long for a key.
    pub fn try_acquire(
        &self,
        name: impl fmt::Display,
    ) -> impl Future<Output = Result<LockGuard, LockError>> + Send {
        self.acquire(name, Duration::ZERO)
    }

    async fn wait_for(&self, key: Key, max_wait: Duration) -> Result<LockGuard, LockError> {
        let (started, mut pauses) = (Instant::now(), 0);
        loop {
            // A task of its own, so that a cancelled caller leaves a guard behind to be dropped.
            let attempt = attempt(Claim::new(self.store.clone(), key.clone(), self.lease));
            let error = match tokio::spawn(attempt).await {
                Ok(Ok(guard)) => return Ok(guard),
                Ok(Err(error)) => error,
                Err(_) => return Err(Error::unavailable("the runtime is shutting down").into()),
            };
            let left = max_wait.saturating_sub(started.elapsed());
            if !may_pass(&error) || left.is_zero() {
                return Err(error);
            }
            sleep(BACKOFF.pause(pauses).min(left)).await;
            pauses = pauses.saturating_add(1);
        }
    }
}

async fn attempt(claim: Claim) -> Result<LockGuard, LockError> {
    let asked = Instant::now();
    match claim.acquire().await {
        Ok(Some(fence)) => {
            let guard = LockGuard::new(claim, fence, asked);
            let late =
                || Error::unavailable("a lock's lease ran out before the store confirmed it");
            if guard.is_held() { Ok(guard) } else { Err(late().into()) }
        }
        Ok(None) => Err(LockError::Busy),
        Err(error) => {
            if error.kind() == ErrorKind::Unconfirmed {
                // The lock may have been taken, and would block everyone for a whole lease.
                tokio::spawn(async move { claim.release().await });
            }
            Err(error.into())
        }
    }
}

fn may_pass(error: &LockError) -> bool {
    match error {
        LockError::Store(error) => is_outage(error),
        _ => true,
    }
}
