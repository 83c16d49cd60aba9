//! One code, and the states that it goes through.

use subtle::ConstantTimeEq;

use crate::{clock::Timestamp, code::policy::Policy};

/// A hash of what a code is bound to.
pub(in crate::code) type Context = [u8; 16];
pub(in crate::code) const NO_CONTEXT: Context = [0; 16];

/// Names one call of `verify`.
pub(in crate::code) type ClaimId = [u8; 8];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::code) struct Entry {
    pub(in crate::code) context: Context,
    /// One of [`Policy::values`].
    pub(in crate::code) value: u64,
    pub(super) born: Timestamp,
    pub(in crate::code) expires: Timestamp,
    pub(super) state: State,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    Live,
    /// A call was told that it is right, and has yet to say whether its own caller learnt that.
    Claimed {
        by: ClaimId,
        at: Timestamp,
    },
    Spent {
        at: Timestamp,
    },
    /// Cancelled, or made needless by another code of its context.
    Void,
}

impl Entry {
    pub(super) fn is(&self, context: Context, value: u64) -> bool {
        (self.context == context) & bool::from(self.value.ct_eq(&value))
    }

    pub(in crate::code) fn is_void(&self) -> bool {
        self.state == State::Void
    }

    pub(super) fn is_live(&self, now: Timestamp) -> bool {
        self.state == State::Live && now < self.expires
    }

    /// Whether its context may enter it once more.
    pub(super) fn is_repeatable(&self, policy: &Policy, now: Timestamp) -> bool {
        let (State::Claimed { at, .. } | State::Spent { at }) = self.state else { return false };
        self.context != NO_CONTEXT && now < at.min(now) + policy.repeat_within
    }

    /// No copy of this code works after this time, under any secret or from any snapshot.
    pub(in crate::code) fn last_use(&self, policy: &Policy) -> Timestamp {
        self.expires.max(self.born + policy.lifetime.saturating_mul(2)) + policy.repeat_within
    }

    /// A code that is no longer live is kept to overrule its copies under other secrets.
    pub(super) fn deadline(&self, policy: &Policy) -> Timestamp {
        if self.state == State::Live { self.expires } else { self.last_use(policy) }
    }
}
