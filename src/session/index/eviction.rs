//! Whom a stored login pushes out: marked before its response, and evicted after it.

use std::sync::Arc;

use futures_util::future::{OptionFuture, join};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{
    Entries, Entry, EntryState, LoadedIndex,
    limit::{self, Stage},
};
use crate::{
    Result,
    session::{
        background, loaded::LoadedSession, repository::SessionRepository, revocation, sweep::sweep,
    },
    store::Durability,
};

pub(crate) struct Eviction {
    sessions: Arc<SessionRepository>,
    user: String,
    entry: Entry,
    /// The entries that have been marked as revoking for it, or may have been.
    marked: Mutex<Vec<Entry>>,
}

impl Eviction {
    pub(crate) fn new(sessions: Arc<SessionRepository>, user: String, entry: Entry) -> Self {
        Self { sessions, user, entry, marked: Mutex::default() }
    }

    async fn make_room(
        &self,
        index: &mut LoadedIndex,
        stage: Stage,
        deadline: Instant,
    ) -> Result<()> {
        let earlier = self.marked.lock().clone();
        let note = |marked: &[Entry]| *self.marked.lock() = [&earlier, marked].concat();
        limit::make_room(&self.sessions, &self.user, index, &self.entry, stage, deadline, note)
            .await
    }

    /// Marks other pending logins, so that a burst of logins leaves no more working ids than a small
    /// limit. It fails only if this login is the one that must go.
    pub(crate) async fn mark_pending_surplus(
        &self,
        mut index: LoadedIndex,
        deadline: Instant,
    ) -> Result<LoadedIndex> {
        // The login is stored, so a failure here is made good after the response.
        if self.make_room(&mut index, Stage::Stored, deadline).await.is_err() {
            self.marked.lock().clear();
        }
        let is_refused = self.marked.lock().iter().any(|other| other.is(&self.entry));
        if is_refused { Err(self.sessions.policy.too_many_sessions()) } else { Ok(index) }
    }

    /// Takes the marks back, for a login that has been undone.
    pub(crate) async fn unmark(self: Arc<Self>) {
        let (marked, sessions) = (self.marked.lock().clone(), &self.sessions);
        let restore = |entries: &mut Entries| {
            // One that has been revoked meanwhile is gone from its cell, or has another reason.
            for entry in entries.0.iter_mut().filter(|entry| marked.contains(entry)) {
                entry.state = EntryState::Pending;
            }
            Ok(())
        };
        let unmark = || async {
            let deadline = sessions.store.deadline();
            let mut index = sessions.index.read(&self.user, deadline).await?;
            sessions.index.edit(&mut index, Durability::Normal, deadline, restore).await
        };
        if marked.iter().any(|other| !other.is(&self.entry)) {
            background::persist("give a failed login's place back", unmark).await;
        }
    }

    /// Evicts whoever must go, and drops the entry of another user's session that it `replaced`.
    pub(crate) async fn evict(
        self: Arc<Self>,
        mut index: LoadedIndex,
        replaced: Option<Arc<LoadedSession>>,
    ) {
        let (sessions, deadline) = (&self.sessions, self.sessions.store.deadline());
        sessions.index.recheck.start();
        let evict = async {
            self.make_room(&mut index, Stage::Delivered, deadline).await?;
            let marked = self.marked.lock().clone();
            sweep(sessions, &self.user, index, &marked, deadline).await
        };
        let leave = replaced
            .as_ref()
            .map(|old| revocation::drop_entry(sessions, old.cell.name, &old.record));
        if let (Err(error), _) = join(evict, OptionFuture::from(leave)).await {
            tracing::debug!(%error, "a login will make its room when its id is first used");
        }
    }
}
