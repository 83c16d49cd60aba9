//! Why a lock is not held.

use crate::Error;

/// Why a lock was not acquired, or is no longer held.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LockError {
    /// Someone else holds the lock, or is ahead in the line for it. 409, with `Retry-After`.
    #[error("the lock is held by someone else")]
    Busy,
    /// The lease ended while it was held, so someone else may have had the lock since. 503.
    #[error("the lock was lost while it was held")]
    Lost,
    /// The store failed. It answers as the [`Error`] does.
    #[error(transparent)]
    Store(#[from] Error),
}
