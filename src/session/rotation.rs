//! Giving a session its first id, or a new one.
//!
//! The two ids and the index lie in different Cluster slots, so the steps are ordered such that
//! stopping after any of them is safe:
//!
//! 1. The session is stored under the new id, which no one knows yet.
//! 2. Its user's index takes the new id, so a revocation reaches it from here on.
//! 3. The old id becomes a marker, unless it has ended. This is the commit.
//! 4. What other requests wrote to the old id meanwhile is carried over.
//!
//! Only then is the new id revealed.

use std::sync::Arc;

use super::{
    Digest, EndReason, SessionRepository,
    record::{Record, Stored, Tombstone},
    repository::{Activity, Found, LoadedSession, marker_cell, session_ended},
};
use crate::{
    ErrorKind, Result,
    clock::Timestamp,
    store::{Cell, Change, Durability, Snapshot, Written},
};

impl SessionRepository {
    /// Stores what `renew` makes of the `old` session, if any, under the id with this digest.
    ///
    /// Gives the new session if the old id has given way to it. That can come with an error from a
    /// later step, and the client must then still be given the new id.
    pub(super) async fn rotate(
        self: &Arc<Self>,
        old: Option<&LoadedSession>,
        digest: Digest,
        renew: impl Fn(Option<&Record>) -> Result<Record>,
    ) -> (Option<LoadedSession>, Result<()>) {
        let mut committed = None;
        let steps = async {
            let record = renew(old.map(|old| &old.record))?;
            let Found::Live(new) = self.create(digest, record, self.store.now()).await? else {
                return Err(session_ended());
            };
            let missed = self.take_over(old, &new, &renew).await;
            // After an unconfirmed step the old id may be a marker that leads to the new one.
            if missed.as_ref().is_err_and(|error| error.kind() != ErrorKind::Unconfirmed) {
                // If this fails too, the new session idles out.
                let _ = self
                    .store
                    .write(&new.key, &new.snapshot, None, Durability::Normal, self.store.deadline())
                    .await;
                self.retire(&new);
            }
            let missed = missed?;
            let new = committed.insert(new);
            if let Some(record) = missed {
                *new = self.carry_over(new, record).await?;
            }
            #[cfg(feature = "events")]
            self.track(old, new).await?;
            Ok(())
        };
        let outcome = self.store.within_timeout(Box::pin(steps)).await;
        if let Some(old) = old.filter(|_| committed.is_some()) {
            self.retire(old);
        }
        // With no old session there is nothing to lose by starting over.
        (committed.filter(|_| outcome.is_ok() || old.is_some()), outcome)
    }

    /// Stores a session unless its key is taken, and gives what is there afterwards.
    pub(super) async fn create(
        &self,
        digest: Digest,
        record: Record,
        seen: Timestamp,
    ) -> Result<Found> {
        let key = self.key(digest);
        let deadline = record.lifetime.deadline(self.store.now(), &self.policy.timeouts);
        let cell = Cell { payload: self.cipher.seal(&key, &record)?, deadline, touched: seen };
        let written = self
            .store
            .write(
                &key,
                &Snapshot::default(),
                Some(cell),
                Durability::Normal,
                self.store.deadline(),
            )
            .await?;
        let (Written::Done(snapshot) | Written::Conflict(snapshot)) = written;
        self.found(digest, key, snapshot)
    }

    /// Steps 2 and 3. Gives what the new session should be, if the old one was written meanwhile.
    async fn take_over(
        &self,
        old: Option<&LoadedSession>,
        new: &LoadedSession,
        renew: &impl Fn(Option<&Record>) -> Result<Record>,
    ) -> Result<Option<Record>> {
        let same_device = old.filter(|old| old.record.device == new.record.device);
        if let Some(user) = &new.record.user {
            match same_device.filter(|old| old.record.user.is_some()) {
                Some(old) => self.admit_successor(user, new.entry(), old.digest).await?,
                None => self.admit(user, new.entry()).await?,
            }
        }
        #[cfg(feature = "events")]
        self.announce(same_device, new).await?;
        let Some(old) = old else { return Ok(None) };

        // Another user's login is a logout too, and must survive a failover like one.
        let durability =
            if same_device.is_some() { Durability::Normal } else { Durability::Critical };
        let rule = |cell: Option<&Cell>, now| {
            let (Stored::Live(latest), Some(cell)) = (self.decode(&old.key, cell)?, cell) else {
                return Err(session_ended());
            };
            let was_written =
                old.snapshot.cell.as_ref().is_none_or(|known| known.payload != cell.payload);
            let (marker, missed) = match same_device {
                Some(_) => (
                    Tombstone::Rotated { to: new.digest },
                    was_written.then(|| renew(Some(&latest))).transpose()?,
                ),
                None => (Tombstone::Ended { reason: EndReason::Replaced, at: now }, None),
            };
            Ok((Change::Put(marker_cell(marker, cell, now)), missed))
        };
        self.store
            .modify_from(&old.key, &old.snapshot, durability, self.store.deadline(), rule)
            .await
            .map(|(missed, _)| missed)
    }

    async fn carry_over(&self, new: &LoadedSession, record: Record) -> Result<LoadedSession> {
        self.cover(new, record.lifetime.limit).await?;
        let carry_over = |stored: &mut Record| {
            stored.clone_from(&record);
            Ok(())
        };
        match self.edit(new, Activity::Active, carry_over).await? {
            (Some(()), Found::Live(new)) => Ok(new),
            _ => Err(session_ended()),
        }
    }

    /// In the background, confirms on the replicas that an id is dead, and then drops its entry.
    fn retire(self: &Arc<Self>, loaded: &LoadedSession) {
        let Some(user) = loaded.record.user.clone() else { return };
        let (repository, entry) = (self.clone(), loaded.entry());
        tokio::spawn(async move {
            if let Err(error) = repository.sweep(&user, vec![entry]).await {
                tracing::debug!(%error, "an old id stays in its user's index until it is pruned");
            }
        });
    }
}
