//! The store of an app's old layer, while that runs beside instances that import.

use std::{fmt, sync::Arc};

use async_trait::async_trait;
use futures_util::future::{try_join, try_join3};
use tower_sessions::{
    SessionStore,
    session::{Id, Record},
    session_store,
};

use super::{
    Import, notes,
    settings::{new_id, old_store_failed},
    transfer::Transfer,
};
use crate::{
    EndReason, Error, Result,
    session::{
        compat::tower_sessions::record,
        loaded::session_ended,
        record::{Contents, Scope},
        repository::SessionRepository,
        request::{Delivery, Origin, PresentedId, RequestSession, finish},
    },
};

/// The store that [`Sessions::beside`](crate::Sessions::beside) gives to the app's old layer.
///
/// It keeps sessions in the [`Import`]'s store. It also obeys revocations, and follows a session
/// that another instance has imported.
#[derive(Clone)]
pub struct OldStore {
    pub(super) sessions: Arc<SessionRepository>,
    pub(super) import: Import,
}

impl OldStore {
    fn transfer(&self, id: Id) -> Transfer<'_> {
        Transfer::new(&self.sessions, &self.import, id, self.sessions.store.deadline())
    }

    /// The imported session with this old id, as a request that has only the old cookie sees it.
    fn imported(&self, id: Id) -> RequestSession {
        let presented = [PresentedId { id: new_id(id), origin: Origin::Current }].into();
        RequestSession::new(self.sessions.clone(), presented, Scope::ANY, Delivery::WithResponse)
    }

    async fn read(&self, id: Id) -> Result<Option<Record>> {
        let (sessions, import, imported) = (&self.sessions, &self.import, self.imported(id));
        let (asked, deadline) = (sessions.store.now(), sessions.store.deadline());
        // An import deletes the old session last, so that is read first.
        let old = import.load(id).await?;
        let is_revoked = async {
            let Some(old) = &old else { return Ok(false) };
            notes::is_revoked(sessions, import, old, deadline).await
        };
        let (live, is_imported, is_revoked) = try_join3(
            imported.live(),
            notes::is_imported(sessions, &new_id(id), deadline),
            is_revoked,
        )
        .await?;
        // The import may have ended between the reads.
        let live = match live {
            None if is_imported => self.imported(id).live().await?,
            live => live,
        };
        let mut record = match (live, old) {
            (Some(live), _) => {
                finish::slide(&imported);
                record::new(id, record::decode(&live.record.attributes, None))
            }
            (None, Some(old)) if is_revoked => {
                return self.transfer(id).bury(&old, EndReason::Revoked).await.map(|()| None);
            }
            (None, Some(old)) if !is_imported => old,
            (None, _) => return Ok(None),
        };
        notes::stamp(import, &mut record, asked);
        Ok(Some(record))
    }

    async fn write(&self, record: &Record) -> Result<()> {
        let (transfer, mut stamped) = (self.transfer(record.id), record.clone());
        notes::stamp(&self.import, &mut stamped, self.sessions.store.now());
        self.import.store.save(&stamped).await.map_err(old_store_failed)?;

        let deadline = self.sessions.store.deadline();
        let (_, contents) = self.sessions.read(transfer.id.cell, deadline).await?;
        if transfer.is_locked(&contents) {
            transfer.interrupt().await?;
        } else if matches!(contents, Contents::Empty) {
            return Ok(());
        }
        self.write_imported(record).await
    }

    /// Overwrites the imported session, if there is one, as the old store would.
    async fn write_imported(&self, record: &Record) -> Result<()> {
        let imported = self.imported(record.id);
        let Some(live) = imported.live().await? else { return Ok(()) };
        let before = &live.record.attributes;
        let user = self.import.user_in(record);
        if user != self.import.user_in(&record::new(record.id, record::decode(before, None))) {
            // A login needs a new id, which the old layer cannot deliver.
            return if user.is_some() { Err(session_ended()) } else { self.end(record.id).await };
        }
        for (name, value) in record::difference(before, &record.data)? {
            if name != notes::STAMP {
                imported.set(name, value, |_| ()).await?;
            }
        }
        let save = async { imported.writer().await.save().await };
        // Some stores bring a deleted session back when it is saved.
        let delete = async { self.import.store.delete(&record.id).await.map_err(old_store_failed) };
        try_join(save, delete).await.map(drop)
    }

    async fn end(&self, id: Id) -> Result<()> {
        if let Some(old) = self.import.load(id).await? {
            self.transfer(id).bury(&old, EndReason::LoggedOut).await?;
        }
        self.imported(id).writer().await.logout().await
    }
}

fn report(error: Error) -> session_store::Error {
    session_store::Error::Backend(error.to_string())
}

#[async_trait]
impl SessionStore for OldStore {
    async fn load(&self, id: &Id) -> session_store::Result<Option<Record>> {
        self.read(*id).await.map_err(report)
    }

    async fn create(&self, record: &mut Record) -> session_store::Result<()> {
        notes::stamp(&self.import, record, self.sessions.store.now());
        self.import.store.create(record).await
    }

    async fn save(&self, record: &Record) -> session_store::Result<()> {
        self.write(record).await.map_err(report)
    }

    async fn delete(&self, id: &Id) -> session_store::Result<()> {
        self.end(*id).await.map_err(report)
    }
}

impl fmt::Debug for OldStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("OldStore(..)")
    }
}
