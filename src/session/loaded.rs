//! A session as one id sees it.

use std::sync::Arc;

use super::{
    EndReason,
    id::SessionId,
    index::Entry,
    policy::Policy,
    record::{Contents, Expiry, Record, Role},
    repository::SessionCell,
};
use crate::{Error, ErrorKind, clock::Timestamp};

/// What an id leads to.
#[derive(Clone)]
pub(super) enum Status {
    Live(Arc<LoadedSession>),
    /// The session goes on under another id. Nothing in it may be shown to this one.
    Replaced(Arc<LoadedSession>),
    /// There is no session, for this reason if it is known.
    Absent(Option<EndReason>),
}

/// A session as it was last read or written.
#[derive(Clone)]
pub(super) struct LoadedSession {
    pub(super) holder: Holder,
    pub(super) role: Role,
    pub(super) cell: SessionCell,
    /// For [`Role::BeforeLogin`], the anonymous session inside the cell.
    pub(super) record: Box<Record>,
    /// When its user's index was last found to hold it. A later write or touch stores this.
    pub(super) checked: Timestamp,
}

/// Who has come for a session.
#[derive(Clone, Copy)]
pub(super) struct Holder {
    pub(super) id: SessionId,
    /// Whether the client sent the id. If not, this request has made it.
    pub(super) is_presented: bool,
}

/// Whether a request counts as activity.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Activity {
    #[default]
    Active,
    Passive,
}

pub(super) fn session_ended() -> Error {
    let message = "the session ended or got a new id while the request was in flight";
    Error::new(ErrorKind::SessionEnded, message)
}

impl Status {
    /// What `holder` finds in a cell. `role` says what its id is to a session there.
    pub(super) fn new(
        holder: Holder,
        (cell, contents): (SessionCell, Contents),
        role: impl FnOnce(&Record) -> Role,
        now: Timestamp,
    ) -> Self {
        let mut record = match contents {
            Contents::Session(record) => record,
            Contents::Tombstone(tombstone) => return Self::Absent(Some(tombstone.reason)),
            Contents::Unreadable | Contents::Empty => return Self::Absent(None),
        };
        let role = role(&record);
        if let Some(visitor) = record.visitor().filter(|_| role == Role::BeforeLogin) {
            record = Box::new(visitor.clone());
        }
        record.attributes.drop_expired(now);
        let checked = cell.touched();
        let loaded = Arc::new(LoadedSession { holder, role, cell, record, checked });
        if role == Role::Replaced { Self::Replaced(loaded) } else { Self::Live(loaded) }
    }

    pub(super) fn live(&self) -> Option<&Arc<LoadedSession>> {
        match self {
            Self::Live(loaded) => Some(loaded),
            _ => None,
        }
    }

    /// Carries over a check of the index that has not been stored.
    pub(super) fn checked_at(mut self, checked: Timestamp) -> Self {
        if let Self::Live(loaded) = &mut self
            && loaded.checked < checked
        {
            Arc::make_mut(loaded).checked = checked;
        }
        self
    }
}

impl LoadedSession {
    pub(super) fn id(&self) -> &SessionId {
        &self.holder.id
    }

    /// Its entry in its user's index, as a login would add it.
    pub(super) fn entry(&self) -> Entry {
        Entry::new(self.cell.name, &self.record, self.cell.deadline())
    }

    /// All that the cell holds, unless this is only the view of a visitor.
    pub(super) fn whole_record(&self) -> Option<&Record> {
        (self.role != Role::BeforeLogin).then_some(&self.record)
    }

    /// When the holder of this id last proved who they are.
    pub(super) fn authenticated(&self) -> Timestamp {
        match self.role {
            Role::Previous { authenticated } => authenticated,
            _ => self.record.authenticated,
        }
    }

    /// The role of an open connection in `stored`, a later state of this session.
    ///
    /// A connection cannot be given a new id, so it follows a signed-in session through
    /// `cycle_id`. A new login shuts it out, like everyone else who had the old id.
    pub(super) fn connection_role(&self, stored: &Record, now: Timestamp) -> Role {
        let login = |record: &Record| (record.device, record.lifetime.started);
        let is_same_login = self.record.user.is_some() && login(stored) == login(&self.record);
        match stored.access.role(self.id(), now) {
            Role::Replaced if is_same_login && self.role != Role::Replaced => {
                Role::Previous { authenticated: self.authenticated() }
            }
            role => role,
        }
    }

    /// Where activity at `now` would move the deadline.
    pub(super) fn next_deadline(
        &self,
        activity: Activity,
        now: Timestamp,
        policy: &Policy,
    ) -> Timestamp {
        let deadline = self.cell.deadline();
        if activity == Activity::Passive || self.role == Role::BeforeLogin {
            return deadline;
        }
        self.record.lifetime.slide(deadline, now, &policy.timeouts)
    }

    /// Whether the client should keep the id past the closing of the browser.
    pub(super) fn has_persistent_cookie(&self, policy: &Policy) -> bool {
        match self.record.lifetime.expiry {
            Expiry::Default => policy.has_persistent_cookie,
            expiry => expiry.is_persistent(),
        }
    }
}
