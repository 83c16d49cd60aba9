//! The limits and timeouts that an app has chosen.

use serde::Deserialize;

use super::record::{Scope, Timeouts};
use crate::{Error, ErrorKind, Result};

const MAX_USER_LEN: usize = 1024;

/// What a login does when its user has [`max_per_user`](crate::SessionsBuilder::max_per_user)
/// sessions. Either way, a login whose id has never been used gives way first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum WhenFull {
    /// End the session that signed in first, as
    /// [`SignedInElsewhere`](crate::EndReason::SignedInElsewhere).
    #[default]
    EvictOldest,
    /// Fail with [`ErrorKind::TooManySessions`].
    RefuseNewest,
}

#[derive(Clone, Debug)]
pub(super) struct Policy {
    pub(super) timeouts: Timeouts,
    pub(super) max_size: usize,
    pub(super) max_per_user: usize,
    pub(super) when_full: WhenFull,
    pub(super) records_events: bool,
    /// Whether a session with the default expiry has a cookie with `Max-Age` too.
    pub(super) has_persistent_cookie: bool,
    /// The scope that this app's sessions are bound to. `None` if its table alone tells them apart.
    pub(super) scope: Option<Scope>,
}

impl Policy {
    /// A session that is over the limit, after the limit was lowered, may still shrink.
    pub(super) fn allow_size(&self, before: usize, after: usize) -> Result<()> {
        if after <= self.max_size.max(before) {
            return Ok(());
        }
        let limit = self.max_size;
        Err(Error::new(
            ErrorKind::TooLarge,
            format!("the session would grow to {after} bytes, past its max_size of {limit}"),
        ))
    }

    pub(super) fn accepts(&self, scope: Scope) -> bool {
        scope == Scope::ANY || self.scope.is_none_or(|own| own == scope)
    }

    pub(super) fn too_many_sessions(&self) -> Error {
        let max = self.max_per_user;
        let message = format!("the user already has the max_per_user of {max} sessions");
        Error::new(ErrorKind::TooManySessions, message)
    }
}

pub(super) fn check_user(user: &str) -> Result<()> {
    if (1..=MAX_USER_LEN).contains(&user.len()) {
        return Ok(());
    }
    let message = format!("a user id must have 1 to {MAX_USER_LEN} bytes, not {}", user.len());
    Err(Error::new(ErrorKind::InvalidInput, message))
}
