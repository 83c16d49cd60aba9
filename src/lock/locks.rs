//! The [`Locks`] handle.

use std::{fmt, time::Duration};

use super::{LockError, LockGuard, LocksBuilder, acquire::acquire, local::LocalLocks};
use crate::{Key, Store, key::Prefix, lease::run_to_end};

/// Named locks that all instances share. Build it once: clones are cheap, and share their waiters.
///
/// ```
/// use std::time::Duration;
///
/// use cloakroom::{Store, lock::Locks};
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let locks = Locks::builder(Store::memory(), "reports").build()?;
/// let pages = locks.run("monthly", Duration::from_secs(5), async |_fence| 12).await?;
/// assert_eq!(pages, 12);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Locks {
    store: Store,
    prefix: Prefix,
    lease: Duration,
    local: LocalLocks,
}

impl Locks {
    /// Starts a family of locks whose keys are `lock:<table>:<name>`.
    pub fn builder(store: Store, table: impl Into<String>) -> LocksBuilder {
        LocksBuilder::new(store, table.into())
    }

    pub(super) fn new(store: Store, table: &str, lease: Duration) -> Self {
        Self { prefix: store.prefix("lock", table), store, lease, local: LocalLocks::default() }
    }

    /// Takes the lock `name` as [`acquire`](Self::acquire) does, runs `work` with its
    /// [fence](LockGuard::fence), and then releases it.
    ///
    /// Once `work` has started it runs to its end, in a task of its own, even if this call is
    /// cancelled. So a client that hangs up cannot free the lock under a statement that is still
    /// running. A panic in `work` releases the lock and is passed on.
    ///
    /// After [`LockError::Lost`], the work has run, but the lock was not held all the time. After
    /// any other error it has not started.
    pub fn run<W, F>(
        &self,
        name: impl fmt::Display,
        max_wait: Duration,
        work: W,
    ) -> impl Future<Output = Result<F::Output, LockError>> + Send
    where
        W: FnOnce(u64) -> F + Send + 'static,
        F: Future<Output: Send + 'static> + Send + 'static,
    {
        let acquiring = self.acquire(name, max_wait);
        async move {
            let guard = acquiring.await?;
            run_to_end(async move {
                let output = work(guard.fence()).await;
                match guard.release().await {
                    Err(LockError::Lost) => Err(LockError::Lost),
                    // A release that fails is logged, and takes nothing from the work.
                    _ => Ok(output),
                }
            })
            .await
        }
    }

    /// Takes the lock `name`, waiting in line for up to `max_wait` while it is held or Redis fails.
    ///
    /// An attempt that has begun is finished, so the call can outlast `max_wait` by one attempt.
    /// If the call is cancelled, a lock that it was just getting is released. A request that is
    /// cancelled drops its guard at once, so a handler should use [`run`](Self::run).
    ///
    /// Its errors are those of [`try_acquire`](Self::try_acquire), from the last attempt.
    pub fn acquire(
        &self,
        name: impl fmt::Display,
        max_wait: Duration,
    ) -> impl Future<Output = Result<LockGuard, LockError>> + Send {
        let key = self.prefix.key(&name.to_string());
        // With the lock's key as its hash tag, the line lies on the same master.
        let line_key = Key::foreign(format!("{}{{{key}}}", self.prefix.key("")).into());
        acquire(self.local.get(&self.store, key, line_key), self.lease, max_wait)
    }

    /// Takes the lock `name` if it is free. That costs two round trips, and a refusal one.
    ///
    /// It fails with [`LockError::Busy`] if the lock is held, even by this task, or if others are
    /// waiting for it. It fails with [`LockError::Store`] if the store fails or the name is too
    /// long for a key.
    pub fn try_acquire(
        &self,
        name: impl fmt::Display,
    ) -> impl Future<Output = Result<LockGuard, LockError>> + Send {
        self.acquire(name, Duration::ZERO)
    }
}

impl fmt::Debug for Locks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Locks")
            .field("prefix", &self.prefix)
            .field("lease", &self.lease)
            .finish_non_exhaustive()
    }
}
