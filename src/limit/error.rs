//! Why a check did not pass.

use super::Allowance;
use crate::Error;

/// Why a check did not pass.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LimitError {
    /// The bucket has too few tokens. 429, with `Retry-After` and the `RateLimit` headers.
    #[error("over the rate limit {:?}; retry in {:?}", .0.policy.name, .0.retry_after())]
    Exceeded(Allowance),
    /// The check could not be made. It answers as the [`Error`] does.
    #[error(transparent)]
    Store(#[from] Error),
}
