//! Listing and changing all sessions of one user.

use futures_util::future::try_join_all;
use tokio::time::Instant;

use super::Entry;
use crate::{
    Device, Result,
    session::{
        policy::check_user,
        record::{Contents, Record},
        repository::{Draft, SessionRepository},
    },
    store::Durability,
};

/// This many of a user's sessions are worked on at a time, and within one timeout.
const BATCH: usize = 128;

/// Runs `work` on each item. The first batch has until `deadline`, and each later one a timeout of
/// its own, so that a user may have any number of sessions.
pub(crate) async fn in_batches<I: Copy, T, F: Future<Output = Result<T>>>(
    sessions: &SessionRepository,
    items: &[I],
    mut deadline: Instant,
    work: impl Fn(I, Instant) -> F,
) -> Result<Vec<T>> {
    let mut outputs = Vec::with_capacity(items.len());
    for batch in items.chunks(BATCH) {
        let batch: Vec<_> = batch.iter().map(|item| work(*item, deadline)).collect();
        outputs.extend(try_join_all(batch).await?);
        deadline = sessions.store.deadline();
    }
    Ok(outputs)
}

async fn each_session<T, F: Future<Output = Result<Option<T>>>>(
    sessions: &SessionRepository,
    user: &str,
    work: impl Fn(Entry, Instant) -> F,
) -> Result<Vec<T>> {
    check_user(user)?;
    let deadline = sessions.store.deadline();
    let entries: Vec<_> = sessions.index.read(user, deadline).await?.entries.signed_in().collect();
    Ok(in_batches(sessions, &entries, deadline, work).await?.into_iter().flatten().collect())
}

/// The user's devices, in the order in which they first signed in.
pub(crate) async fn list(sessions: &SessionRepository, user: &str) -> Result<Vec<Device>> {
    let device = |entry: Entry, deadline| async move {
        Ok(match sessions.read(entry.cell, deadline).await? {
            (cell, Contents::Session(record)) if entry.stands_for(user, &record) => {
                Some(Device::new(&record, cell.touched()))
            }
            _ => None,
        })
    };
    each_session(sessions, user, device).await
}

/// How many of the user's sessions are corrupt, or need another secret.
#[cfg_attr(not(feature = "cli"), expect(dead_code, reason = "only the command asks"))]
pub(crate) async fn count_unreadable(sessions: &SessionRepository, user: &str) -> Result<usize> {
    let unreadable = |entry: Entry, deadline| async move {
        let (_, contents) = sessions.read(entry.cell, deadline).await?;
        Ok(matches!(contents, Contents::Unreadable).then_some(()))
    };
    Ok(each_session(sessions, user, unreadable).await?.len())
}

/// Applies `change` atomically to each of the user's sessions, and gives their number.
pub(crate) async fn update(
    sessions: &SessionRepository,
    user: &str,
    change: &(impl Fn(&mut Record) -> Result<()> + Sync),
) -> Result<usize> {
    let update = |entry: Entry, deadline| async move {
        let rule = |draft: &mut Draft| match &mut draft.contents {
            Contents::Session(record) if entry.stands_for(user, record) => {
                record.attributes.drop_expired(draft.now);
                let size = record.attributes.size();
                change(record)?;
                sessions.policy.allow_size(size, record.attributes.size()).map(|()| Some(true))
            }
            Contents::Session(other) => {
                Ok(other.access.forbid_restoring(draft.now).map(|()| false))
            }
            // To pass over it would leave it with a role that has been taken away.
            Contents::Unreadable => Err(crate::Error::new(
                crate::ErrorKind::NewerFormat,
                "a session is corrupt or needs another secret, so it cannot be changed",
            )),
            _ => Ok(None),
        };
        let (cell, _) = sessions.read(entry.cell, deadline).await?;
        // The change may take access away.
        Ok(sessions
            .modify(&cell, None, Durability::Critical, deadline, rule)
            .await?
            .0
            .filter(|is_changed| *is_changed))
    };
    Ok(each_session(sessions, user, update).await?.len())
}
