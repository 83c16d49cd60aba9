//! Putting a tombstone in a session's place, and keeping it there if Redis loses that write.

use tokio::time::Instant;

use super::{
    EndReason,
    record::{Contents, Record, RecordCipher, Report, Tombstone, is_tombstone},
    repository::{Draft, SessionCell, SessionRepository},
};
use crate::{
    Key, Result,
    clock::Timestamp,
    store::{Cell, Change, Durability},
};

/// A session that has just been ended.
pub(super) struct Ended {
    pub(super) cell: SessionCell,
    /// `None` if it could not be read.
    pub(super) record: Option<Record>,
    pub(super) tombstone: Tombstone,
}

impl SessionRepository {
    /// Ends the session in a cell for good, if `applies` says that it is the one that is meant.
    ///
    /// Gives the session if this call has ended it, and what the cell holds afterwards.
    pub(super) async fn end(
        &self,
        known: &SessionCell,
        reason: EndReason,
        deadline: Instant,
        applies: impl Fn(&Record, Timestamp) -> bool,
    ) -> Result<(Option<Ended>, (SessionCell, Contents))> {
        let rule = |draft: &mut Draft| {
            let record = match &mut draft.contents {
                Contents::Session(record) if applies(record, draft.now) => {
                    Some(Record::clone(record))
                }
                // Another instance may have the secret that opens it.
                Contents::Unreadable => None,
                // Written again, since the first time it may not have reached a replica.
                Contents::Tombstone(_) => return Ok(Some(None)),
                Contents::Session(other) => {
                    return Ok(other.access.forbid_restoring(draft.now).map(|()| None));
                }
                Contents::Empty => return Ok(None),
            };
            let report = self.first_report(record.as_ref(), reason);
            let tombstone = Tombstone { reason, at: draft.now, report };
            draft.deadline = tombstone.deadline(record.as_ref(), draft.deadline);
            draft.contents = Contents::Tombstone(tombstone);
            Ok(Some(Some((record, tombstone))))
        };
        let (written, after) =
            Box::pin(self.modify(known, None, Durability::Critical, deadline, rule)).await?;
        if let (Some(_), Contents::Tombstone(tombstone)) = (&written, &after.1) {
            self.keep_ended(&known.key, *tombstone, |_, _| true);
        }
        let cell = after.0.clone();
        Ok((written.flatten().map(|(record, tombstone)| Ended { cell, record, tombstone }), after))
    }

    /// Whoever ends a session reports that, unless its login may yet turn out to have failed.
    fn first_report(&self, record: Option<&Record>, reason: EndReason) -> Report {
        let is_certain =
            |record: &Record| reason == EndReason::LoggedOut || record.notices().is_empty();
        let is_recorded = |record: &Record| record.outbox.is_some() || self.policy.records_events;
        match record {
            Some(record) if self.events.is_some() && is_recorded(record) && is_certain(record) => {
                Report::Claimed
            }
            _ => Report::Open,
        }
    }

    /// If Redis loses recent writes and the session at `key` is back, ends it again if `applies`.
    pub(super) fn keep_ended(
        &self,
        key: &Key,
        tombstone: Tombstone,
        applies: impl Fn(&Key, &Cell) -> bool + Send + Sync + 'static,
    ) {
        let timeouts = self.policy.timeouts;
        let until = tombstone.at + timeouts.remember.max(timeouts.absolute);
        self.store.replay_after_data_loss(key, until, move |key, cell, now| {
            let Some(cell) = cell.filter(|cell| !is_tombstone(&cell.payload) && applies(key, cell))
            else {
                return Ok(Change::Keep);
            };
            let payload = RecordCipher::default().encode(key, &Contents::Tombstone(tombstone))?;
            let put =
                |payload| Change::Put(Cell { payload, deadline: cell.deadline, touched: now });
            Ok(payload.map_or(Change::Keep, put))
        });
    }
}
