//! Events that a write has caused and that are not queued yet.
//!
//! They are stored by the very write that causes them, and queued afterwards. So a write that
//! fails reports nothing, and one whose instance dies is still reported by the session's next use.

use serde::{Deserialize, Serialize};

use super::{EndReason, Record};
use crate::{DeviceId, clock::Timestamp};

/// While the queue is out of reach, a session keeps only this many.
pub(super) const MAX_NOTICES: usize = 32;

/// The kinds of session event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum EventKind {
    /// The session was stored for the first time.
    Created,
    /// A user signed in to it.
    SignedIn,
    /// It ended. Rotation is not an end.
    Ended(EndReason),
}

#[derive(Clone, Default)]
pub(crate) struct Outbox {
    /// The number of the newest watch, the job that reports the session's expiry.
    pub(crate) watch: u64,
    /// No watch that a newer one has replaced is due later than this.
    pub(crate) last_watch: Timestamp,
    pub(crate) notices: Vec<Notice>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Notice {
    Event {
        kind: EventKind,
        user: Option<String>,
        device: DeviceId,
        at: Timestamp,
    },
    /// The watch with this number is to be started.
    Watch(u64),
}

impl Record {
    pub(crate) fn event(&self, kind: EventKind, at: Timestamp) -> Notice {
        Notice::Event { kind, user: self.user.clone(), device: self.device, at }
    }

    pub(crate) fn notices(&self) -> &[Notice] {
        self.outbox.as_ref().map_or(&[], |outbox| &outbox.notices)
    }
}

impl Outbox {
    /// Adds `events`, and a watch to replace the one that is due by `old_deadline`. Gives all that
    /// it has added.
    pub(crate) fn add(&mut self, mut events: Vec<Notice>, old_deadline: Timestamp) -> Vec<Notice> {
        self.watch = self.watch.saturating_add(1);
        self.last_watch = self.last_watch.max(old_deadline);
        events.push(Notice::Watch(self.watch));
        self.notices.retain(|notice| !matches!(notice, Notice::Watch(_)));
        self.notices.extend(events.iter().cloned());
        self.notices.drain(..self.notices.len().saturating_sub(MAX_NOTICES));
        events
    }
}
