//! Taking over one session from the old store.
//!
//! The copy is first stored *locked*, so that no id opens it. Only then does the import look again
//! for a revocation and at the old session. Whoever revokes or writes does it the other way round,
//! so one of the two sees the other, and an import that is cancelled leaves nothing that opens.
//! Every step can be done twice.

use std::sync::Arc;

use futures_util::future::try_join;
use tokio::time::{Instant, timeout_at};
use tower_sessions::session::{Id, Record as OldRecord};

use super::{
    Import, notes,
    settings::{Owner, new_id, old_store_failed},
};
use crate::{
    DeviceId, EndReason, Error, ErrorKind, Result,
    clock::Timestamp,
    session::{
        compat::tower_sessions::record,
        http::expiry_from,
        id::{Digest, SessionId},
        index::{Entry, limit},
        record::{
            Attributes, Contents, EventKind, Lifetime, OldId, Record, Report, Scope, Tombstone,
        },
        repository::{Draft, NEVER_CHECKED, SessionCell, SessionRepository},
        request::{Origin, PresentedId},
        revocation,
        rotation::{NewId, WriteOutcome, record_events},
    },
    store::Durability,
};

/// If `presented` stands for an old session, makes sure that it has been imported.
pub(in crate::session) async fn adopt(
    sessions: &Arc<SessionRepository>,
    presented: &PresentedId,
    deadline: Instant,
) -> Result<()> {
    let (Some(import), Origin::Imported(old_id)) = (&sessions.import, presented.origin) else {
        return Ok(());
    };
    let transfer = Transfer::new(sessions, import, Id(i128::from_le_bytes(old_id)), deadline);
    timeout_at(deadline, Box::pin(transfer.run())).await.unwrap_or_else(|_| {
        Err(Error::unavailable("a session could not be imported within the timeout"))
    })
}

pub(super) struct Transfer<'a> {
    sessions: &'a Arc<SessionRepository>,
    import: &'a Import,
    old_id: Id,
    pub(super) id: SessionId,
    deadline: Instant,
}

impl<'a> Transfer<'a> {
    pub(super) fn new(
        sessions: &'a Arc<SessionRepository>,
        import: &'a Import,
        old_id: Id,
        deadline: Instant,
    ) -> Self {
        Self { sessions, import, old_id, id: new_id(old_id), deadline }
    }

    async fn run(&self) -> Result<()> {
        if notes::is_imported(self.sessions, &self.id, self.deadline).await? {
            return Ok(());
        }
        let mut next = self.import.load(self.old_id).await?;
        while let Some(old) = next {
            let record = self.convert(&old)?;
            let cell = self.store_locked(&record).await?;
            if self.import.owner(&old) == Owner::Unknown {
                notes::note_unowned(self.sessions, self.deadline).await?;
            }
            let is_revoked = notes::is_revoked(self.sessions, self.import, &old, self.deadline);
            let (is_revoked, now) = try_join(is_revoked, self.import.load(self.old_id)).await?;
            if now.as_ref().is_none_or(|now| now.data != old.data) {
                next = now;
                continue;
            }
            if is_revoked || !self.admit(&record).await? {
                return self.bury(&old, EndReason::Revoked).await;
            }
            // The entry is in the index, so a revocation from here on finds it or is found.
            if record.user.is_some()
                && notes::is_revoked(self.sessions, self.import, &old, self.deadline).await?
            {
                self.bury(&old, EndReason::Revoked).await?;
                revocation::drop_entry(self.sessions, self.id.cell, &record).await;
                return Ok(());
            }
            if self.unlock(&cell, &record).await? {
                return self.finish(&old).await;
            }
            next = now;
        }
        Ok(())
    }

    fn convert(&self, old: &OldRecord) -> Result<Record> {
        let (policy, now, none) =
            (&self.sessions.policy, self.sessions.store.now(), Attributes::default());
        let mut attributes = record::difference(&none, &old.data)?;
        attributes.retain(|(name, _)| *name != notes::STAMP);
        let (device, expiry) =
            (Digest::of(&self.id.cell.0).0, expiry_from(self.sessions, self.import.expiry));
        let scope = policy.scope.unwrap_or(Scope::ANY);
        Ok(Record {
            // Parallel requests must agree on it.
            device: DeviceId(std::array::from_fn(|at| device[at])),
            lifetime: Lifetime::new(now, expiry, &policy.timeouts),
            user: self.import.user_in(old),
            // No one knows when its user signed in. With no user, this marks it as anyone's.
            authenticated: match self.import.owner(old) {
                Owner::Nobody => now,
                Owner::User(_) | Owner::Unknown => Timestamp::default(),
            },
            attributes: record::apply(&none, &attributes),
            ..Record::new(now, scope, &policy.timeouts)
        })
    }

    /// The only id of a locked session. No secret has this digest.
    fn lock(&self) -> SessionId {
        let mut lock = self.id;
        lock.digest = Digest([0; 16]);
        lock
    }

    pub(super) fn is_locked(&self, contents: &Contents) -> bool {
        matches!(contents, Contents::Session(record) if record.access.is_current(&self.lock()))
    }

    /// Changes the cell, unless an import has finished there.
    async fn unless_imported(
        &self,
        durability: Durability,
        change: impl Fn(&mut Draft),
    ) -> Result<SessionCell> {
        let rule = |draft: &mut Draft| {
            let is_free = matches!(draft.contents, Contents::Empty);
            Ok((is_free || self.is_locked(&draft.contents)).then(|| change(draft)))
        };
        let cell = self.sessions.cell(self.id.cell);
        let (_, (cell, _)) =
            self.sessions.modify(&cell, None, durability, self.deadline, rule).await?;
        Ok(cell)
    }

    async fn store_locked(&self, record: &Record) -> Result<SessionCell> {
        self.unless_imported(Durability::Normal, |draft| {
            let mut locked = record.clone();
            locked.access.rotate(&self.id, &self.lock(), OldId::Nothing, draft.now);
            locked.access.forget_old_id();
            draft.deadline = record.lifetime.deadline(draft.now, &self.sessions.policy.timeouts);
            // As never seen, it must pass the check against the index before it is first used.
            (draft.contents, draft.touched) = (Contents::Session(locked.into()), NEVER_CHECKED);
        })
        .await
    }

    /// Makes an import that is under way start again, since the old session has changed.
    pub(super) async fn interrupt(&self) -> Result<()> {
        let remove = |draft: &mut Draft| draft.contents = Contents::Empty;
        self.unless_imported(Durability::Normal, remove).await.map(drop)
    }

    /// Adds the session to its user's index. Gives `false` if the user has no place left.
    async fn admit(&self, record: &Record) -> Result<bool> {
        let (Some(user), sessions, deadline) = (&record.user, self.sessions, self.deadline) else {
            return Ok(true);
        };
        let live_until = record.lifetime.deadline(sessions.store.now(), &sessions.policy.timeouts);
        let entry = Entry::new(self.id.cell, record, live_until);
        let mut index = sessions.index.read(user, deadline).await?;
        let admit = async {
            let probes = limit::check_limit(sessions, user, &index, &entry, deadline).await?;
            limit::admit(sessions, &mut index, entry, &probes, deadline).await
        };
        match admit.await {
            Err(error) if error.kind() == ErrorKind::TooManySessions => Ok(false),
            admitted => admitted.map(|()| true),
        }
    }

    /// Lets the session's id open `checked`. Gives `false` if the import must start again.
    async fn unlock(&self, cell: &SessionCell, checked: &Record) -> Result<bool> {
        let rule = |draft: &mut Draft| {
            let is_locked = self.is_locked(&draft.contents);
            let Contents::Session(record) = &mut draft.contents else { return Ok(None) };
            if !is_locked || record.attributes != checked.attributes {
                return Ok(None);
            }
            record.access = Default::default();
            let kinds =
                [Some(EventKind::Created), record.user.as_ref().map(|_| EventKind::SignedIn)];
            let event = |kind| record.event(kind, record.lifetime.started);
            let events = kinds.into_iter().flatten().map(event).collect();
            Ok(Some(record_events(self.sessions, record, events, Timestamp::default())))
        };
        let mut new = NewId::new(self.sessions, self.id, self.deadline).shared();
        Ok(match new.write(cell, Durability::Normal, rule).await? {
            WriteOutcome::Written => {
                new.deliver();
                true
            }
            // Unless another request has been first, or has ended the session.
            WriteOutcome::Declined((_, found)) => {
                !matches!(found, Contents::Empty) && !self.is_locked(&found)
            }
        })
    }

    /// Ends `old` for good, along with any import of it that has not finished.
    pub(super) async fn bury(&self, old: &OldRecord, reason: EndReason) -> Result<()> {
        self.unless_imported(Durability::Critical, |draft| {
            let tombstone = Tombstone { reason, at: draft.now, report: Report::Open };
            // It outlasts every import that has already looked for the note.
            draft.deadline = tombstone.deadline(None, draft.now) + self.sessions.store.timeout();
            draft.contents = Contents::Tombstone(tombstone);
        })
        .await?;
        self.finish(old).await
    }

    async fn finish(&self, old: &OldRecord) -> Result<()> {
        notes::note_imported(self.sessions, &self.id, old, self.deadline).await?;
        self.import.store.delete(&self.old_id).await.map_err(old_store_failed)
    }
}
