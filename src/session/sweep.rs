//! Ending the sessions whose index entries are marked as revoking, and dropping those entries.

use std::{collections::HashSet, sync::Arc};

use futures_util::{
    FutureExt,
    future::{join, join_all},
};
use tokio::time::Instant;

use super::{
    background,
    ending::Ended,
    index::{Entries, Entry, EntryState, LoadedIndex, members::in_batches},
    record::{Contents, Record},
    repository::SessionRepository,
    revocation::report,
};
use crate::{Result, store::Durability};

/// Returns once the sessions of `revoking` have ended, by this call or by a parallel one.
pub(super) async fn sweep(
    sessions: &Arc<SessionRepository>,
    user: &str,
    index: LoadedIndex,
    revoking: &[Entry],
    deadline: Instant,
) -> Result<()> {
    if revoking.is_empty() {
        return Ok(());
    }
    let (mut own, others) = sessions.index.sweeps.divide(revoking);
    let mut ended = end_all(sessions, user, &own.entries, deadline).await?;
    own.finish(ended.iter().filter(|swept| swept.has_tombstone).map(|swept| swept.entry.cell));
    let rest = end_all(sessions, user, &others.left_undone(deadline).await, deadline).await;
    let outcome = rest.map(|rest| ended.extend(rest));
    if !ended.is_empty() {
        // Until the entries are gone from the index, later logins still find them there.
        background::start(clean_up(sessions.clone(), index, ended).map(|()| drop(own)));
    }
    outcome
}

/// What has come of ending the session of an entry.
pub(super) struct Swept {
    pub(super) entry: Entry,
    /// The session, if this call has ended it.
    pub(super) ended: Option<Ended>,
    has_tombstone: bool,
}

pub(super) async fn end_all(
    sessions: &Arc<SessionRepository>,
    user: &str,
    entries: &[Entry],
    deadline: Instant,
) -> Result<Vec<Swept>> {
    let end = |entry: Entry, deadline| async move {
        let EntryState::Revoking(reason) = entry.state else {
            return Ok(Swept { entry, ended: None, has_tombstone: false });
        };
        let (cell, _) = sessions.read(entry.cell, deadline).await?;
        let applies = |record: &Record, _| entry.stands_for(user, record);
        let (ended, (_, after)) = sessions.end(&cell, reason, deadline, applies).await?;
        // One that could not be read is ended, but not counted.
        let ended = ended.filter(|ended| ended.record.is_some());
        Ok(Swept { entry, ended, has_tombstone: matches!(after, Contents::Tombstone(_)) })
    };
    in_batches(sessions, entries, deadline, end).await
}

/// Drops the entries of sessions that have been ended, and reports the ends.
pub(super) async fn clean_up(
    sessions: Arc<SessionRepository>,
    mut index: LoadedIndex,
    ended: Vec<Swept>,
) {
    let gone: HashSet<_> =
        ended.iter().map(|Swept { entry, .. }| (entry.cell, entry.device)).collect();
    let drop_all = |entries: &mut Entries| {
        // An entry that is pending again belongs to a newer login on the same device.
        entries
            .0
            .retain(|entry| !entry.is_revoking() || !gone.contains(&(entry.cell, entry.device)));
        Ok(())
    };
    let dropping = async {
        if !gone.is_empty() {
            // One that stays is pruned by a later login.
            let _ = sessions
                .index
                .edit(&mut index, Durability::Normal, sessions.store.deadline(), drop_all)
                .await;
        }
    };
    let reports: Vec<_> =
        ended.into_iter().filter_map(|swept| Some(report(&sessions, swept.ended?))).collect();
    join(dropping, join_all(reports)).await;
}
