//! Moving events from a session's outbox to the queue, and reporting ends.

use std::{
    collections::{HashMap, hash_map::Entry},
    sync::Arc,
    time::Duration,
};

use futures_util::future::{BoxFuture, join_all};
use parking_lot::Mutex;
use tokio::time::sleep;

use super::{job::Watch, ledger, queues::EventQueues};
use crate::{
    Result, Store,
    session::{
        background::{self, persist},
        ending::Ended,
        hook::EventHook,
        id::Digest,
        loaded::LoadedSession,
        record::{Contents, Notice, RecordCipher, Report, Tombstone},
        repository::{Draft, SessionCell, SessionRepository, Tables},
    },
    store::Durability,
};

/// How long the request that has filled an outbox is given to empty it.
const GRACE: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub(in crate::session) struct Publisher {
    queues: Arc<EventQueues>,
    /// How many tasks of this instance are emptying the outbox of each cell.
    busy: Arc<Mutex<HashMap<Digest, usize>>>,
}

/// Counts a task as busy with a cell, until it is dropped.
struct Busy(Publisher, Digest);

impl Busy {
    /// Going through this keeps the whole guard in the task.
    fn publisher(&self) -> &Publisher {
        &self.0
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        if let Entry::Occupied(mut tasks) = self.0.busy.lock().entry(self.1) {
            *tasks.get_mut() -= 1;
            if *tasks.get() == 0 {
                tasks.remove();
            }
        }
    }
}

impl Publisher {
    pub(in crate::session) fn new(
        store: &Store,
        tables: &Tables,
        cipher: Arc<RecordCipher>,
    ) -> Result<Self> {
        Ok(Self {
            queues: Arc::new(EventQueues::new(store, tables, cipher)?),
            busy: Arc::default(),
        })
    }

    fn busy_with(&self, cell: Digest) -> Busy {
        *self.busy.lock().entry(cell).or_default() += 1;
        Busy(self.clone(), cell)
    }

    /// Queues `notices` and takes them out of the outbox in `cell`.
    async fn flush(
        &self,
        sessions: &SessionRepository,
        cell: &SessionCell,
        watch: &Watch,
        notices: &[Notice],
    ) {
        let push = |notice| {
            persist("queue a session event", move || self.queues.push_notice(notice, watch))
        };
        if join_all(notices.iter().map(push).collect::<Vec<_>>()).await.contains(&None) {
            return;
        }
        let tick_off = |draft: &mut Draft| {
            Ok(match &mut draft.contents {
                Contents::Session(record) => record.outbox.as_mut().map(|outbox| {
                    outbox.notices.retain(|notice| !notices.contains(notice));
                    None
                }),
                // It ended while its login was uncertain, so the end was left to be reported here.
                Contents::Tombstone(tombstone) if tombstone.report == Report::Open => {
                    tombstone.report = Report::Claimed;
                    Some(Some(*tombstone))
                }
                _ => None,
            })
        };
        let tick_off =
            || sessions.modify(cell, None, Durability::Normal, sessions.store.deadline(), tick_off);
        if let Some((Some(Some(tombstone)), (cell, _))) =
            persist("empty a session's outbox", tick_off).await
        {
            self.report(sessions, &cell, watch, tombstone).await;
        }
    }

    async fn report(
        &self,
        sessions: &SessionRepository,
        cell: &SessionCell,
        of: &Watch,
        tombstone: Tombstone,
    ) {
        let push = || self.queues.push_end(of, tombstone.reason, tombstone.at);
        if persist("queue the end of a session", push).await.is_some() {
            let done = || super::watch::mark_reported(sessions, cell, of, tombstone, u64::MAX);
            persist("note that a session's end is reported", done).await;
        }
    }
}

impl EventHook for Publisher {
    fn publish(
        &self,
        sessions: &Arc<SessionRepository>,
        of: &Arc<LoadedSession>,
        own: Vec<Notice>,
    ) {
        let (busy, sessions, of) = (self.busy_with(of.cell.name), sessions.clone(), of.clone());
        background::start(async move {
            let watch = Watch::on(of.cell.name, &of.record, of.cell.deadline());
            busy.publisher().flush(&sessions, &of.cell, &watch, &own).await;
        });
    }

    fn recover(&self, sessions: &Arc<SessionRepository>, of: &LoadedSession) {
        // While the queue is away, every request of the session comes here.
        if self.busy.lock().contains_key(&of.cell.name) {
            return;
        }
        let (busy, sessions, name) = (self.busy_with(of.cell.name), sessions.clone(), of.cell.name);
        let (mut watch, mut notices) =
            (Watch::on(name, &of.record, of.cell.deadline()), of.record.notices().to_vec());
        background::start(async move {
            sleep(GRACE).await;
            let Ok((cell, contents)) = sessions.read(name, sessions.store.deadline()).await else {
                return;
            };
            match contents {
                Contents::Session(record) => {
                    notices.retain(|notice| record.notices().contains(notice));
                    watch.due = cell.deadline();
                }
                Contents::Tombstone(Tombstone { report: Report::Open, .. }) => {}
                _ => return,
            }
            if !notices.is_empty() {
                busy.publisher().flush(&sessions, &cell, &watch, &notices).await;
            }
        });
    }

    fn report_end(
        &self,
        sessions: &Arc<SessionRepository>,
        ended: Ended,
    ) -> BoxFuture<'static, ()> {
        let (publisher, sessions) = (self.clone(), sessions.clone());
        Box::pin(async move {
            let Ended { cell, record: Some(record), tombstone } = ended else { return };
            let watch = Watch::on(cell.name, &record, cell.deadline());
            publisher.report(&sessions, &cell, &watch, tombstone).await;
            if record.outbox.is_none() {
                // Its watch, if it has one, is of version 1 and would outlive the tombstone.
                let _ = ledger::remove(&sessions.store, record.device).await;
            }
        })
    }
}
