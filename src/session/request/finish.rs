//! The end of a request: what is still to be stored, and what the client is told.

use std::{sync::atomic::Ordering::Relaxed, time::Duration};

use super::state::{CookieState, RequestSession, State, Status};
use crate::{
    Error,
    session::{SessionId, attributes::Changes},
};

/// What the response must do about the session.
#[derive(Default)]
pub(crate) struct ResponseAction {
    /// Whether the response may depend on the session.
    pub(crate) used: bool,
    pub(crate) instruction: Option<CookieAction>,
    /// If set, it replaces the handler's response.
    pub(crate) failure: Option<Error>,
}

pub(crate) enum CookieAction {
    Keep { id: SessionId, max_age: Option<Duration> },
    Forget,
}

/// The round trip that a request still needs.
enum Errand {
    Save,
    /// An id is sent again only after a write has shown that it is still the current one.
    /// Otherwise a slow request would overwrite the cookie of a later login.
    Confirm,
}

impl RequestSession {
    /// Finishes a request that needs no round trip, as most do.
    pub(crate) fn try_finish(&self) -> Option<ResponseAction> {
        let mut state = self.state.try_lock().ok()?;
        self.slide_or_errand(&state).is_none().then(|| self.farewell(&mut state))
    }

    pub(crate) async fn finish(&self) -> ResponseAction {
        let mut state = self.turn().await;
        if state.failure.is_none() && self.is_dirty(&state) {
            state.failure = self.prepare(&mut state).await.err();
        }
        match self.slide_or_errand(&state) {
            Some(Errand::Save) => state.failure = self.commit(&mut state).await.err(),
            // The handler wrote nothing, so a failure here is not its failure.
            Some(Errand::Confirm) if self.commit(&mut state).await.is_err() => {
                (state.failure, state.client) = (None, None);
            }
            _ => {}
        }
        self.farewell(&mut state)
    }

    /// Gives, once, how long the request may run before it should [slide](Self::slide_early) a
    /// session that it has found close to its deadline.
    pub(crate) fn take_alarm(&self) -> Option<Duration> {
        let is_set = self.alarm_millis.load(Relaxed) > 0;
        is_set.then(|| Duration::from_millis(self.alarm_millis.swap(0, Relaxed)))
    }

    /// Keeps the session from idling out under a slow request.
    pub(crate) fn slide_early(&self) {
        if let Some(loaded) = self.state.try_lock().ok().as_ref().and_then(|state| state.loaded()) {
            self.repository
                .touch(loaded, self.repository.slid(loaded, self.settings.lock().activity));
        }
    }

    /// Drops what has not been saved, for a request that has failed.
    pub(crate) async fn discard(&self) {
        let mut state = self.turn().await;
        (state.changes, state.cycle) = (Changes::default(), false);
        let mut settings = self.settings.lock();
        (settings.expiry, settings.label) = (None, None);
    }

    /// Slides the session in the background, if that is all that is left to do.
    fn slide_or_errand(&self, state: &State) -> Option<Errand> {
        if state.failure.is_some() {
            return None;
        }
        if self.is_dirty(state) {
            return Some(Errand::Save);
        }
        let (loaded, (_, told)) =
            (state.loaded()?, state.client.filter(|(_, told)| *told != CookieState::Nothing)?);
        let deadline = self.repository.slid(loaded, self.settings.lock().activity);
        if told != CookieState::Deadline(loaded.client_deadline().map(|_| deadline))
            || loaded.record.is_outdated
        {
            return Some(Errand::Confirm);
        }
        self.repository.touch(loaded, deadline);
        None
    }

    fn farewell(&self, state: &mut State) -> ResponseAction {
        let failure = state.failure.take();
        let is_news = |told, deadline| match told {
            CookieState::Nothing => true,
            _ => told != CookieState::Deadline(deadline) && failure.is_none(),
        };
        let instruction = match (state.loaded(), state.client) {
            (Some(loaded), Some((id, told))) if is_news(told, loaded.client_deadline()) => {
                let max_age = loaded
                    .client_deadline()
                    .map(|deadline| deadline.since(self.repository.store.now()));
                Some(CookieAction::Keep { id, max_age })
            }
            _ => state.logged_out.then_some(CookieAction::Forget),
        };
        let used = failure.is_some() || !matches!(state.standing, Status::Unread);
        ResponseAction { used, instruction, failure }
    }
}
