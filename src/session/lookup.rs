//! From an id to its session.
//!
//! That is one read. Now and then a signed-in session is also checked against its user's index,
//! and the first use of a new id confirms the login that made it.

use std::sync::Arc;

use futures_util::future::join;
use tokio::time::Instant;

use super::{
    EndReason,
    id::SessionId,
    index::{
        Entry, EntryState, LoadedIndex,
        limit::{self, Stage},
    },
    loaded::{Activity, Holder, LoadedSession, Status},
    record::Role,
    repository::{EditOptions, NEVER_CHECKED, SessionRepository},
    revocation,
    sweep::sweep,
};
use crate::Result;

/// What an id that a client has sent leads to.
pub(super) async fn load(
    sessions: &Arc<SessionRepository>,
    id: SessionId,
    deadline: Instant,
) -> Result<Status> {
    let asked = Instant::now();
    sessions.index.recheck.refresh(asked);
    let read = sessions.read(id.cell, deadline).await?;
    let status = sessions.status(Holder { id, is_presented: true }, read);
    let Status::Live(loaded) = &status else { return Ok(status) };
    if loaded.role == Role::Current && !loaded.record.notices().is_empty() {
        sessions.events.iter().for_each(|events| events.recover(sessions, loaded));
    }
    let mut is_due = is_check_old(sessions, loaded);
    if !is_due && !is_vouched_for(sessions, loaded, asked) {
        Box::pin(sessions.index.recheck.await_answer()).await;
        is_due = is_check_due(sessions, loaded, asked);
    }
    let is_new = awaits_confirmation(sessions, loaded);
    match (is_new, is_due) {
        (false, false) => Ok(status),
        (false, true) => Box::pin(check(sessions, status, deadline)).await,
        (true, _) => Box::pin(first_use(sessions, loaded, is_due, deadline)).await,
    }
}

/// Confirms a new id, and meanwhile checks its session if that `is_due`.
async fn first_use(
    sessions: &Arc<SessionRepository>,
    loaded: &Arc<LoadedSession>,
    is_due: bool,
    deadline: Instant,
) -> Result<Status> {
    let checked = async {
        let status = Status::Live(loaded.clone());
        if is_due { check(sessions, status, deadline).await } else { Ok(status) }
    };
    let (checked, confirmed) = join(checked, confirm(sessions, loaded, deadline)).await;
    // A confirmation may fail: the old id opens nothing new, and only for a minute.
    Ok(match (checked?, confirmed) {
        (Status::Live(checked), Ok(confirmed)) => confirmed.checked_at(checked.checked),
        (checked, _) => checked,
    })
}

/// What has become of `loaded`, for a connection that has outlived its response.
pub(super) async fn reload(
    sessions: &Arc<SessionRepository>,
    loaded: &LoadedSession,
    deadline: Instant,
) -> Result<Status> {
    let asked = Instant::now();
    sessions.index.recheck.refresh(asked);
    match sessions.refresh(loaded, deadline).await? {
        Status::Live(loaded) if is_check_due(sessions, &loaded, asked) => {
            check(sessions, Status::Live(loaded), deadline).await
        }
        status => Ok(status),
    }
}

/// Reads the session again and checks it, however recently that was done.
#[cfg(feature = "token")]
pub(super) async fn check_now(
    sessions: &Arc<SessionRepository>,
    loaded: &LoadedSession,
) -> Result<Status> {
    let deadline = sessions.store.deadline();
    check(sessions, sessions.refresh(loaded, deadline).await?, deadline).await
}

fn is_check_due(sessions: &SessionRepository, loaded: &LoadedSession, asked: Instant) -> bool {
    !is_vouched_for(sessions, loaded, asked) || is_check_old(sessions, loaded)
}

fn is_vouched_for(sessions: &SessionRepository, loaded: &LoadedSession, asked: Instant) -> bool {
    let user = loaded.record.user.as_deref();
    user.is_none_or(|user| sessions.index.recheck.vouches_for(user, loaded.checked, asked))
}

pub(super) fn is_check_old(sessions: &SessionRepository, loaded: &LoadedSession) -> bool {
    let interval = || loaded.record.lifetime.check_interval(&sessions.policy.timeouts);
    loaded.record.user.is_some() && sessions.store.now().since(loaded.checked) >= interval()
}

fn awaits_confirmation(sessions: &SessionRepository, loaded: &LoadedSession) -> bool {
    let access = &loaded.record.access;
    loaded.role == Role::Current && access.awaits_confirmation(|| sessions.store.now())
}

/// Stores that a new id has come back. That shuts out the id from before a login, and keeps the
/// rotation from being undone.
pub(super) async fn confirm(
    sessions: &SessionRepository,
    loaded: &LoadedSession,
    deadline: Instant,
) -> Result<Status> {
    let options = EditOptions { activity: Activity::Passive, is_connection: false };
    // The change is empty, because `edit` itself confirms.
    Ok(sessions.edit(loaded, options, deadline, |_| Ok(())).await?.1)
}

/// Ends a signed-in session that its user's index does not hold, so a lost index fails closed.
async fn check(
    sessions: &Arc<SessionRepository>,
    status: Status,
    deadline: Instant,
) -> Result<Status> {
    let Some((loaded, user)) =
        status.live().and_then(|loaded| Some((loaded, loaded.record.user.as_deref()?)))
    else {
        return Ok(status);
    };
    let (asked, entry) = (sessions.store.now(), loaded.entry());
    match settle_with_index(sessions, user, loaded, deadline).await? {
        None => Ok(status.checked_at(asked)),
        Some(reason) => {
            Box::pin(revocation::end_unlisted(
                sessions,
                user,
                &loaded.cell,
                entry,
                reason,
                deadline,
            ))
            .await?;
            Ok(Status::Absent(Some(reason)))
        }
    }
}

/// Finishes what a login has left to its first use, and gives the reason if the session must end.
async fn settle_with_index(
    sessions: &Arc<SessionRepository>,
    user: &str,
    loaded: &LoadedSession,
    deadline: Instant,
) -> Result<Option<EndReason>> {
    let (entry, mut index) = (loaded.entry(), sessions.index.read(user, deadline).await?);
    activate(sessions, user, &mut index, &entry, deadline).await?;
    let refusal = index.entries.refusal(&entry);
    // The limit is exact only if the sessions that this one pushes out end before it is served.
    if refusal.is_none() && loaded.checked == NEVER_CHECKED {
        let revoking = index.entries.revoking();
        Box::pin(sweep(sessions, user, index, &revoking, deadline)).await?;
    }
    Ok(refusal)
}

/// Makes a pending entry active, and marks those that must give way to it.
async fn activate(
    sessions: &SessionRepository,
    user: &str,
    index: &mut LoadedIndex,
    entry: &Entry,
    deadline: Instant,
) -> Result<()> {
    let is_unsettled =
        |own: &Entry| own.state == EntryState::Pending || own.expires < entry.expires;
    if !index.entries.get(entry).is_some_and(|own| !own.is_revoking() && is_unsettled(own)) {
        return Ok(());
    }
    let is_crowded = index.entries.signed_in().count() > sessions.policy.max_per_user;
    let placed = limit::make_room(sessions, user, index, entry, Stage::Returned, deadline, |_| ());
    let placed = Box::pin(placed).await;
    // With room to spare, a full Redis need not fail the request. The next check tries again.
    if is_crowded { placed } else { Ok(()) }
}
