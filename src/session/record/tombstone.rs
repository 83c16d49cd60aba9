//! What is left of a session that has ended.

use std::{fmt, time::Duration};

use serde::{Deserialize, Serialize};

use super::Record;
use crate::clock::Timestamp;

/// How long requests that were sent with an id before it stopped working may still arrive.
pub(crate) const LATE_REQUESTS: Duration = Duration::from_secs(10);
/// How late a watch may run and still find that its session's end has been reported.
const LATE_WATCHES: Duration = Duration::from_secs(3600);

/// Why a session ended. `Display` gives a phrase for its user.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum EndReason {
    /// [`Session::logout`](crate::Session::logout) was called.
    LoggedOut = 1,
    /// It was revoked, or the store lost the index of its user's sessions.
    Revoked = 2,
    /// A newer login took its place under [`max_per_user`](crate::SessionsBuilder::max_per_user).
    SignedInElsewhere = 3,
    /// Another user signed in on the same client. An open connection is also told this when its
    /// own user signs in again.
    Replaced = 4,
    /// Its idle or absolute timeout passed, or the store lost it.
    Expired = 5,
}

impl EndReason {
    pub(crate) fn from_byte(byte: u8) -> Option<Self> {
        [Self::LoggedOut, Self::Revoked, Self::SignedInElsewhere, Self::Replaced, Self::Expired]
            .into_iter()
            .find(|reason| *reason as u8 == byte)
    }
}

impl fmt::Display for EndReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::LoggedOut => "signed out",
            Self::Revoked => "revoked",
            Self::SignedInElsewhere => "signed in elsewhere",
            Self::Replaced => "replaced by another sign-in",
            Self::Expired => "expired",
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Tombstone {
    pub(crate) reason: EndReason,
    pub(crate) at: Timestamp,
    pub(crate) report: Report,
}

/// How far the event for a session's end has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Report {
    /// Whoever sees this first may queue it.
    Open,
    /// Someone is queueing it. If they fail, the session's watch takes over.
    Claimed,
    /// It is queued, and watches up to this number have nothing more to do.
    Done(u64),
}

impl Tombstone {
    /// How long to keep this in place of `record`, which would have lived until `deadline`.
    pub(crate) fn deadline(&self, record: Option<&Record>, deadline: Timestamp) -> Timestamp {
        let deadline = deadline.max(self.at);
        match (record.and_then(|record| record.outbox.as_ref()), self.reason) {
            (Some(outbox), _) => after_the_last_watch(deadline.max(outbox.last_watch)),
            (None, EndReason::LoggedOut) => self.at + LATE_REQUESTS,
            // The client learns why at its next visit, which may be as late as the session allowed.
            (None, _) => deadline + LATE_REQUESTS,
        }
    }
}

pub(crate) fn after_the_last_watch(due: Timestamp) -> Timestamp {
    due + LATE_WATCHES
}
