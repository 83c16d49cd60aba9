//! Reading, writing and ending one stored session.

use std::{sync::Arc, time::Duration};

use super::{
    Digest, EndReason, Expiry, Import, RecordCipher, Timeouts, WhenFull,
    index::Entry,
    record::{Record, Stored, Tombstone},
};
use crate::{
    Error, ErrorKind, Key, Result, Store,
    clock::Timestamp,
    key::Prefix,
    store::{Cell, Change, Durability, Snapshot},
};

/// How long requests that were sent with an id before it was dropped may still arrive.
const LATE_REQUESTS: Duration = Duration::from_secs(10);

#[derive(Clone, Debug)]
pub(crate) struct Policy {
    pub(crate) timeouts: Timeouts,
    pub(crate) max_size: usize,
    pub(crate) max_per_user: usize,
    pub(crate) when_full: WhenFull,
}

/// What to do with sessions from before signing or encryption was turned on.
#[cfg(any(feature = "encryption", feature = "signing"))]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unprotected {
    Refused,
    Accepted,
}

/// All sessions of one app.
pub(crate) struct SessionRepository {
    pub(crate) store: Store,
    pub(crate) policy: Policy,
    pub(crate) cipher: RecordCipher,
    pub(crate) import: Option<Import>,
    #[cfg(feature = "events")]
    pub(crate) events: Option<super::Recorder>,
    records: Prefix,
    pub(super) indexes: Prefix,
}

/// A live session, as it was last read or written.
#[derive(Clone)]
pub(super) struct LoadedSession {
    pub(super) digest: Digest,
    pub(super) key: Key,
    pub(super) snapshot: Snapshot,
    pub(super) record: Record,
    pub(super) deadline: Timestamp,
    /// When its user's index was last found to hold it, as stored.
    pub(super) seen: Timestamp,
    /// The same, as this process knows it. It is stored with the next write or touch.
    pub(super) checked: Timestamp,
}

/// What an id leads to.
#[expect(
    clippy::large_enum_variant,
    reason = "it is nearly always live; a box would cost every request"
)]
pub(super) enum Found {
    Live(LoadedSession),
    Gone(Tombstone),
    Absent,
}

/// Whether a request counts as activity.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Activity {
    #[default]
    Active,
    Passive,
}

pub(super) fn session_ended() -> Error {
    Error::new(
        ErrorKind::SessionEnded,
        "the session ended or got a new id while the request was in flight",
    )
}

impl Policy {
    /// A session that is over the limit, after the limit was lowered, may still shrink.
    pub(super) fn allow_size(&self, before: usize, after: usize) -> Result<()> {
        if after <= self.max_size.max(before) {
            return Ok(());
        }
        let limit = self.max_size;
        Err(Error::new(
            ErrorKind::TooLarge,
            format!("the session would grow to {after} bytes, past its max_size of {limit}"),
        ))
    }
}

impl LoadedSession {
    pub(super) fn entry(&self) -> Entry {
        let Record { device, lifetime, .. } = self.record;
        Entry { device, digest: self.digest, expires: lifetime.limit, revoking: None }
    }

    /// When the client should drop the id. `None` leaves that to the end of the browser session.
    pub(super) fn client_deadline(&self) -> Option<Timestamp> {
        (self.record.lifetime.expiry != Expiry::Default).then_some(self.deadline)
    }
}

impl SessionRepository {
    pub(crate) fn new(store: Store, policy: Policy) -> Self {
        Self {
            records: store.prefix("session", "data"),
            indexes: store.prefix("session", "user"),
            cipher: RecordCipher::default(),
            import: None,
            #[cfg(feature = "events")]
            events: None,
            store,
            policy,
        }
    }

    pub(super) fn key(&self, digest: Digest) -> Key {
        digest.key(&self.records)
    }

    pub(super) fn decode(&self, key: &Key, cell: Option<&Cell>) -> Result<Stored> {
        let Some(cell) = cell else { return Ok(Stored::Absent) };
        Ok(self.cipher.open(key, &cell.payload)?.unwrap_or_else(|| {
            tracing::error!(%key, "the stored session is corrupt, or cannot be decrypted, and counts as absent");
            Stored::Absent
        }))
    }

    pub(super) fn found(&self, digest: Digest, key: Key, snapshot: Snapshot) -> Result<Found> {
        Ok(match (self.decode(&key, snapshot.cell.as_ref())?, &snapshot.cell) {
            (Stored::Live(record), &Some(Cell { deadline, touched: seen, .. })) => {
                Found::Live(LoadedSession {
                    digest,
                    key,
                    snapshot,
                    record,
                    deadline,
                    seen,
                    checked: seen,
                })
            }
            (Stored::Gone(marker), _) => Found::Gone(marker),
            _ => Found::Absent,
        })
    }

    /// Reads a session without asking its user's index.
    pub(super) async fn read(&self, digest: Digest) -> Result<Found> {
        let key = self.key(digest);
        let snapshot = self.store.read(&key, self.store.deadline()).await?;
        self.found(digest, key, snapshot)
    }

    /// Reads a session that is about to be used.
    pub(super) async fn load(&self, digest: Digest) -> Result<Found> {
        let check = match self.read(digest).await? {
            Found::Live(loaded) if self.is_check_due(&loaded) => Box::pin(self.check(loaded)),
            found => return Ok(found),
        };
        check.await
    }

    pub(super) fn is_check_due(&self, loaded: &LoadedSession) -> bool {
        loaded.record.user.is_some()
            && self.store.now().since(loaded.checked)
                >= loaded.record.lifetime.check_interval(&self.policy.timeouts)
    }

    /// Ends a signed-in session that its user's index does not hold, so a lost index fails closed.
    pub(super) async fn check(&self, mut loaded: LoadedSession) -> Result<Found> {
        let Some(user) = &loaded.record.user else { return Ok(Found::Live(loaded)) };
        let asked = self.store.now();
        match self.index(user).await?.position(loaded.digest) {
            Ok(_) => {
                loaded.checked = asked;
                Ok(Found::Live(loaded))
            }
            Err(reason) => Ok(match self.end(loaded.digest, reason).await? {
                Stored::Live(_) => {
                    Found::Gone(Tombstone::Ended { reason, at: Timestamp::default() })
                }
                Stored::Gone(marker) => Found::Gone(marker),
                Stored::Absent => Found::Absent,
            }),
        }
    }

    /// Where activity now would move the deadline.
    pub(super) fn slid(&self, loaded: &LoadedSession, activity: Activity) -> Timestamp {
        match activity {
            Activity::Active => loaded.record.lifetime.slide(
                loaded.deadline,
                self.store.now(),
                &self.policy.timeouts,
            ),
            Activity::Passive => loaded.deadline,
        }
    }

    /// Stores a new deadline and the time of the last check, off the caller's path.
    pub(super) fn touch(self: &Arc<Self>, loaded: &LoadedSession, deadline: Timestamp) {
        if (deadline, loaded.checked) == (loaded.deadline, loaded.seen) {
            return;
        }
        // It goes on after another request's write, but never prolongs another lifetime.
        let (repository, lifetime) = (self.clone(), loaded.record.lifetime);
        let is_same = move |key: &Key, cell: &Cell| matches!(repository.decode(key, Some(cell)), Ok(Stored::Live(record)) if record.lifetime == lifetime);
        self.store.touch(&loaded.key, &loaded.snapshot, (deadline, loaded.checked), is_same);
    }

    /// Applies `edit` to the session as it is stored now, never to one that has ended.
    ///
    /// Gives what `edit` returned, if the session was live, and what the id leads to afterwards.
    pub(super) async fn edit<T>(
        &self,
        loaded: &LoadedSession,
        activity: Activity,
        mut edit: impl FnMut(&mut Record) -> Result<T>,
    ) -> Result<(Option<T>, Found)> {
        let timeouts = &self.policy.timeouts;
        let rule = |cell: Option<&Cell>, now| {
            let (Stored::Live(mut record), Some(cell)) = (self.decode_again(loaded, cell)?, cell)
            else {
                return Ok((Change::Keep, None));
            };
            let (lifetime, size) = (record.lifetime, record.attributes.size());
            let output = edit(&mut record)?;
            self.policy.allow_size(size, record.attributes.size())?;
            let deadline = match activity {
                _ if record.lifetime != lifetime => record.lifetime.deadline(now, timeouts),
                Activity::Active => lifetime.slide(cell.deadline, now, timeouts),
                Activity::Passive => cell.deadline,
            };
            let (payload, touched) =
                (self.cipher.seal(&loaded.key, &record)?, cell.touched.max(loaded.checked));
            Ok::<_, Error>((Change::Put(Cell { payload, deadline, touched }), Some(output)))
        };
        let (output, after) = self
            .store
            .modify_from(
                &loaded.key,
                &loaded.snapshot,
                Durability::Normal,
                self.store.deadline(),
                rule,
            )
            .await?;
        #[cfg(feature = "events")]
        if let Some(deadline) = after
            .cell
            .as_ref()
            .map(|cell| cell.deadline)
            .filter(|deadline| output.is_some() && *deadline < loaded.deadline)
        {
            Box::pin(self.watch_from_now(loaded.record.device, deadline)).await?;
        }
        Ok((output, self.found(loaded.digest, loaded.key.clone(), after)?))
    }

    /// Decodes `cell`, unless it is the very one that `loaded` was decoded from.
    fn decode_again(&self, loaded: &LoadedSession, cell: Option<&Cell>) -> Result<Stored> {
        match (cell, &loaded.snapshot.cell) {
            (Some(cell), Some(known)) if std::ptr::eq(&*cell.payload, &*known.payload) => {
                Ok(Stored::Live(loaded.record.clone()))
            }
            _ => self.decode(&loaded.key, cell),
        }
    }

    /// Ends a session for good, and gives what was there.
    pub(super) async fn end(&self, digest: Digest, reason: EndReason) -> Result<Stored> {
        let key = self.key(digest);
        let rule = |cell: Option<&Cell>, now| {
            let stored = self.decode(&key, cell)?;
            let change = match (&stored, cell) {
                (_, None) => Change::Keep,
                // Written again, since the first time it may not have reached a replica.
                (Stored::Gone(_), Some(cell)) => Change::Put(cell.clone()),
                // Also one that cannot be decrypted here, since another instance may have its key.
                (_, Some(cell)) => {
                    Change::Put(marker_cell(Tombstone::Ended { reason, at: now }, cell, now))
                }
            };
            Ok::<_, Error>((change, stored))
        };
        let stored =
            Box::pin(self.store.modify(&key, Durability::Critical, self.store.deadline(), rule))
                .await?;
        #[cfg(feature = "events")]
        if let Stored::Live(record) = &stored {
            Box::pin(self.report_end(record, reason)).await;
        }
        Ok(stored)
    }
}

/// The cell that takes the place of `session`.
pub(super) fn marker_cell(marker: Tombstone, session: &Cell, now: Timestamp) -> Cell {
    let deadline = match marker {
        // The client learns why at its next visit, which may be as late as the session allowed.
        Tombstone::Ended { reason, .. } if !reason.client_knows() => {
            session.deadline.max(now) + LATE_REQUESTS
        }
        _ => now + LATE_REQUESTS,
    };
    Cell { payload: marker.encode().into(), deadline, touched: now }
}
