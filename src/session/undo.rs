//! Taking back a new id that never left this instance, because the call that made it failed or the
//! request ended with no response.

use std::sync::Arc;

use tokio::time::{Instant, sleep_until};

use super::{
    background,
    id::SessionId,
    record::{Attributes, Contents, Record},
    repository::{Draft, SessionRepository},
};
use crate::{clock::Timestamp, store::Durability};

pub(super) struct Undo {
    /// The session before the write, with its cell's two times. `None` if the cell was empty.
    pub(super) before: Option<(Record, Timestamp, Timestamp)>,
    /// The attributes that the request itself has left there, or may have.
    pub(super) own_states: Vec<Attributes>,
}

impl Undo {
    pub(super) async fn run(
        self,
        sessions: Arc<SessionRepository>,
        id: SessionId,
        write_deadline: Instant,
    ) {
        if !self.attempt(&sessions, &id).await {
            // The write is not there, but until its deadline it may still be on its way.
            background::start(async move {
                sleep_until(write_deadline).await;
                self.attempt(&sessions, &id).await;
            });
        }
    }

    async fn attempt(&self, sessions: &SessionRepository, id: &SessionId) -> bool {
        let undo = || async {
            let deadline = sessions.store.deadline();
            let (cell, _) = sessions.read(id.cell, deadline).await?;
            let rule = |draft: &mut Draft| Ok(self.apply(draft, id));
            Ok(sessions.modify(&cell, None, Durability::Normal, deadline, rule).await?.0)
        };
        background::persist("take back a session id that was not delivered", undo)
            .await
            .flatten()
            .is_some()
    }

    /// Gives `None` if there is nothing to undo, or no safe way to.
    fn apply(&self, draft: &mut Draft, id: &SessionId) -> Option<()> {
        let Contents::Session(record) = &mut draft.contents else { return None };
        if !record.access.is_current(id) {
            return None;
        }
        let Some((before, deadline, touched)) = &self.before else {
            draft.contents = Contents::Empty;
            return Some(());
        };
        record.access.may_be_undone().then_some(())?;
        let is_unchanged = self.own_states.contains(&record.attributes)
            && record.access.may_be_restored(draft.now);
        if !record.withdraw(id.digest) {
            // To go back now would lose what an open connection has written since.
            is_unchanged.then(|| record.restore(before.clone()))?;
        }
        if record.lifetime == before.lifetime {
            (draft.deadline, draft.touched) = (*deadline, *touched);
        }
        Some(())
    }
}
