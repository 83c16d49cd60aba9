//! Giving a session its first id, or a new one.
//!
//! That is one conditional write to the session's cell, so it happens whole or not at all. Until
//! the response carries the id away it is a [`NewId`], which undoes the write if it is dropped.

use std::sync::Arc;

use futures_util::{
    FutureExt,
    future::{BoxFuture, OptionFuture},
};
use tokio::{runtime::Handle, time::Instant};

use super::{
    background,
    id::SessionId,
    loaded::{Activity, Holder, LoadedSession, Status, session_ended},
    record::{Attributes, Contents, EventKind, Notice, OldId, Record, Role},
    repository::{Draft, SessionCell, SessionRepository},
    revocation,
    undo::Undo,
};
use crate::{ErrorKind, Result, clock::Timestamp, store::Durability};

pub(super) enum WriteOutcome<T> {
    Written,
    /// The rule did not apply to what the cell holds.
    Declined(T),
}

/// An id that its client does not have yet.
pub(super) struct NewId {
    sessions: Arc<SessionRepository>,
    pub(super) id: SessionId,
    /// No write of this id can land after this.
    deadline: Instant,
    /// Set while a write may have been applied.
    undo: Option<Undo>,
    /// Whether parallel requests make the same id, so that none of them may take it back.
    is_shared: bool,
    /// The events that the write has caused.
    notices: Vec<Notice>,
    /// The old id's view of the session, if the write stops that id from working at once. `None`
    /// for a login from an anonymous session.
    pub(super) replaces: Option<Arc<LoadedSession>>,
    /// The session as it was written.
    pub(super) written: Option<Arc<LoadedSession>>,
    /// What is still to do for a login once it is certain.
    pub(super) on_delivery: Option<BoxFuture<'static, ()>>,
    /// What is still to do for a login once its write has been taken back.
    pub(super) on_undo: Option<BoxFuture<'static, ()>>,
    /// Set by `reauthenticated`, after which the old id works until the new one is used.
    pub(super) spares_old_id: bool,
}

impl NewId {
    pub(super) fn new(sessions: &Arc<SessionRepository>, id: SessionId, deadline: Instant) -> Self {
        Self {
            sessions: sessions.clone(),
            id,
            deadline,
            undo: None,
            is_shared: false,
            notices: Vec::new(),
            replaces: None,
            written: None,
            on_delivery: None,
            on_undo: None,
            spares_old_id: false,
        }
    }

    pub(super) fn shared(mut self) -> Self {
        self.is_shared = true;
        self
    }

    /// Whether the write may have shut out the old id, so that the client needs both.
    pub(super) fn may_have_replaced(&self) -> bool {
        self.undo.is_some() && self.replaces.is_some()
    }

    /// Stores a session in a cell of its own, with this as its first id.
    pub(super) async fn create(
        &mut self,
        record: &Record,
        touched: Timestamp,
    ) -> Result<Arc<LoadedSession>> {
        let sessions = self.sessions.clone();
        self.id = self.id.for_cell(self.id.digest);
        let rule = |draft: &mut Draft| {
            let Contents::Empty = draft.contents else { return Ok(None) };
            let mut record = Record { access: Default::default(), outbox: None, ..record.clone() };
            let kinds =
                [Some(EventKind::Created), record.user.as_ref().map(|_| EventKind::SignedIn)];
            let events = kinds
                .into_iter()
                .flatten()
                .map(|kind| record.event(kind, record.lifetime.started))
                .collect();
            let notices = record_events(&sessions, &mut record, events, Timestamp::default());
            draft.deadline = record.lifetime.deadline(draft.now, &sessions.policy.timeouts);
            (draft.contents, draft.touched) = (Contents::Session(record.into()), touched);
            Ok(Some(notices))
        };
        self.write(&sessions.cell(self.id.cell), Durability::Normal, rule).await?;
        self.written.clone().ok_or_else(session_ended)
    }

    /// Takes the place of the id of `old` at once, in the same write as `change`.
    ///
    /// If the old id has stopped working meanwhile, this declines with what it leads to now.
    pub(super) async fn cycle(
        &mut self,
        old: &Arc<LoadedSession>,
        activity: Activity,
        change: impl Fn(&mut Record) -> Result<()>,
    ) -> Result<WriteOutcome<Status>> {
        let (sessions, id) = (self.sessions.clone(), self.id.for_cell(old.cell.name));
        (self.id, self.replaces) = (id, Some(old.clone()));
        let rule = |draft: &mut Draft| {
            let Contents::Session(record) = &mut draft.contents else { return Ok(None) };
            match record.access.role(old.id(), draft.now) {
                Role::Current => {}
                Role::Previous { authenticated } => record.authenticated = authenticated,
                Role::BeforeLogin | Role::Replaced => return Ok(None),
            }
            let lifetime = record.lifetime;
            record.access.rotate(old.id(), &id, OldId::Nothing, draft.now);
            change(record)?;
            // A session from before events were recorded is watched from here on.
            let notices = match record.outbox {
                None => record_events(&sessions, record, Vec::new(), draft.deadline),
                Some(_) => Vec::new(),
            };
            sessions.move_times(draft, lifetime, activity, old.checked);
            Ok(Some(notices))
        };
        // It may be shutting out a thief, who must not be back after a failover.
        let durability =
            if old.record.user.is_some() { Durability::Critical } else { Durability::Normal };
        Ok(match self.write(&old.cell, durability, rule).await? {
            WriteOutcome::Written => WriteOutcome::Written,
            WriteOutcome::Declined(read) => {
                WriteOutcome::Declined(sessions.status(old.holder, read))
            }
        })
    }

    /// Applies a rule that admits this id and gives the events that it causes.
    pub(super) async fn write(
        &mut self,
        known: &SessionCell,
        durability: Durability,
        mut rule: impl FnMut(&mut Draft) -> Result<Option<Vec<Notice>>>,
    ) -> Result<WriteOutcome<(SessionCell, Contents)>> {
        let Self { sessions, undo, is_shared, .. } = self;
        let rule = |draft: &mut Draft| {
            let before = match &mut draft.contents {
                Contents::Session(record) => {
                    record.attributes.drop_expired(draft.now);
                    Some((Record::clone(record), draft.deadline, draft.touched))
                }
                _ => None,
            };
            let notices = rule(draft)?;
            if let (Some(_), Contents::Session(after)) = (&notices, &draft.contents)
                && !*is_shared
            {
                *undo = Some(Undo { before, own_states: vec![after.attributes.clone()] });
            }
            Ok(notices)
        };
        let written = sessions.modify(known, None, durability, self.deadline, rule).await;
        let may_be_applied = match &written {
            Ok((notices, _)) => notices.is_some(),
            Err(error) => error.kind() == ErrorKind::Unconfirmed,
        };
        self.undo.take_if(|_| !may_be_applied);
        let (notices, after) = written?;
        let Some(notices) = notices else { return Ok(WriteOutcome::Declined(after)) };
        let status = self.sessions.status(Holder { id: self.id, is_presented: false }, after);
        (self.notices, self.written) = (notices, status.live().cloned());
        Ok(WriteOutcome::Written)
    }

    /// Records the request's own saves, so that an undo can tell them from another request's.
    pub(super) fn note_save(&mut self, before: &Attributes, after: &Attributes) {
        if let Some(undo) = self.undo.as_mut().filter(|undo| undo.own_states.contains(before)) {
            undo.own_states.drain(..undo.own_states.len() - 1);
            undo.own_states.extend([before.clone(), after.clone()]);
        }
    }

    /// Records that the response carries this id, which makes its write certain.
    pub(super) fn deliver(mut self) {
        self.undo = None;
        let sessions = &self.sessions;
        if let Some(old) = self.replaces.as_ref().filter(|old| old.record.user.is_some()) {
            revocation::keep_shut_out(sessions, old);
        }
        if let (Some(events), Some(written)) = (&sessions.events, &self.written) {
            if !self.notices.is_empty() {
                events.publish(sessions, written, std::mem::take(&mut self.notices));
            } else if !written.record.notices().is_empty() {
                events.recover(sessions, written);
            }
        }
        if let Some(work) = self.on_delivery.take() {
            background::start(work);
        }
    }

    /// Undoes the write now, so that the response to a failed call finds the session as it was.
    pub(super) async fn abandon(mut self) {
        if let Some(undoing) = self.undoing() {
            // After a timeout there is no time left, and the undoing goes on by itself.
            background::start_and_wait(self.deadline, undoing).await;
        }
    }

    fn undoing(&mut self) -> Option<impl Future<Output = ()> + use<>> {
        let write = self.undo.take()?.run(self.sessions.clone(), self.id, self.deadline);
        let rest = OptionFuture::from(self.on_undo.take());
        Some(write.then(|()| rest).map(drop))
    }
}

impl Drop for NewId {
    fn drop(&mut self) {
        if let (Some(undoing), Ok(runtime)) = (self.undoing(), Handle::try_current()) {
            runtime.spawn(undoing);
        }
    }
}

/// Puts `events` in the session's outbox if events are recorded, and gives what is to be queued.
pub(super) fn record_events(
    sessions: &SessionRepository,
    record: &mut Record,
    events: Vec<Notice>,
    old_deadline: Timestamp,
) -> Vec<Notice> {
    if !sessions.policy.records_events {
        return Vec::new();
    }
    record.outbox.get_or_insert_default().add(events, old_deadline)
}
