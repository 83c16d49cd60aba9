//! Reading a request's session, and collecting changes to it.

use std::sync::Arc;

use futures_util::TryFutureExt;
use parking_lot::{Mutex, MutexGuard};
use tokio::time::Instant;

use super::{
    Origin, PresentedId, PresentedIds, Writer, presented,
    state::{CookieState, PendingSettings, State},
};
use crate::{
    EndReason, Result,
    session::{
        id::{Digest, SessionId},
        loaded::{Activity, LoadedSession, Status},
        lookup,
        policy::check_user,
        record::{Attribute, Attributes, Expiry, Scope},
        repository::SessionRepository,
    },
};

pub(in crate::session) struct RequestSession {
    pub(in crate::session) sessions: Arc<SessionRepository>,
    pub(in crate::session) presented: PresentedIds,
    /// What a session that this request starts is issued for.
    pub(super) scope: Scope,
    pub(super) delivery: Delivery,
    /// Never held across an `await`, so a call that is left waiting blocks no read.
    state: Mutex<State>,
    /// The writes of one request take turns.
    pub(super) writing: tokio::sync::Mutex<()>,
}

/// How a new id gets to its client.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Delivery {
    WithResponse,
    /// There is no client, as in a test.
    Immediate,
}

#[derive(Clone, Copy)]
pub(crate) struct Mark {
    edits: u32,
    failed_saves: u32,
}

impl RequestSession {
    pub(in crate::session) fn new(
        sessions: Arc<SessionRepository>,
        presented: PresentedIds,
        scope: Scope,
        delivery: Delivery,
    ) -> Self {
        Self {
            sessions,
            presented,
            scope,
            delivery,
            state: Mutex::default(),
            writing: Default::default(),
        }
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Records that the request is over. An id that it has not delivered is taken back.
    pub(crate) fn detach(&self) {
        let mut state = self.state();
        state.is_detached = true;
        // Dropping the id undoes its write.
        state.undelivered = None;
    }

    pub(crate) fn is_detached(&self) -> bool {
        self.state().is_detached
    }

    pub(crate) fn is_for_test(&self) -> bool {
        self.delivery == Delivery::Immediate
    }

    /// Waits for the request's other writes. All steps of this one share a deadline.
    pub(in crate::session) async fn writer(&self) -> Writer<'_> {
        let turn = match self.writing.try_lock() {
            Ok(turn) => turn,
            // Writes seldom overlap, so waiting is kept out of every handler's future.
            Err(_) => Box::pin(self.writing.lock()).await,
        };
        Writer::new(self, turn)
    }

    /// Reads the session: once during the request, and anew for each call after it, since a
    /// connection may outlive its session by hours.
    pub(crate) fn load(&self, deadline: Option<Instant>) -> impl Future<Output = Result<()>> {
        self.loaded(deadline).map_ok(drop)
    }

    /// The state, after a [`load`](Self::load).
    async fn loaded(&self, deadline: Option<Instant>) -> Result<MutexGuard<'_, State>> {
        let (known, revision) = {
            let mut state = self.state();
            state.check_store()?;
            match &state.status {
                None if self.presented.is_empty() => {
                    state.set_status(Status::Absent(None));
                    return Ok(state);
                }
                None => (None, state.revision),
                Some(Status::Live(known) | Status::Replaced(known)) if state.is_detached => {
                    (Some(known.clone()), state.revision)
                }
                Some(_) => return Ok(state),
            }
        };
        let deadline = deadline.unwrap_or_else(|| self.sessions.store.deadline());
        let read = match (&known, self.presented.as_slice()) {
            (None, [PresentedId { id, origin: Origin::Current }]) => {
                Box::pin(lookup::load(&self.sessions, *id, deadline)).await
            }
            (None, several) => {
                Box::pin(presented::resolve(&self.sessions, several, deadline)).await
            }
            (Some(known), _) => Box::pin(lookup::reload(&self.sessions, known, deadline)).await,
        };
        let mut state = self.state();
        let status = state.note(read)?;
        if state.revision == revision || (known.is_some() && status.live().is_none()) {
            if let (None, Some(loaded)) = (&known, status.live()) {
                state.cookie = self.cookie_of(loaded);
            }
            state.set_status(status);
        }
        Ok(state)
    }

    fn cookie_of(&self, loaded: &LoadedSession) -> CookieState {
        let is_current =
            |sent: &PresentedId| sent.origin == Origin::Current && sent.id == *loaded.id();
        if !self.presented.iter().any(is_current) {
            return CookieState::Outdated;
        }
        CookieState::Current(
            loaded.has_persistent_cookie(&self.sessions.policy).then(|| loaded.cell.deadline()),
        )
    }

    /// The live session, if there is one. A staged login is stored first, since it changes that.
    pub(in crate::session) async fn live(&self) -> Result<Option<Arc<LoadedSession>>> {
        self.load(None).await?;
        if self.state().login.is_some() {
            Box::pin(async { self.writer().await.save().await }).await?;
        }
        Ok(self.known())
    }

    /// Whether the client's id is that of a live session, or was until that got another.
    pub(in crate::session) async fn is_known(&self) -> Result<bool> {
        Ok(match &self.loaded(None).await?.status {
            Some(Status::Live(_)) => true,
            Some(Status::Replaced(current)) => {
                current.record.access.has_just_rotated(self.sessions.store.now())
            }
            _ => false,
        })
    }

    /// The live session, if this request has found or made one. It reads nothing.
    pub(in crate::session) fn known(&self) -> Option<Arc<LoadedSession>> {
        self.state().live().cloned()
    }

    /// Like [`live`](Self::live), but after a failure the request goes on as if it had not tried.
    pub(in crate::session) async fn try_live(&self) -> Result<Option<Arc<LoadedSession>>> {
        let before = self.state().failure.clone();
        self.live().await.inspect_err(|_| self.state().failure = before)
    }

    /// Looks at one attribute, with this request's changes.
    pub(crate) async fn get<T>(
        &self,
        name: &str,
        look: impl FnOnce(Option<Attribute<&[u8]>>) -> Result<T>,
    ) -> Result<T> {
        let now = || self.sessions.store.now();
        self.loaded(None)
            .await?
            .with_attributes(|stored, changes| look(changes.get_live(name, stored, now)))
    }

    /// All attributes with this request's changes, unless there is neither session nor change.
    /// A late request has an empty session, so that its logout still comes here to be refused.
    pub(crate) async fn all(&self) -> Result<Option<(Attributes, Expiry)>> {
        let mut state = self.loaded(None).await?;
        let expiry = match &state.status {
            Some(Status::Live(loaded)) => Some(loaded.record.lifetime.expiry),
            Some(Status::Replaced(_)) => Some(Expiry::Default),
            _ => state.lost.as_ref().map(|_| Expiry::Default),
        };
        let all = state.with_attributes(|stored, changes| changes.apply(stored));
        Ok((expiry.is_some() || !all.is_empty()).then(|| (all, expiry.unwrap_or(Expiry::Default))))
    }

    /// Sets or removes an attribute when the request is saved. `look` sees the value before.
    pub(crate) async fn set<T>(
        &self,
        name: &str,
        value: Option<Attribute>,
        look: impl FnOnce(Option<Attribute<&[u8]>>) -> T,
    ) -> Result<T> {
        let now = || self.sessions.store.now();
        self.loaded(None)
            .await?
            .stage(name, &self.sessions.policy, now, |before| Ok((value, look(before))))
    }

    /// To be taken before a change is staged, for [`was_dropped`](Self::was_dropped).
    pub(crate) fn mark(&self) -> Mark {
        let state = self.state();
        Mark { edits: state.edits, failed_saves: state.failed_saves }
    }

    /// Whether a change that was staged after `mark` may have gone with another task's failed save.
    pub(crate) fn was_dropped(&self, mark: Mark) -> bool {
        let now = self.mark();
        now.failed_saves != mark.failed_saves && now.edits != mark.edits
    }

    pub(crate) fn clear(&self) {
        let mut state = self.state();
        state.changes.clear();
        state.edits = state.edits.wrapping_add(1);
    }

    pub(crate) fn configure(&self, change: impl FnOnce(&mut PendingSettings)) {
        let mut state = self.state();
        change(&mut state.settings);
        state.edits = state.edits.wrapping_add(1);
    }

    pub(crate) fn skip_sliding(&self) {
        self.state().activity = Activity::Passive;
    }

    pub(crate) async fn cycle_id(&self) -> Result<()> {
        let mut state = self.loaded(None).await?;
        let may_write = state.may_write();
        // An id that has not left this instance is as new as can be.
        let is_new = state.undelivered.as_ref().is_some_and(|new| !new.spares_old_id);
        state.wants_new_id = may_write.is_ok() && (!is_new || state.login.is_some());
        state.note(may_write)
    }

    /// Who is signed in, or is about to be, as far as this request knows. It reads nothing.
    pub(crate) fn user(&self) -> Option<String> {
        let state = self.state();
        state.login.clone().or_else(|| state.live()?.record.user.clone())
    }

    /// Records that a login is coming, so that [`final_id`](Self::final_id) is that login's.
    pub(crate) fn expect_login(&self) -> Result<()> {
        let mut state = self.state();
        state.may_get_new_id().map(|()| state.wants_new_id = true)
    }

    /// Signs `user` in when the request is saved. Another user's attributes are gone from now on.
    pub(crate) async fn stage_login(&self, user: &str) -> Result<()> {
        check_user(user)?;
        self.load(None).await?;
        self.expect_login()?;
        if self.user().is_some_and(|known| known != user) {
            self.clear();
        }
        self.state().login = Some(user.to_owned());
        Ok(())
    }

    pub(crate) async fn end_reason(&self) -> Result<Option<EndReason>> {
        let state = self.loaded(None).await?;
        Ok(match (&state.status, &state.lost) {
            (Some(Status::Absent(None)), Some(_)) => Some(EndReason::Expired),
            (Some(Status::Absent(reason)), _) => *reason,
            (Some(Status::Replaced(current)), Some(lost))
                if lost.record.user.is_some() && state.is_detached =>
            {
                (current.record.lifetime.started != lost.record.lifetime.started)
                    .then_some(EndReason::Replaced)
            }
            _ => None,
        })
    }

    /// When the session will end if it is not used again after this request.
    pub(crate) async fn expires_at(&self) -> Result<Option<crate::clock::Timestamp>> {
        let Some(loaded) = self.live().await? else { return Ok(None) };
        let (state, now, policy) = (self.state(), self.sessions.store.now(), &self.sessions.policy);
        let mut record = loaded.record.clone();
        state.settings.apply(&mut record, policy);
        Ok(Some(match state.is_detached {
            _ if record.lifetime != loaded.record.lifetime => {
                record.lifetime.deadline(now, &policy.timeouts)
            }
            true => loaded.cell.deadline(),
            false => loaded.next_deadline(state.activity, now, policy),
        }))
    }

    /// The digest of the id that the client holds after the response, if nothing more changes.
    pub(crate) fn final_id(&self) -> Digest {
        let mut state = self.state();
        match state.live() {
            Some(loaded) if !state.wants_new_id => loaded.id().digest,
            _ => state.next_id.get_or_insert_with(|| Box::new(SessionId::random())).digest,
        }
    }

    /// Whether the client will hold an id once what is pending has been saved.
    pub(crate) fn will_have_id(&self) -> bool {
        let state = self.state();
        state.live().is_some() || !state.changes.apply(&Attributes::default()).is_empty()
    }
}
