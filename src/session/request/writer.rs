//! The calls of a request that change the store.

use std::sync::{
    Arc,
    atomic::{AtomicU32, Ordering::Relaxed},
};

use tokio::{sync::MutexGuard, time::Instant};

use super::{
    RequestSession, login, logout,
    state::{CookieState, State},
};
use crate::{
    EndReason, ErrorKind, Result,
    session::{
        id::{SessionId, Token},
        index::{Entry, limit},
        loaded::{LoadedSession, Status, session_ended},
        login::LoginKind,
        record::{Attribute, Notice, Record, Role},
        repository::EditOptions,
        rotation::{NewId, WriteOutcome},
    },
};

/// A request's turn to write.
pub(in crate::session) struct Writer<'a> {
    pub(super) request: &'a RequestSession,
    pub(super) deadline: Instant,
    /// The request's count of edits when they were last applied to a record.
    pub(super) applied: AtomicU32,
    _turn: MutexGuard<'a, ()>,
}

impl<'a> Writer<'a> {
    pub(super) fn new(request: &'a RequestSession, turn: MutexGuard<'a, ()>) -> Self {
        Self {
            request,
            deadline: request.sessions.store.deadline(),
            applied: AtomicU32::new(0),
            _turn: turn,
        }
    }

    /// Replaces an attribute by what `change` makes of it, atomically and at once.
    pub(crate) async fn update<T>(
        &self,
        name: &str,
        mut change: impl FnMut(Option<Attribute<&[u8]>>) -> Result<(Option<Attribute>, T)>,
    ) -> Result<T> {
        let (request, sessions) = (self.request, &self.request.sessions);
        self.request.load(Some(self.deadline)).await?;
        self.store_staged_login().await?;
        let must_rotate = { request.state().wants_new_id };
        if let Some(old) = request.known().filter(|_| must_rotate) {
            // What is written after `cycle_id` must never be readable with the old id.
            Box::pin(self.cycle(&old, |_| Ok(()))).await?;
        }
        let Some(loaded) = request.known() else {
            // No one else can reach a session that does not exist yet.
            return request.state().stage(name, &sessions.policy, || sessions.store.now(), change);
        };
        let pending = request.state().changes.pending(name);
        let update = |record: &mut Record| {
            let before = match &pending {
                Some(pending) => pending.as_ref().map(Attribute::borrowed),
                None => record.attributes.get(name),
            };
            let (after, output) = change(before)?;
            let changed = record.attributes.with([(name, after.as_ref().map(Attribute::borrowed))]);
            // An undo may drop the request's own value, but what it has taken must stay spent.
            if let (Some(_), Some(new)) = (&after, &mut request.state().undelivered) {
                new.note_save(&record.attributes, &changed);
            }
            record.attributes = changed;
            Ok(output)
        };
        let output = self.edit(&loaded, update).await?;
        let mut state = request.state();
        if state.changes.pending(name) == pending {
            state.changes.saved(name);
        }
        Ok(output)
    }

    async fn edit<T>(
        &self,
        loaded: &LoadedSession,
        change: impl FnMut(&mut Record) -> Result<T>,
    ) -> Result<T> {
        let sessions = &self.request.sessions;
        let options = {
            let state = self.request.state();
            EditOptions { activity: state.activity, is_connection: state.is_detached }
        };
        let edited = sessions.edit(loaded, options, self.deadline, change).await;
        if let (Ok((Some(_), Status::Live(after))), Some(events)) = (&edited, &sessions.events)
            && after.cell.deadline() < loaded.cell.deadline()
            && let Some(watch @ Notice::Watch(_)) = after.record.notices().last()
        {
            events.publish(sessions, after, vec![watch.clone()]);
        }
        let mut state = self.request.state();
        let output = edited.and_then(|(output, status)| {
            state.set_status(status);
            output.ok_or_else(session_ended)
        });
        state.note(output)
    }

    /// Stores what is pending, if there is anything.
    pub(crate) async fn save(&self) -> Result<()> {
        let must_load = match &*self.request.state() {
            state if !state.is_dirty() => return Ok(()),
            state => !state.is_loaded(),
        };
        let saved = async {
            if must_load {
                self.request.load(Some(self.deadline)).await?;
                // With the session read, a setting may turn out to be as it is already.
                if !self.request.state().is_dirty() {
                    return Ok(());
                }
            }
            self.commit().await
        };
        saved.await.inspect_err(|_| {
            // The caller has been told, so a connection's next save must not store it after all.
            let mut state = self.request.state();
            if state.is_detached {
                state.discard();
                state.failed_saves = state.failed_saves.wrapping_add(1);
            }
        })
    }

    /// Writes what is pending to the session, which has been read.
    pub(super) async fn commit(&self) -> Result<()> {
        let (known, has_login, wants_new_id, sets_expiry) = {
            let state = self.request.state();
            let sets_expiry = state.settings.expiry.is_some();
            (state.live().cloned(), state.login.is_some(), state.wants_new_id, sets_expiry)
        };
        if has_login {
            return self.store_staged_login().await;
        }
        let apply = |record: &mut Record| self.apply_pending(record);
        if let Some(loaded) = known {
            if sets_expiry {
                Box::pin(self.extend_entry(&loaded)).await?;
            }
            match wants_new_id {
                true => Box::pin(self.cycle(&loaded, apply)).await?,
                false => self.edit(&loaded, apply).await?,
            }
        }
        // Also after a rotation that lost to a parallel one, which is then a repeated login.
        if self.request.state().live().is_none() {
            Box::pin(self.start()).await?;
        }
        self.request.state().saved(self.applied.load(Relaxed));
        Ok(())
    }

    pub(super) fn apply_pending(&self, record: &mut Record) -> Result<()> {
        let mut state = self.request.state();
        self.applied.store(state.edits, Relaxed);
        let before = state.undelivered.is_some().then(|| record.attributes.clone());
        state.apply(record, self.request.scope, &self.request.sessions.policy)?;
        if let Some((new, before)) = state.undelivered.as_mut().zip(before) {
            new.note_save(&before, &record.attributes);
        }
        Ok(())
    }

    /// Makes a session's index entry last as long as a pending expiry would let the session.
    async fn extend_entry(&self, loaded: &LoadedSession) -> Result<()> {
        let (sessions, mut record) = (&self.request.sessions, loaded.record.clone());
        self.request.state().settings.apply(&mut record, &sessions.policy);
        let Some(user) =
            record.user.as_deref().filter(|_| record.lifetime.limit > loaded.record.lifetime.limit)
        else {
            return Ok(());
        };
        let extend = async {
            let mut index = sessions.index.read(user, self.deadline).await?;
            let entry = Entry { expires: record.lifetime.limit, ..loaded.entry() };
            limit::extend(sessions, &mut index, entry, self.deadline).await
        };
        let extended = extend.await;
        self.request.state().note(extended)
    }

    /// Starts a session with what is pending. A visitor who stores nothing makes no key.
    async fn start(&self) -> Result<()> {
        let (request, now) = (self.request, self.request.sessions.store.now());
        let mut record = Record::new(now, request.scope, &request.sessions.policy.timeouts);
        self.apply_pending(&mut record)?;
        {
            let mut state = request.state();
            let is_late = state.lost.is_some() && record.attributes.is_empty();
            let allowed = if is_late { Err(session_ended()) } else { state.may_start_session(now) };
            state.note(allowed)?;
        }
        if record.attributes.is_empty() {
            return Ok(());
        }
        let mut new = self.new_id()?;
        let created = new.create(&record, now).await.map(drop);
        self.adopt(new, created).await
    }

    /// Gives the session a new id. If a parallel request was first, it leaves no live session.
    async fn cycle(
        &self,
        old: &Arc<LoadedSession>,
        change: impl Fn(&mut Record) -> Result<()>,
    ) -> Result<()> {
        let (mut new, mut old) = (self.new_id()?, old.clone());
        if old.role != Role::BeforeLogin {
            let activity = self.request.state().activity;
            match new.cycle(&old, activity, &change).await {
                Ok(WriteOutcome::Declined(Status::Live(visitor))) => old = visitor,
                Ok(WriteOutcome::Declined(status)) => {
                    let mut state = self.request.state();
                    state.set_status(status);
                    let may_write = state.may_write();
                    return state.note(may_write);
                }
                outcome => return self.adopt(new, outcome.map(drop)).await,
            }
        }
        // The cell is a pending login's, so the visitor goes on in a cell of its own.
        let mut copy = Record { device: crate::DeviceId::random(), ..Record::clone(&old.record) };
        change(&mut copy)?;
        new.replaces = None;
        let created = new.create(&copy, self.request.sessions.store.now()).await.map(drop);
        self.adopt(new, created).await
    }

    pub(super) fn new_id(&self) -> Result<NewId> {
        let mut state = self.request.state();
        state.may_get_new_id()?;
        let id = state.next_id.take().map_or_else(SessionId::random, |id| *id);
        Ok(NewId::new(&self.request.sessions, id, self.deadline))
    }

    /// Makes `new` the request's id, or takes it back if the write with this outcome has failed.
    pub(super) async fn adopt(&self, new: NewId, outcome: Result<()>) -> Result<()> {
        let written = outcome.and_then(|()| new.written.clone().ok_or_else(session_ended));
        let error = match written {
            Ok(written) => {
                let earlier = {
                    let mut state = self.request.state();
                    state.set_status(Status::Live(written));
                    state.cookie = CookieState::New;
                    // After a reauthentication, `cycle_id` has still to shut the old id out.
                    state.wants_new_id &= new.spares_old_id;
                    state.undelivered.replace(Box::new(new))
                };
                // The new id stands on the earlier one, which can no longer be taken back.
                earlier.into_iter().for_each(|earlier| earlier.deliver());
                let take_new_id = || self.request.state().undelivered.take();
                if self.request.is_for_test() {
                    take_new_id().into_iter().for_each(|new| new.deliver());
                } else if self.request.is_detached() {
                    // No response can carry the id. Dropping it undoes its write.
                    drop(take_new_id());
                }
                return Ok(());
            }
            Err(error) => error,
        };
        if let Some(old) = new
            .replaces
            .as_ref()
            .filter(|_| new.may_have_replaced() && error.kind() != ErrorKind::SessionEnded)
        {
            let token = Token { id: new.id, or_else: Some(*old.id()) };
            self.request.state().cookie = CookieState::InDoubt(Box::new(token));
        }
        let failed = self.request.state().note(Err(error));
        new.abandon().await;
        failed
    }

    pub(crate) async fn login(&self, user: &str, kind: LoginKind) -> Result<()> {
        if self.request.state().login.as_ref().is_some_and(|staged| staged != user) {
            self.store_staged_login().await?;
        }
        login::sign_in(self, user, kind).await
    }

    async fn store_staged_login(&self) -> Result<()> {
        let Some(user) = self.request.state().login.clone() else { return Ok(()) };
        Box::pin(login::sign_in(self, &user, LoginKind::SignIn)).await
    }

    pub(crate) async fn logout(&self) -> Result<()> {
        let request = self.request;
        let own = {
            let state = request.state();
            state.check_store()?;
            state.live().or(state.lost.as_ref()).cloned()
        };
        let ended = logout::end_all(request, own.as_deref(), self.deadline).await;
        let undelivered = {
            let mut state = request.state();
            state.note(ended)?;
            let fresh = State {
                status: Some(Status::Absent(Some(EndReason::LoggedOut))),
                revision: state.revision.wrapping_add(1),
                cookie: CookieState::LoggedOut,
                failure: state.failure.take(),
                activity: state.activity,
                failed_saves: state.failed_saves,
                is_detached: state.is_detached,
                ..State::default()
            };
            std::mem::replace(&mut *state, fresh).undelivered
        };
        if let Some(mut login) = undelivered {
            // It has happened, and has its events. But it needs no room any more.
            login.on_delivery = None;
            login.deliver();
        }
        Ok(())
    }
}
