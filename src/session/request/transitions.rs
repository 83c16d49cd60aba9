//! Saving, rotating, and signing in and out.

use std::time::Duration;

use super::state::{CookieState, PendingSettings, RequestSession, State, Status};
use crate::{
    Error, Result,
    clock::Timestamp,
    session::{
        Attributes, Digest, EndReason, Expiry, SessionId, Timeouts,
        attributes::Changes,
        lifetime::Lifetime,
        record::{Record, Tombstone},
        repository::{Found, session_ended},
        user_index::check_user,
    },
};

impl PendingSettings {
    pub(super) fn would_change(&self, record: &Record) -> bool {
        self.expiry.is_some_and(|expiry| expiry != record.lifetime.expiry)
            || self
                .label
                .as_deref()
                .is_some_and(|label| label != record.label.as_deref().unwrap_or_default())
    }

    fn apply(&self, record: &mut Record, timeouts: &Timeouts) {
        if let Some(expiry) = self.expiry.filter(|expiry| *expiry != record.lifetime.expiry) {
            record.lifetime = Lifetime::new(record.lifetime.started, expiry, timeouts);
        }
        if let Some(label) = &self.label {
            record.label = Some(label.clone());
        }
    }
}

impl RequestSession {
    /// Takes in the outcome of [`SessionRepository::edit`](crate::session::SessionRepository::edit).
    pub(super) fn edited<T>(
        &self,
        state: &mut State,
        digest: Digest,
        edited: Result<(Option<T>, Found)>,
    ) -> Result<T> {
        let output = edited.and_then(|(output, found)| {
            // A connection that lost to a rotation keeps what it needs to follow its session.
            if output.is_some()
                || !(self.is_detached() && matches!(found, Found::Gone(Tombstone::Rotated { .. })))
            {
                state.refresh(digest, found);
            }
            output.ok_or_else(session_ended)
        });
        state.note(output)
    }

    fn blank(&self, now: Timestamp) -> Record {
        Record::new(now, Expiry::Default, &self.repository.policy.timeouts)
    }

    /// The digest that the session has, or will have once it is saved.
    pub(crate) async fn digest(&self) -> Digest {
        let mut state = self.turn().await;
        match state.loaded() {
            Some(loaded) if !state.cycle => loaded.digest,
            _ => state.next_id.get_or_insert_with(SessionId::random).digest(),
        }
    }

    /// Stores what `renew` makes of the session, if there is one, under a new id.
    async fn renew(
        &self,
        state: &mut State,
        renew: impl Fn(&Changes, Option<&Record>) -> Result<Record>,
    ) -> Result<()> {
        state.writable()?;
        if self.is_detached() {
            return Err(Error::config(
                "the response has been sent, so a new session id cannot reach the client; \
                 start, sign in or rotate the session before responding",
            ));
        }
        let id = state.next_id.take().unwrap_or_else(SessionId::random);
        let (rotated, outcome) = self
            .repository
            .rotate(state.loaded(), id.digest(), |record| renew(&state.changes, record))
            .await;
        if let Some(rotated) = rotated {
            state.standing = Status::Live(rotated);
            state.changes.rebase();
            (state.client, state.cycle) = (Some((id, CookieState::Nothing)), false);
        }
        state.note(outcome)
    }

    pub(crate) async fn cycle_id(&self) -> Result<()> {
        let mut state = self.open().await?;
        state.writable()?;
        state.cycle = state.loaded().is_some();
        Ok(())
    }

    pub(super) async fn cycle_now(&self, state: &mut State) -> Result<()> {
        self.renew(state, |_, record| record.cloned().ok_or_else(session_ended)).await
    }

    pub(crate) async fn login(&self, user: String) -> Result<()> {
        check_user(&user)?;
        let mut state = self.open().await?;
        let is_other = |record: &Record| record.user.as_ref().is_some_and(|known| *known != user);
        let was_other = state.loaded().is_some_and(|loaded| is_other(&loaded.record));
        let (now, settings) = (self.repository.store.now(), self.settings.lock().clone());
        let timeouts = &self.repository.policy.timeouts;
        let sign_in = |_: &Changes, record: Option<&Record>| {
            let mut record = record
                .filter(|record| !is_other(record))
                .cloned()
                .unwrap_or_else(|| self.blank(now));
            let previous = record.user.replace(user.clone()).map(|_| record.lifetime.started);
            // Open connections tell a new login by its time, so two never share one.
            let started = now.max(previous.unwrap_or_default() + Duration::from_millis(1));
            record.lifetime = Lifetime::new(started, record.lifetime.expiry, timeouts);
            settings.apply(&mut record, timeouts);
            Ok(record)
        };
        self.renew(&mut state, sign_in).await?;
        if was_other {
            state.changes = Changes::default();
        }
        Ok(())
    }

    pub(crate) async fn logout(&self) -> Result<()> {
        let mut state = self.open().await?;
        let own = match &state.standing {
            Status::Live(loaded) => Some(loaded.digest),
            Status::Stale(digest, _) => Some(*digest),
            _ => None,
        };
        let log_out = async {
            let marker = match own {
                Some(own) => self.repository.log_out(own).await?,
                None => None,
            };
            // The client's session goes on under another id, so this logout would be a lie.
            if matches!(
                marker,
                Some(
                    Tombstone::Rotated { .. }
                        | Tombstone::Ended { reason: EndReason::Replaced, .. }
                )
            ) {
                return Err(session_ended());
            }
            // A second live cookie of the same name would take over at the next request.
            let others = self.presented.iter().filter(|ticket| Some(ticket.digest) != own);
            for other in others.filter(|_| self.presented.len() > 1) {
                self.repository.import_session(other).await?;
                self.repository.log_out(other.digest).await?;
            }
            Ok(marker)
        };
        let marker = log_out.await;
        // After an earlier logout the client may hold a newer cookie, which must not be cleared.
        let is_repeat = matches!(
            state.note(marker)?,
            Some(Tombstone::Ended { reason: EndReason::LoggedOut, .. })
        );
        *state = State {
            standing: Status::Absent(Some(EndReason::LoggedOut)),
            logged_out: state.logged_out || !is_repeat,
            failure: state.failure.take(),
            ..State::default()
        };
        let mut settings = self.settings.lock();
        (settings.expiry, settings.label) = (None, None);
        Ok(())
    }

    /// Whether the request has asked for anything that is not stored yet.
    pub(super) fn is_dirty(&self, state: &State) -> bool {
        let settings = self.settings.lock();
        let has_wishes = || match state.loaded() {
            Some(loaded) => settings.would_change(&loaded.record),
            None => settings.expiry.is_some() || settings.label.is_some(),
        };
        !state.changes.is_empty() || state.cycle || has_wishes()
    }

    pub(crate) async fn save(&self) -> Result<()> {
        let state = &mut *self.turn().await;
        if self.is_dirty(state) {
            self.prepare(state).await?;
        }
        // With the session read, a wish may turn out to be granted already.
        if self.is_dirty(state) { self.commit(state).await } else { Ok(()) }
    }

    pub(super) async fn commit(&self, state: &mut State) -> Result<()> {
        state.writable()?;
        let (policy, settings) = (&self.repository.policy, self.settings.lock().clone());
        let apply = |changes: &Changes, record: &mut Record| {
            record.attributes = changes.apply(&record.attributes);
            settings.apply(record, &policy.timeouts);
        };
        match state.loaded() {
            Some(loaded) if !state.cycle => {
                let edited = async {
                    if let Some(expiry) = settings.expiry {
                        let limit =
                            Lifetime::new(loaded.record.lifetime.started, expiry, &policy.timeouts)
                                .limit;
                        Box::pin(self.repository.cover(loaded, limit)).await?;
                    }
                    let edit = |record: &mut Record| {
                        apply(&state.changes, record);
                        Ok(())
                    };
                    self.repository.edit(loaded, settings.activity, edit).await
                };
                let (digest, edited) = (loaded.digest, edited.await);
                self.edited(state, digest, edited)?;
            }
            // A visitor who stores nothing makes no key.
            None if state.changes.apply(&Attributes::default()).is_empty() => return Ok(()),
            _ => {
                let now = self.repository.store.now();
                let renewed = |changes: &Changes, record: Option<&Record>| {
                    let mut record = record.cloned().unwrap_or_else(|| self.blank(now));
                    let size = record.attributes.size();
                    apply(changes, &mut record);
                    policy.allow_size(size, record.attributes.size()).map(|()| record)
                };
                Box::pin(self.renew(state, renewed)).await?;
            }
        }
        state.changes = Changes::default();
        // Left in place, a wish would be granted again over what another request has stored since.
        let mut left = self.settings.lock();
        left.expiry.take_if(|expiry| Some(*expiry) == settings.expiry);
        left.label.take_if(|label| Some(&*label) == settings.label.as_ref());
        Ok(())
    }
}
