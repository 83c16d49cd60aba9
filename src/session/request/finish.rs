//! The end of a request: what is still to be stored, and what the client is told.

use std::time::Duration;

use parking_lot::MutexGuard;

use super::{
    RequestSession,
    state::{CookieState, State},
};
use crate::{
    Error,
    session::{
        id::Token,
        loaded::{Activity, LoadedSession},
        record::Role,
    },
};

/// What the response must do about the session.
pub(in crate::session) struct ResponseAction {
    /// Whether the response may depend on the session.
    pub(crate) varies: bool,
    pub(in crate::session) cookie: Option<CookieAction>,
    /// If set, it replaces the handler's response.
    pub(crate) failure: Option<Error>,
}

pub(in crate::session) enum CookieAction {
    Set { token: Box<Token>, max_age: Option<Duration> },
    Remove,
}

/// The write that a request still needs.
enum LastWrite {
    /// For what the handler has changed.
    Save,
    /// An id is sent again only after a write has shown that it is still the current one.
    /// Otherwise a slow request would overwrite the cookie of a later login.
    VerifyBeforeResend,
}

/// Finishes a request that needs no round trip, as most do.
pub(in crate::session) fn try_finish(request: &RequestSession) -> Option<ResponseAction> {
    let state = request.state();
    last_write(request, &state).is_none().then_some(())?;
    let _turn = request.writing.try_lock().ok()?;
    Some(respond(request, state))
}

pub(in crate::session) async fn finish(request: &RequestSession) -> ResponseAction {
    let writer = request.writer().await;
    let mut is_confirmed = false;
    loop {
        let write = {
            let state = request.state();
            match last_write(request, &state) {
                Some(LastWrite::VerifyBeforeResend) if is_confirmed => {
                    return respond(request, state);
                }
                Some(write) => write,
                None => return respond(request, state),
            }
        };
        is_confirmed = true;
        match write {
            LastWrite::Save => {
                let saved = writer.save().await;
                let mut state = request.state();
                state.failure = saved.err();
                // Only a setting for a session that was never started can be left.
                if state.changes.is_empty() && state.live().is_none() {
                    state.discard();
                }
            }
            // The handler wrote nothing, so a failure here is not its failure.
            LastWrite::VerifyBeforeResend if writer.commit().await.is_err() => {
                let mut state = request.state();
                (state.failure, state.cookie) = (None, CookieState::Unknown);
            }
            LastWrite::VerifyBeforeResend => {}
        }
    }
}

/// Drops what has not been saved, for a request that has failed.
pub(in crate::session) fn discard(request: &RequestSession) {
    request.state().discard();
}

fn last_write(request: &RequestSession, state: &State) -> Option<LastWrite> {
    if state.failure.is_some() {
        return None;
    }
    if state.is_dirty() {
        return Some(LastWrite::Save);
    }
    let (loaded, sessions) =
        (state.live().filter(|loaded| loaded.role == Role::Current)?, &request.sessions);
    let wanted = loaded
        .has_persistent_cookie(&sessions.policy)
        .then(|| loaded.next_deadline(state.activity, sessions.store.now(), &sessions.policy));
    let must_send = match state.cookie {
        CookieState::Current(held) => held != wanted || loaded.record.is_outdated,
        CookieState::Outdated => true,
        _ => false,
    };
    must_send.then_some(LastWrite::VerifyBeforeResend)
}

/// Hands the session over to the response. Nothing can be awaited from here on.
fn respond(request: &RequestSession, mut state: MutexGuard<'_, State>) -> ResponseAction {
    let (sessions, failure) = (&request.sessions, state.failure.take());
    let expiry = |loaded: &LoadedSession| {
        loaded.has_persistent_cookie(&sessions.policy).then(|| loaded.cell.deadline())
    };
    let set = |token, loaded| CookieAction::Set {
        token,
        max_age: expiry(loaded).map(|expiry| expiry.since(sessions.store.now())),
    };
    let cookie = match (std::mem::take(&mut state.cookie), state.live()) {
        (CookieState::LoggedOut, _) => Some(CookieAction::Remove),
        (CookieState::InDoubt(token), Some(loaded)) => Some(set(token, loaded)),
        (cookie, Some(loaded)) => {
            let may_repeat = failure.is_none() && loaded.role == Role::Current;
            let is_news = match cookie {
                CookieState::New => true,
                CookieState::Outdated => may_repeat,
                CookieState::Current(held) => may_repeat && held != expiry(loaded),
                _ => false,
            };
            is_news.then(|| set(Box::new(Token { id: *loaded.id(), or_else: None }), loaded))
        }
        (_, None) => None,
    };
    if failure.is_none() {
        slide_now(request, &mut state);
    }
    let varies = failure.is_some() || state.status.is_some() || cookie.is_some();
    state.discard();
    state.is_detached = !request.is_for_test();
    let new = state.undelivered.take();
    drop(state);
    new.into_iter().for_each(|new| new.deliver());
    ResponseAction { varies, cookie, failure }
}

/// How long a request that is waiting may go on before it must [`slide`] its session.
pub(in crate::session) fn next_slide(request: &RequestSession) -> Option<Duration> {
    let state = request.state();
    let loaded = state
        .live()
        .filter(|loaded| state.activity == Activity::Active && loaded.role != Role::BeforeLogin)?;
    // A write under way slides the session itself, and the request is polled again after it.
    let _turn = request.writing.try_lock().ok()?;
    let deadline = loaded.cell.deadline().max(state.slid_to);
    let left = deadline.since(request.sessions.store.now());
    (deadline < loaded.record.lifetime.limit && !left.is_zero())
        .then(|| (left / 2).max(Duration::from_millis(1)))
}

/// Keeps the session from idling out under a slow request.
pub(in crate::session) fn slide(request: &RequestSession) {
    slide_now(request, &mut request.state());
}

fn slide_now(request: &RequestSession, state: &mut State) {
    let (sessions, activity) = (&request.sessions, state.activity);
    if let Some(loaded) = state
        .live()
        .filter(|loaded| activity == Activity::Active && loaded.role != Role::BeforeLogin)
    {
        let deadline = loaded.next_deadline(activity, sessions.store.now(), &sessions.policy);
        sessions.touch(loaded, deadline);
        state.slid_to = deadline;
    }
}
