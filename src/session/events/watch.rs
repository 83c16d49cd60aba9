//! What a watch does when its session's deadline has come.

use super::{job::Watch, queues::EventQueues};
use crate::{
    EndReason, Result,
    session::{
        record::{Contents, Notice, Report, Tombstone, after_the_last_watch},
        repository::{Draft, SessionCell, SessionRepository},
    },
    store::Durability,
};

pub(super) async fn look(
    sessions: &SessionRepository,
    queues: &EventQueues,
    watch: Watch,
) -> Result<()> {
    let (cell, contents) = sessions.read(watch.cell, sessions.store.deadline()).await?;
    let tombstone = match contents {
        Contents::Session(record) => {
            let is_queued =
                !record.notices().iter().any(|notice| matches!(notice, Notice::Watch(_)));
            match &record.outbox {
                Some(outbox) if outbox.watch > watch.number && is_queued => return Ok(()),
                Some(_) => {}
                None => mark_watched(sessions, &cell).await?,
            }
            return queues.push_watch(&Watch { due: cell.deadline(), ..watch }).await;
        }
        Contents::Unreadable => {
            return queues.push_watch(&Watch { due: cell.deadline(), ..watch }).await;
        }
        Contents::Tombstone(Tombstone { report: Report::Done(number), .. })
            if number >= watch.number =>
        {
            return Ok(());
        }
        Contents::Tombstone(tombstone) => tombstone,
        Contents::Empty => {
            Tombstone { reason: EndReason::Expired, at: watch.due, report: Report::Claimed }
        }
    };
    queues.push_end(&watch, tombstone.reason, tombstone.at).await?;
    mark_reported(sessions, &cell, &watch, tombstone, watch.number).await
}

/// A session of version 1 does not say that it is watched, which its tombstone must know.
async fn mark_watched(sessions: &SessionRepository, cell: &SessionCell) -> Result<()> {
    let mark = |draft: &mut Draft| match &mut draft.contents {
        Contents::Session(record) if record.outbox.is_none() => {
            record.outbox = Some(Box::default());
            Ok(Some(()))
        }
        _ => Ok(None),
    };
    sessions.modify(cell, None, Durability::Normal, sessions.store.deadline(), mark).await.map(drop)
}

/// Tells the watches up to `number` that are still to come that the end has been reported.
pub(super) async fn mark_reported(
    sessions: &SessionRepository,
    cell: &SessionCell,
    of: &Watch,
    tombstone: Tombstone,
    number: u64,
) -> Result<()> {
    let mark = |draft: &mut Draft| {
        match draft.contents {
            Contents::Tombstone(Tombstone { report: Report::Done(done), .. }) if done >= number => {
                return Ok(None);
            }
            Contents::Tombstone(_) => {}
            Contents::Empty if of.last_watch > draft.now => {
                draft.deadline = after_the_last_watch(of.last_watch)
            }
            _ => return Ok(None),
        }
        draft.contents =
            Contents::Tombstone(Tombstone { report: Report::Done(number), ..tombstone });
        Ok(Some(()))
    };
    sessions.modify(cell, None, Durability::Normal, sessions.store.deadline(), mark).await.map(drop)
}
