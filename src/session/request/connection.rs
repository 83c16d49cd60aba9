//! For connections that outlive their response, such as WebSockets.

use std::{ops::Range, sync::Arc, time::Duration};

use tokio::time::sleep;

use super::RequestSession;
use crate::{
    EndReason, Result,
    session::{
        loaded::{Activity, LoadedSession, Status, session_ended},
        lookup,
        record::Role,
        repository::{EditOptions, SessionRepository},
    },
    store::in_background,
};

/// How long [`ended`] pauses while it has no session to watch yet.
const PAUSE: Duration = Duration::from_millis(500);
/// How often a watched session is looked at. Nothing is pushed, so nothing can be missed.
const POLL_MILLIS: Range<u64> = 730..890;
/// Watchers wake on multiples of this, so that their looks share a command.
const TICK_MILLIS: u64 = 20;

/// Counts as activity. It costs nothing until the deadline is due to move.
pub(in crate::session) async fn keep_alive(request: &RequestSession) -> Result<()> {
    let sessions = &request.sessions;
    let next_deadline = |loaded: &LoadedSession| {
        loaded.next_deadline(Activity::Active, sessions.store.now(), &sessions.policy)
    };
    let is_due = |loaded: &LoadedSession| {
        next_deadline(loaded) != loaded.cell.deadline() || lookup::is_check_old(sessions, loaded)
    };
    if request.known().is_some_and(|loaded| !is_due(&loaded)) {
        return Ok(());
    }
    let deadline = sessions.store.deadline();
    request.load(Some(deadline)).await?;
    let (status, lost, revision, is_connection) = {
        let state = request.state();
        (state.status.clone(), state.lost.clone(), state.revision, state.is_detached)
    };
    match (status, lost) {
        (Some(Status::Live(loaded)), _) if loaded.role == Role::BeforeLogin => Ok(()),
        (Some(Status::Live(loaded)), _) => {
            let options = EditOptions { activity: Activity::Active, is_connection };
            let (slid, status) = sessions.edit(&loaded, options, deadline, |_| Ok(())).await?;
            let mut state = request.state();
            if state.revision == revision {
                state.set_status(status);
            }
            slid.ok_or_else(session_ended)
        }
        (Some(Status::Replaced(current)), Some(seen)) if goes_on(&seen, &current) => {
            // Whoever had the id from before a login must not prolong what the login made.
            if current.record.user.is_none() {
                sessions.touch(&current, next_deadline(&current));
            }
            Ok(())
        }
        _ => Err(session_ended()),
    }
}

/// An anonymous session that has got another id can still be watched, though not read.
fn goes_on(seen: &LoadedSession, now: &LoadedSession) -> bool {
    seen.record.user.is_none() && seen.record.device == now.record.device
}

/// Waits for the session to end. It holds no lock, so it may be left waiting in a `select!`.
pub(in crate::session) async fn ended(request: &RequestSession) -> EndReason {
    loop {
        // A failure leaves the session unread, so it is tried again after the pause.
        if request.known().is_none() {
            let _ = request.load(None).await;
        }
        let seen = {
            let state = request.state();
            match (state.live().or(state.lost.as_ref()), &state.status) {
                (Some(seen), _) => Some(seen.clone()),
                (None, None) => None,
                // The response may yet start a session.
                _ if !state.is_detached && !state.changes.is_empty() => None,
                (None, Some(Status::Absent(reason))) => {
                    return reason.unwrap_or(EndReason::Expired);
                }
                (None, Some(_)) => return EndReason::Replaced,
            }
        };
        match seen {
            Some(seen) => return in_background(watch(&request.sessions, seen)).await,
            None => sleep(PAUSE).await,
        }
    }
}

/// An outage ends a session only by outlasting its deadline.
async fn watch(sessions: &Arc<SessionRepository>, seen: Arc<LoadedSession>) -> EndReason {
    let (mut last, store) = (seen.clone(), &sessions.store);
    loop {
        let asked = store.now();
        match lookup::reload(sessions, &last, store.deadline()).await {
            Ok(Status::Live(now)) => last = now,
            Ok(Status::Replaced(current)) if goes_on(&seen, &current) => last = current,
            Ok(Status::Replaced(_)) => return EndReason::Replaced,
            Ok(Status::Absent(reason)) => return reason.unwrap_or(EndReason::Expired),
            Err(_) if asked > last.cell.deadline() => return EndReason::Expired,
            Err(error) => tracing::debug!(%error, "cannot look at a watched session"),
        }
        // The jitter spreads out watchers that an outage has lined up.
        let pause = Duration::from_millis(rand::random_range(POLL_MILLIS));
        let past_tick = (store.now() + pause).as_millis() % TICK_MILLIS;
        sleep(pause - Duration::from_millis(past_tick)).await;
    }
}
