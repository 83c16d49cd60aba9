//! What a request knows of its session and has yet to save. Nothing here does I/O.

use std::sync::Arc;

use crate::{
    Error, ErrorKind, Result,
    clock::Timestamp,
    session::{
        id::{SessionId, Token},
        loaded::{Activity, LoadedSession, Status, session_ended},
        policy::Policy,
        record::{Attribute, Attributes, Changes, Details, Expiry, Lifetime, Record, Scope},
        rotation::NewId,
    },
};

#[derive(Default)]
pub(super) struct State {
    /// `None` until the session is read.
    pub(super) status: Option<Status>,
    /// Counts changes of `status`, so that a slow read does not overwrite a newer one.
    pub(super) revision: u32,
    /// The session that this request saw, if it has ended or got another id since.
    pub(super) lost: Option<Arc<LoadedSession>>,
    pub(super) changes: Changes,
    pub(super) settings: PendingSettings,
    /// Counts changes of the two above, so that a save forgets only what it has stored.
    pub(super) edits: u32,
    /// Counts the saves after the response that have failed, and dropped what was pending.
    pub(super) failed_saves: u32,
    pub(super) wants_new_id: bool,
    /// The user whom the next save signs in, in one write with `changes`.
    pub(super) login: Option<String>,
    pub(super) activity: Activity,
    /// The deadline that this request has asked for in the background.
    pub(super) slid_to: Timestamp,
    pub(super) cookie: CookieState,
    /// The id that a new or rotated session will get, once someone has asked what it will be.
    pub(super) next_id: Option<Box<SessionId>>,
    pub(super) undelivered: Option<Box<NewId>>,
    /// A failure that the response must not hide, whatever the handler made of it.
    pub(super) failure: Option<Error>,
    /// Set when the response has gone, after which no id can reach the client.
    pub(super) is_detached: bool,
}

/// What the handler has set beside attributes.
#[derive(Clone, Default)]
pub(crate) struct PendingSettings {
    pub(crate) expiry: Option<Expiry>,
    pub(crate) label: Option<String>,
    pub(crate) details: Option<Details>,
}

/// What the client holds, compared with what it should.
#[derive(Default)]
pub(super) enum CookieState {
    /// Nothing that concerns this response.
    #[default]
    Unknown,
    /// The live session's id, which it keeps until this time or else until the browser closes.
    Current(Option<Timestamp>),
    /// The live session's id, but not in the form in which it is sent now.
    Outdated,
    /// Not yet the id that this request has made.
    New,
    /// An id that a write with an unknown outcome may have replaced.
    InDoubt(Box<Token>),
    /// An id that this request has logged out.
    LoggedOut,
}

impl PendingSettings {
    fn would_change(&self, record: &Record) -> bool {
        self.expiry.is_some_and(|expiry| expiry != record.lifetime.expiry)
            || self
                .label
                .as_deref()
                .is_some_and(|label| label != record.label.as_deref().unwrap_or_default())
            || (self.details.is_some() && self.details != record.details)
    }

    fn is_empty(&self) -> bool {
        self.expiry.is_none() && self.label.is_none() && self.details.is_none()
    }

    pub(super) fn apply(&self, record: &mut Record, policy: &Policy) {
        if let Some(expiry) = self.expiry.filter(|expiry| *expiry != record.lifetime.expiry) {
            record.lifetime = Lifetime::new(record.lifetime.started, expiry, &policy.timeouts);
        }
        if self.label.is_some() {
            record.label.clone_from(&self.label);
        }
        if self.details.is_some() {
            record.details.clone_from(&self.details);
        }
    }
}

impl State {
    pub(super) fn live(&self) -> Option<&Arc<LoadedSession>> {
        self.status.as_ref()?.live()
    }

    /// Whether the session has been read, and needs no reading again.
    pub(super) fn is_loaded(&self) -> bool {
        self.status.is_some() && self.failure.is_none() && !self.is_detached
    }

    pub(super) fn set_status(&mut self, status: Status) {
        self.lost = match status {
            Status::Live(_) => None,
            _ => self.live().cloned().or(self.lost.take()),
        };
        (self.status, self.revision) = (Some(status), self.revision.wrapping_add(1));
        self.changes.rebase();
    }

    /// Runs `look` on the stored attributes and the request's changes to them.
    pub(super) fn with_attributes<T>(
        &mut self,
        look: impl FnOnce(&Attributes, &mut Changes) -> T,
    ) -> T {
        match &self.status {
            Some(Status::Live(loaded)) => look(&loaded.record.attributes, &mut self.changes),
            _ => look(&Attributes::default(), &mut self.changes),
        }
    }

    /// Replaces an attribute by what `change` makes of it, for when the request is saved.
    pub(super) fn stage<T>(
        &mut self,
        name: &str,
        policy: &Policy,
        now: impl FnOnce() -> Timestamp,
        change: impl FnOnce(Option<Attribute<&[u8]>>) -> Result<(Option<Attribute>, T)>,
    ) -> Result<T> {
        let may_write = self.may_write();
        self.edits = self.edits.wrapping_add(1);
        let staged = self.with_attributes(|stored, changes| {
            let before = changes.get_live(name, stored, now);
            let (after, output) = change(before)?;
            // Removing what is not there is no write, so it needs no session and makes none.
            if after.is_some() || before.is_some() {
                may_write?;
                changes
                    .set(name, after, stored, |before, after| policy.allow_size(before, after))?;
            }
            Ok(output)
        });
        self.note(staged)
    }

    /// Fails for a request that has seen a session end, or a user's session get another id. It
    /// could otherwise bring back what it saw.
    pub(super) fn may_write(&self) -> Result<()> {
        match (&self.lost, &self.status) {
            (Some(lost), Some(Status::Replaced(_))) if lost.record.user.is_none() => Ok(()),
            (Some(_), _) => Err(session_ended()),
            (None, _) => Ok(()),
        }
    }

    /// Fails if starting a session would overwrite the cookie that a rotation has just set.
    ///
    /// A request that asks for a new id is a login whose first reply may have been lost.
    pub(super) fn may_start_session(&self, now: Timestamp) -> Result<()> {
        match &self.status {
            Some(Status::Replaced(replaced)) if !self.wants_new_id => {
                let is_late = self.lost.is_some() || replaced.record.access.has_just_rotated(now);
                if is_late { Err(session_ended()) } else { Ok(()) }
            }
            _ => self.may_write(),
        }
    }

    /// Fails once no response is left to carry a new id.
    pub(super) fn may_get_new_id(&self) -> Result<()> {
        if !self.is_detached {
            return Ok(());
        }
        Err(Error::config(
            "the response has been sent, so a new session id cannot reach the client; \
             start, sign in or rotate the session before responding",
        ))
    }

    /// Whether the request has asked for anything that is not stored yet.
    pub(super) fn is_dirty(&self) -> bool {
        let has_settings = match self.live() {
            Some(loaded) => self.wants_new_id || self.settings.would_change(&loaded.record),
            None => !self.settings.is_empty() || (self.wants_new_id && self.lost.is_some()),
        };
        has_settings || !self.changes.is_empty() || self.login.is_some()
    }

    /// Writes what is pending into `record`.
    pub(super) fn apply(&self, record: &mut Record, scope: Scope, policy: &Policy) -> Result<()> {
        let size = record.attributes.size();
        record.attributes = self.changes.apply(&record.attributes);
        self.settings.apply(record, policy);
        // A session from before scopes were stored is bound by its first write.
        if record.scope == Scope::ANY {
            record.scope = scope;
        }
        policy.allow_size(size, record.attributes.size())
    }

    /// Forgets what is pending, unless more has been added since the count was `edits`.
    pub(super) fn saved(&mut self, edits: u32) {
        if self.edits == edits {
            (self.changes, self.settings) = Default::default();
        }
    }

    pub(super) fn discard(&mut self) {
        (self.changes, self.settings, self.wants_new_id, self.login) = Default::default();
    }

    /// Notes an error that says the store and the handler's idea of the session have parted.
    pub(super) fn note<T>(&mut self, result: Result<T>) -> Result<T> {
        use ErrorKind::{NewerFormat, SessionEnded, Unavailable, Unconfirmed};
        result.inspect_err(|error| {
            if matches!(error.kind(), Unavailable | Unconfirmed | NewerFormat | SessionEnded) {
                self.failure.get_or_insert_with(|| error.clone());
            }
        })
    }

    /// A request waits for a failing store only once. A connection tries again at each call.
    pub(super) fn check_store(&self) -> Result<()> {
        match &self.failure {
            Some(failure) if !self.is_detached && failure.kind() != ErrorKind::SessionEnded => {
                Err(failure.clone())
            }
            _ => Ok(()),
        }
    }
}
