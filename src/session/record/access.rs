//! Which ids open a session, and what the id before them still does.

use std::time::Duration;

use smallvec::SmallVec;

use super::{Attributes, Record, tombstone::LATE_REQUESTS};
use crate::{
    clock::Timestamp,
    session::id::{Digest, SessionId},
};

/// How long a login whose reply was lost can be repeated with the id from before it.
const OLD_ID_GRACE: Duration = Duration::from_secs(60);
/// A browser keeps only one reply, and nearly always the last.
pub(super) const MAX_IDS: usize = 16;

#[derive(Clone, Default)]
pub(crate) struct Access {
    /// Digests of the ids that open the session. Until the first rotation it is empty, and the only
    /// id is the one whose digest names the cell. There are several after a repeated login, since
    /// any of its replies may be the one that the browser keeps.
    pub(super) ids: SmallVec<[Digest; 1]>,
    pub(super) rotation: Option<Rotation>,
}

/// The last change of id, kept for about a minute.
#[derive(Clone)]
pub(super) struct Rotation {
    pub(super) at: Timestamp,
    pub(super) old: Digest,
    pub(super) old_opens: OldId,
    /// Whether a new id has come back, after which the rotation cannot be undone.
    pub(super) is_confirmed: bool,
}

/// What the id from before a rotation opens until a new one comes back.
#[derive(Clone)]
pub(crate) enum OldId {
    Nothing,
    /// Nothing, but its holder may repeat the login.
    LoginOnly,
    /// The anonymous session as it was before the login.
    AnonymousCopy(Box<Visitor>),
    /// The session itself, but as it was authenticated before.
    Session {
        authenticated: Timestamp,
    },
}

#[derive(Clone)]
pub(crate) struct Visitor {
    pub(super) record: Record,
    /// Its attributes at the last login, once it has been written to since.
    pub(super) at_login: Option<Attributes>,
}

/// What one id is to a session.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Current,
    /// See [`OldId::Session`].
    Previous {
        authenticated: Timestamp,
    },
    /// See [`OldId::AnonymousCopy`].
    BeforeLogin,
    /// It opens nothing.
    Replaced,
}

impl Access {
    pub(crate) fn role(&self, id: &SessionId, now: Timestamp) -> Role {
        if self.is_current(id) {
            return Role::Current;
        }
        match self.old_id(id, now) {
            Some(OldId::AnonymousCopy(_)) => Role::BeforeLogin,
            Some(&OldId::Session { authenticated }) => Role::Previous { authenticated },
            _ => Role::Replaced,
        }
    }

    pub(crate) fn is_current(&self, id: &SessionId) -> bool {
        if self.ids.is_empty() { id.digest == id.cell } else { self.ids.contains(&id.digest) }
    }

    fn old_id(&self, id: &SessionId, now: Timestamp) -> Option<&OldId> {
        let rotation = self.rotation.as_ref()?;
        (rotation.old == id.digest && now < rotation.at + OLD_ID_GRACE)
            .then_some(&rotation.old_opens)
    }

    pub(crate) fn may_repeat_login(&self, id: &SessionId, now: Timestamp) -> bool {
        self.old_id(id, now).is_some_and(|old| !matches!(old, OldId::Nothing))
    }

    /// Whether requests that were sent before the last rotation may still arrive.
    pub(crate) fn has_just_rotated(&self, now: Timestamp) -> bool {
        self.rotation.as_ref().is_some_and(|rotation| now < rotation.at + LATE_REQUESTS)
    }

    /// Whether the instance that made the current id may still take it back.
    pub(crate) fn may_be_undone(&self) -> bool {
        self.rotation.as_ref().is_some_and(|rotation| !rotation.is_confirmed)
    }

    /// Whether undoing the last rotation would bring back a session that the cell no longer shows.
    pub(crate) fn may_be_restored(&self, now: Timestamp) -> bool {
        self.rotation.as_ref().is_some_and(|rotation| {
            let is_hidden = matches!(rotation.old_opens, OldId::Nothing | OldId::LoginOnly);
            is_hidden && !rotation.is_confirmed && now < rotation.at + OLD_ID_GRACE
        })
    }

    /// Keeps such a session from coming back, for a caller that could not reach it. Gives `None`
    /// if there is none.
    pub(crate) fn forbid_restoring(&mut self, now: Timestamp) -> Option<()> {
        self.may_be_restored(now).then_some(())?;
        self.rotation.as_mut().map(|rotation| rotation.is_confirmed = true)
    }

    /// Whether the coming back of a current id would shut another id out.
    pub(crate) fn awaits_confirmation(&self, now: impl FnOnce() -> Timestamp) -> bool {
        self.rotation.as_ref().is_some_and(|rotation| {
            matches!(rotation.old_opens, OldId::AnonymousCopy(_) | OldId::Session { .. })
                || (self.ids.len() > 1 && now() >= rotation.at + OLD_ID_GRACE)
        })
    }

    pub(crate) fn rotate(
        &mut self,
        old: &SessionId,
        new: &SessionId,
        opens: OldId,
        now: Timestamp,
    ) {
        self.ids = [new.digest].into();
        self.rotation =
            Some(Rotation { at: now, old: old.digest, old_opens: opens, is_confirmed: false });
    }

    pub(super) fn add(&mut self, id: &SessionId) {
        if self.ids.len() == MAX_IDS {
            self.ids.remove(0);
        }
        self.ids.push(id.digest);
    }

    /// Records that the client has come back with `id`, which is a current one.
    pub(crate) fn confirm(&mut self, id: &SessionId, now: Timestamp) {
        let Some(rotation) = &mut self.rotation else { return };
        if now >= rotation.at + OLD_ID_GRACE {
            *self = Self { ids: [id.digest].into(), rotation: None };
            return;
        }
        rotation.is_confirmed = true;
        if !matches!(rotation.old_opens, OldId::Nothing) {
            rotation.old_opens = OldId::LoginOnly;
        }
    }

    /// Makes the id from before the last rotation a stranger's.
    pub(crate) fn forget_old_id(&mut self) {
        self.rotation = None;
    }
}
