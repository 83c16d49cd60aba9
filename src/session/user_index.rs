//! Admitting and ending a user's sessions, in steps that keep their index true.

use std::collections::HashSet;

use futures_util::{StreamExt, TryStreamExt, stream};
use rand::seq::IndexedRandom;

use super::{
    DeviceId, Digest, EndReason, SessionRepository, WhenFull,
    index::{Entry, Index},
    record::{Record, Stored, Tombstone},
    repository::{Found, LoadedSession, session_ended},
};
use crate::{
    Error, ErrorKind, Key, Result,
    clock::Timestamp,
    store::{Change, Durability},
};

const MAX_USER_LEN: usize = 1024;
/// How many of a user's sessions are read or ended at a time.
const AT_ONCE: usize = 128;
/// Each login looks at this many entries and drops the dead ones, so they cannot pile up.
const SAMPLE: usize = 4;

pub(super) fn check_user(user: &str) -> Result<()> {
    if (1..=MAX_USER_LEN).contains(&user.len()) {
        return Ok(());
    }
    let message = format!("a user id must have 1 to {MAX_USER_LEN} bytes, not {}", user.len());
    Err(Error::new(ErrorKind::InvalidInput, message))
}

impl SessionRepository {
    /// A user id may be an address, which does not belong in a key.
    fn index_key(&self, user: &str) -> Key {
        Digest::of(user.as_bytes()).key(&self.indexes)
    }

    pub(super) async fn index(&self, user: &str) -> Result<Index> {
        let snapshot = self.store.read(&self.index_key(user), self.store.deadline()).await?;
        Index::decode(snapshot.cell.as_ref(), self.store.now())
    }

    /// Applies `edit` atomically. Nothing is written if it fails.
    async fn edit_index<T>(
        &self,
        user: &str,
        durability: Durability,
        mut edit: impl FnMut(&mut Index) -> Result<T>,
    ) -> Result<T> {
        let rule = |cell: Option<&_>, now| {
            Index::decode(cell, now).and_then(|mut index| {
                let output = edit(&mut index)?;
                let is_noop = cell.is_none() && index.0.is_empty();
                Ok((if is_noop { Change::Keep } else { index.store(now) }, output))
            })
        };
        Box::pin(self.store.modify(&self.index_key(user), durability, self.store.deadline(), rule))
            .await
    }

    /// Reads the sessions of `entries`, and keeps what `keep` takes from the live ones.
    pub(super) async fn probe<T>(
        &self,
        entries: Vec<Entry>,
        keep: impl Fn(LoadedSession) -> T,
    ) -> Result<Vec<(Entry, Option<T>)>> {
        let probe = async |entry: Entry| match self.read(entry.digest).await? {
            Found::Live(loaded) => Ok((entry, Some(keep(loaded)))),
            _ => Ok((entry, None)),
        };
        let probes: Vec<_> = entries.into_iter().map(probe).collect();
        stream::iter(probes).buffered(AT_ONCE).try_collect().await
    }

    /// Ends all of the user's sessions but the one on `keep`, and gives their number.
    pub(crate) async fn revoke_except(&self, user: &str, keep: Option<DeviceId>) -> Result<usize> {
        check_user(user)?;
        self.revoke_unimported(user).await?;
        self.revoke(user, |device| Some(device) != keep).await
    }

    /// Ends the user's sessions on the devices that `which` picks, and gives their number.
    pub(crate) async fn revoke(
        &self,
        user: &str,
        which: impl Fn(DeviceId) -> bool,
    ) -> Result<usize> {
        check_user(user)?;
        let condemn = |index: &mut Index| {
            index.condemn(EndReason::Revoked, &which);
            Ok(index.revoking())
        };
        let revoking = self.edit_index(user, Durability::Critical, condemn).await?;
        let ended = self.sweep(user, revoking).await?;
        Ok(ended.into_iter().filter(|device| which(*device)).count())
    }

    /// Ends the sessions of `entries` and then drops the entries. Gives the devices that were live.
    pub(super) async fn sweep(&self, user: &str, entries: Vec<Entry>) -> Result<HashSet<DeviceId>> {
        let end = async |entry: Entry| {
            let stored =
                self.end(entry.digest, entry.revoking.unwrap_or(EndReason::Revoked)).await?;
            Ok::<_, Error>(matches!(stored, Stored::Live(_)).then_some(entry.device))
        };
        let gone = entries.iter().map(|entry| entry.digest).collect();
        let ends: Vec<_> = entries.into_iter().map(end).collect();
        let ended: Vec<_> = stream::iter(ends).buffer_unordered(AT_ONCE).try_collect().await?;
        self.drop_entries(user, &gone).await?;
        Ok(ended.into_iter().flatten().collect())
    }

    async fn drop_entries(&self, user: &str, gone: &HashSet<Digest>) -> Result<()> {
        if gone.is_empty() {
            return Ok(());
        }
        let drop_all = |index: &mut Index| {
            index.drop_all(gone);
            Ok(())
        };
        self.edit_index(user, Durability::Critical, drop_all).await
    }

    /// Ends a session at its client's wish. Gives the marker if it was already gone.
    pub(super) async fn log_out(&self, digest: Digest) -> Result<Option<Tombstone>> {
        let deadline = tokio::time::Instant::now() + self.store.timeout();
        match self.store.within_timeout(self.end(digest, EndReason::LoggedOut)).await? {
            Stored::Live(Record { user: Some(user), .. }) => {
                // The logout stands whatever happens here: a dead entry is pruned later.
                let gone = HashSet::from([digest]);
                let _ = tokio::time::timeout_at(deadline, self.drop_entries(&user, &gone)).await;
                Ok(None)
            }
            Stored::Gone(marker) => Ok(Some(marker)),
            _ => Ok(None),
        }
    }

    /// Adds `entry` beside the one that it will replace, unless that one has been revoking.
    pub(super) async fn admit_successor(
        &self,
        user: &str,
        entry: Entry,
        predecessor: Digest,
    ) -> Result<()> {
        self.edit_index(user, Durability::Critical, |index| {
            let position = index.position(predecessor).map_err(|_| session_ended())?;
            index.0.insert(position + 1, entry);
            Ok(())
        })
        .await
    }

    /// Adds the entry of a new device, within `max_per_user`.
    pub(super) async fn admit(&self, user: &str, entry: Entry) -> Result<()> {
        let max = self.policy.max_per_user;
        let mut suspects: Vec<_> =
            self.index(user).await?.0.choose_multiple(&mut rand::rng(), SAMPLE).copied().collect();
        // Only live sessions count, so all are looked at before one is evicted or refused.
        for thorough in [false, true] {
            let probed = self.probe(suspects, drop).await?.into_iter();
            let dead =
                probed.filter(|(_, live)| live.is_none()).map(|(entry, _)| entry.digest).collect();
            let admit = |index: &mut Index| {
                index.drop_all(&dead);
                // Parallel requests import the same session.
                if index.0.iter().any(|other| other.digest == entry.digest) {
                    return Ok(Ok(Vec::new()));
                }
                let surplus = index.surplus(entry.device, max);
                match self.policy.when_full {
                    _ if surplus.is_empty() => {}
                    _ if !thorough => return Ok(Err(index.0.clone())),
                    WhenFull::EvictOldest => {
                        index.condemn(EndReason::SignedInElsewhere, |device| {
                            surplus.contains(&device)
                        });
                    }
                    WhenFull::RefuseNewest => {
                        let message =
                            format!("the user already has the max_per_user of {max} sessions");
                        return Err(Error::new(ErrorKind::TooManySessions, message));
                    }
                }
                index.0.push(entry);
                Ok(Ok(index.revoking()))
            };
            match self.edit_index(user, Durability::Critical, admit).await? {
                Ok(revoking) => return self.sweep(user, revoking).await.map(drop),
                Err(all) => suspects = all,
            }
        }
        Ok(())
    }

    /// Makes a session's entry last until `expires`, before the session is allowed to.
    pub(super) async fn cover(&self, loaded: &LoadedSession, expires: Timestamp) -> Result<()> {
        let Some(user) =
            loaded.record.user.as_ref().filter(|_| expires > loaded.record.lifetime.limit)
        else {
            return Ok(());
        };
        self.edit_index(user, Durability::Normal, |index| {
            let position = index.position(loaded.digest).map_err(|_| session_ended())?;
            index.0[position].expires = index.0[position].expires.max(expires);
            Ok(())
        })
        .await
    }
}
