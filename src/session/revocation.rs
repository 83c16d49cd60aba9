//! Ending sessions: by logout, by user, or by a test.
//!
//! A session ends when a tombstone takes its place, in one write. Dropping its index entry and
//! reporting the event come afterwards, and neither can undo that.

use std::{collections::HashSet, pin::pin, sync::Arc};

use futures_util::{
    TryStreamExt,
    future::{join, join3, try_join},
};
use tokio::time::Instant;

use super::{
    DeviceId, EndReason, SessionView, background,
    compat::import,
    ending::Ended,
    id::Digest,
    index::{Entries, Entry, members::in_batches},
    loaded::{LoadedSession, session_ended},
    policy::check_user,
    record::{Contents, Record, Report, Role},
    repository::{Draft, SessionCell, SessionRepository},
    sweep::{clean_up, end_all},
};
use crate::{Result, clock::Timestamp, store::Durability};

/// Ends the session in `cell` for a client whose id has this `role` in it.
pub(super) async fn log_out(
    sessions: &Arc<SessionRepository>,
    cell: &SessionCell,
    role: impl Fn(&Record, Timestamp) -> Role,
    deadline: Instant,
) -> Result<()> {
    let holds_it =
        |record: &Record, now| matches!(role(record, now), Role::Current | Role::Previous { .. });
    let (ended, (cell, contents)) =
        sessions.end(cell, EndReason::LoggedOut, deadline, holds_it).await?;
    clean_up_later(sessions, ended);
    let Contents::Session(record) = contents else { return Ok(()) };
    let now = sessions.store.now();
    match role(&record, now) {
        // The id from before a login can end only the anonymous session that it still opens.
        Role::BeforeLogin => {
            let leave = |draft: &mut Draft| match &mut draft.contents {
                Contents::Session(record) if role(record, draft.now) == Role::BeforeLogin => {
                    record.access.forget_old_id();
                    Ok(Some(()))
                }
                _ => Ok(None),
            };
            match sessions
                .modify(&cell, Some(&record), Durability::Critical, deadline, leave)
                .await?
            {
                (None, (_, Contents::Session(_))) => Err(session_ended()),
                _ => Ok(()),
            }
        }
        // The client's session goes on under another id, so to answer "signed out" would be a lie.
        _ if record.access.has_just_rotated(now) => Err(session_ended()),
        _ => Ok(()),
    }
}

/// Ends the session of `entry`, which its user's index does not hold, or has marked as revoking.
pub(super) async fn end_unlisted(
    sessions: &Arc<SessionRepository>,
    user: &str,
    cell: &SessionCell,
    entry: Entry,
    reason: EndReason,
    deadline: Instant,
) -> Result<()> {
    let applies = |record: &Record, _| entry.stands_for(user, record);
    clean_up_later(sessions, sessions.end(cell, reason, deadline, applies).await?.0);
    Ok(())
}

/// Which of a user's sessions to end.
#[derive(Clone, Copy)]
pub(super) enum Devices {
    Only(DeviceId),
    AllBut(DeviceId),
    All,
}

impl Devices {
    fn include(self, entry: &Entry) -> bool {
        match self {
            Self::Only(device) => entry.device == device,
            Self::AllBut(device) => entry.device != device,
            Self::All => true,
        }
    }
}

/// Ends some of a user's sessions, and gives their number.
pub(super) async fn revoke(
    sessions: &Arc<SessionRepository>,
    user: &str,
    devices: Devices,
) -> Result<usize> {
    check_user(user)?;
    let deadline = sessions.store.deadline();
    let block_imports = async {
        match devices {
            Devices::Only(_) => Ok(()),
            _ => import::block(sessions, user, deadline).await,
        }
    };
    let (mut index, ()) = try_join(sessions.index.read(user, deadline), block_imports).await?;
    let mark = |entries: &mut Entries| {
        entries.revoke(EndReason::Revoked, |entry| devices.include(entry));
        Ok(entries.revoking())
    };
    let known = mark(&mut index.entries.clone())?;
    let is_found =
        matches!(devices, Devices::Only(_)) && known.iter().any(|entry| devices.include(entry));
    let may_be_unlisted = !is_found && !index.is_complete(sessions.store.now());

    // None of these needs another, so they share their round trips.
    let (marked, ended, rechecked) = join3(
        sessions.index.edit(&mut index, Durability::Critical, deadline, mark),
        end_all(sessions, user, &known, deadline),
        async {
            if may_be_unlisted { sessions.index.recheck.add(user, deadline).await } else { Ok(()) }
        },
    )
    .await;
    let mut ended = ended?;
    let known: HashSet<_> = known.iter().map(|entry| (entry.cell, entry.device)).collect();
    let mut newer = marked.clone().unwrap_or_default();
    newer.retain(|entry| !known.contains(&(entry.cell, entry.device)));
    ended.extend(end_all(sessions, user, &newer, deadline).await?);

    let count =
        ended.iter().filter(|swept| devices.include(&swept.entry) && swept.ended.is_some()).count();
    // A short-lived process, such as the command, may exit as soon as this returns.
    background::start_and_wait(deadline, clean_up(sessions.clone(), index, ended)).await;
    marked.and(rechecked).map(|()| count)
}

/// Drops the entry of a session that was not ended through its user's index, and reports the end,
/// in the background.
pub(super) fn clean_up_later(sessions: &Arc<SessionRepository>, ended: Option<Ended>) {
    if let Some(ended) = ended {
        background::start(clean_up_one(sessions.clone(), ended));
    }
}

async fn clean_up_one(sessions: Arc<SessionRepository>, ended: Ended) {
    let Some(record) = ended.record.clone() else { return };
    let cell = ended.cell.name;
    join(drop_entry(&sessions, cell, &record), report(&sessions, ended)).await;
}

/// Takes a session that is gone for good out of its user's index. If that fails, a later login does.
pub(super) async fn drop_entry(sessions: &SessionRepository, cell: Digest, record: &Record) {
    let Some(user) = &record.user else { return };
    let (gone, deadline) =
        (Entry::new(cell, record, Timestamp::default()), sessions.store.deadline());
    let drop = |entries: &mut Entries| {
        entries.0.retain(|entry| !entry.is(&gone));
        Ok(())
    };
    if let Ok(mut index) = sessions.index.read(user, deadline).await {
        let _ = sessions.index.edit(&mut index, Durability::Normal, deadline, drop).await;
    }
}

pub(super) async fn report(sessions: &Arc<SessionRepository>, ended: Ended) {
    if let Some(events) =
        sessions.events.as_ref().filter(|_| ended.tombstone.report == Report::Claimed)
    {
        events.report_end(sessions, ended).await;
    }
}

/// Ends every session that passes `test`, a page of keys at a time, and gives their number.
pub(super) async fn revoke_where(
    sessions: &Arc<SessionRepository>,
    test: &(impl Fn(&SessionView<'_>) -> bool + Sync),
) -> Result<usize> {
    let revoke = |name: Digest, deadline| async move {
        let (cell, contents) = sessions.read(name, deadline).await?;
        let now = sessions.store.now();
        let passes =
            |record: &Record, now| test(&SessionView { record, last_seen: cell.touched(), now });
        match contents {
            Contents::Session(record)
                if passes(&record, now) || record.access.may_be_restored(now) => {}
            Contents::Unreadable => return Ok(Err(Unreadable)),
            _ => return Ok(Ok(false)),
        }
        let (ended, _) = sessions.end(&cell, EndReason::Revoked, deadline, passes).await?;
        let Some(ended) = ended else { return Ok(Ok(false)) };
        background::start_and_wait(deadline, clean_up_one(sessions.clone(), ended)).await;
        Ok(Ok(true))
    };
    let (mut revoked, mut unreadable) = (0, 0);
    let mut pages = pin!(sessions.store.scan(&sessions.tables.data));
    while let Some(keys) = pages.try_next().await? {
        let names: Vec<_> = keys.iter().filter_map(Digest::in_key).collect();
        for outcome in in_batches(sessions, &names, sessions.store.deadline(), revoke).await? {
            match outcome {
                Ok(is_revoked) => revoked += usize::from(is_revoked),
                Err(Unreadable) => unreadable += 1,
            }
        }
    }
    if unreadable > 0 {
        return Err(crate::Error::config(format!(
            "{revoked} sessions were revoked, but {unreadable} could not be tested: they are \
             corrupt, or encrypted with a secret that this instance lacks"
        )));
    }
    Ok(revoked)
}

struct Unreadable;

/// Keeps an id that a rotation has shut out from working again if Redis loses that write.
pub(super) fn keep_shut_out(sessions: &SessionRepository, old: &LoadedSession) {
    let (cipher, id) = (sessions.cipher.clone(), *old.id());
    let at = sessions.store.now();
    let tombstone =
        super::record::Tombstone { reason: EndReason::Revoked, at, report: Report::Open };
    sessions.keep_ended(&old.cell.key, tombstone, move |key, cell| {
        matches!(cipher.decode(key, &cell.payload), Ok(Contents::Session(record)) if record.access.is_current(&id))
    });
}
