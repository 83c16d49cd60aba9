//! What is left after a check.

use std::{sync::Arc, time::Duration};

use super::LimitError;
use crate::limit::bucket::Quota;

/// A limit as clients are told of it.
#[derive(Debug)]
pub(crate) struct Policy {
    pub(crate) name: String,
    pub(crate) quota: Quota,
}

/// What is left in a key's bucket after a check.
///
/// As a part of an axum response, it adds the `RateLimit` and `RateLimit-Policy` headers.
#[derive(Clone, Debug)]
pub struct Allowance {
    pub(crate) policy: Arc<Policy>,
    remaining: u32,
    retry_after: Duration,
    pub(crate) more_in: Duration,
}

impl Allowance {
    /// The answer to a check for `cost` tokens that found `debt`.
    pub(super) fn judge(policy: Arc<Policy>, debt: f64, cost: u32) -> Result<Self, LimitError> {
        let quota = policy.quota;
        let charged = quota.charge(debt, cost);
        let debt = charged.unwrap_or(debt);
        let remaining = quota.remaining(debt);
        let allowance = Self {
            policy,
            remaining,
            retry_after: quota.wait_for(cost, debt),
            more_in: quota.wait_for(remaining.saturating_add(1).min(quota.tokens), debt),
        };
        if charged.is_some() { Ok(allowance) } else { Err(LimitError::Exceeded(allowance)) }
    }

    /// The whole tokens in the bucket.
    pub fn remaining(&self) -> u32 {
        self.remaining
    }

    /// How long until the same check can pass, if no one else takes the tokens. Zero if it can now.
    pub fn retry_after(&self) -> Duration {
        self.retry_after
    }
}
