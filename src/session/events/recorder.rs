//! Queueing events, and working them off.

use std::{fmt::Display, sync::Arc, time::Duration};

use futures_util::{FutureExt, future::join_all};

use super::{Event, EventKind, job::Task, ledger::Ledger};
use crate::{
    DeviceId, EndReason, Error, Key, Result, Store,
    clock::Timestamp,
    queue::{Job, Queue},
    session::{
        SessionRepository,
        record::{Record, Tombstone},
        repository::{Found, LoadedSession},
    },
    store::{Cell, Change, Durability},
};

/// Devices are spread over this many queues, so that no Cluster slot takes them all. It is part of
/// the stored format.
const QUEUES: u8 = 8;
/// How long after a session's deadline its end can still be reported, if no instance runs.
const RETENTION: Duration = Duration::from_secs(30 * 24 * 60 * 60);
/// A watch comes this long after the deadline, so that the session is gone by then.
const SLACK: Duration = Duration::from_millis(50);

pub(crate) struct Recorder(Vec<Queue<Task>>);

impl Recorder {
    pub(crate) fn new(store: &Store) -> Result<Self> {
        // No one could reach a dead letter, so a job is tried until it succeeds.
        let queue = |n| {
            Queue::builder(store.clone(), format!("session-events-{n}"))
                .max_attempts(u32::MAX)
                .build()
        };
        (0..QUEUES).map(queue).collect::<Result<_>>().map(Self)
    }

    async fn push(&self, task: Task, delay: Duration) -> Result<()> {
        let queue = &self.0[usize::from(task.device().0[0] % QUEUES)];
        queue.push_after(&task, delay).boxed().await.map(drop)
    }
}

impl SessionRepository {
    /// Queues the events of `new`, which follows `old` on the same device, before its id counts.
    pub(in crate::session) async fn announce(
        &self,
        old: Option<&LoadedSession>,
        new: &LoadedSession,
    ) -> Result<()> {
        let Some(recorder) = &self.events else { return Ok(()) };
        let Record { device, user, lifetime, .. } = &new.record;
        let is_login = |old: &LoadedSession| {
            (&old.record.user, old.record.lifetime.started) != (user, lifetime.started)
        };
        let has_signed_in = user.is_some() && old.is_none_or(is_login);
        let kinds = [
            old.is_none().then_some(EventKind::Created),
            has_signed_in.then_some(EventKind::SignedIn),
        ];
        for kind in kinds.into_iter().flatten() {
            recorder
                .push(Task::event(kind, user.as_deref(), *device, lifetime.started), Duration::ZERO)
                .await?;
        }
        Ok(())
    }

    /// Has `new` watched, now that it has taken the place of `old`.
    pub(in crate::session) async fn track(
        &self,
        old: Option<&LoadedSession>,
        new: &LoadedSession,
    ) -> Result<()> {
        if self.events.is_none() {
            return Ok(());
        }
        let Record { device, user, .. } = &new.record;
        if let Some(old) = old.filter(|old| old.record.device != *device) {
            self.report_end(&old.record, EndReason::Replaced).await;
        }
        let follow = |ledger: Option<Ledger>| {
            let since = ledger.as_ref().map(|ledger| ledger.since);
            (
                Some(Ledger {
                    digest: new.digest,
                    since: since.unwrap_or_default(),
                    user: user.clone(),
                }),
                since.is_some(),
            )
        };
        let is_watched = self.edit_ledger(*device, new.deadline, follow).await?;
        if !is_watched || old.is_some_and(|old| new.deadline < old.deadline) {
            self.watch_from_now(*device, new.deadline).await?;
        }
        Ok(())
    }

    /// Starts a watch for the session's present deadline, which replaces any earlier watch.
    pub(in crate::session) async fn watch_from_now(
        &self,
        device: DeviceId,
        deadline: Timestamp,
    ) -> Result<()> {
        self.watch_until(device, self.store.now(), deadline).await
    }

    async fn watch_until(
        &self,
        device: DeviceId,
        since: Timestamp,
        deadline: Timestamp,
    ) -> Result<()> {
        let Some(recorder) = &self.events else { return Ok(()) };
        let watch =
            Task::Watch { device, since: since.as_millis(), deadline: deadline.as_millis() };
        recorder.push(watch, deadline.since(self.store.now()) + SLACK).await
    }

    /// Queues the end of a session. The end stands even if this fails: its watch then reports it.
    pub(in crate::session) async fn report_end(&self, record: &Record, reason: EndReason) {
        if let Err(error) =
            self.close(record.device, record.user.as_deref(), reason, self.store.now()).await
        {
            tracing::warn!(%error, "the end of a session will be reported only at its deadline");
        }
    }

    async fn close(
        &self,
        device: DeviceId,
        user: Option<&str>,
        reason: EndReason,
        at: Timestamp,
    ) -> Result<()> {
        let Some(recorder) = &self.events else { return Ok(()) };
        recorder
            .push(Task::event(EventKind::Ended(reason), user, device, at), Duration::ZERO)
            .await?;
        self.edit_ledger(device, at, |_| (None, ())).await
    }

    fn ledger_key(&self, device: DeviceId) -> Key {
        self.store.key("session", "ledger", device)
    }

    async fn edit_ledger<T>(
        &self,
        device: DeviceId,
        deadline: Timestamp,
        edit: impl Fn(Option<Ledger>) -> (Option<Ledger>, T),
    ) -> Result<T> {
        let rule = |cell: Option<&Cell>, touched| {
            Ledger::decode(cell).map(|ledger| match edit(ledger) {
                (Some(ledger), output) => {
                    let deadline = deadline + RETENTION;
                    (
                        Change::Put(Cell { payload: ledger.encode().into(), deadline, touched }),
                        output,
                    )
                }
                (None, output) => {
                    (if cell.is_some() { Change::Delete } else { Change::Keep }, output)
                }
            })
        };
        Box::pin(self.store.modify(
            &self.ledger_key(device),
            Durability::Normal,
            self.store.deadline(),
            rule,
        ))
        .await
    }

    /// Looks at a session whose last known deadline has come.
    async fn look(&self, device: DeviceId, since: Timestamp, deadline: Timestamp) -> Result<()> {
        let ledger = Ledger::decode(
            self.store.read(&self.ledger_key(device), self.store.deadline()).await?.cell.as_ref(),
        )?;
        let Some(ledger) = ledger.filter(|ledger| ledger.since <= since) else { return Ok(()) };
        let next = match self.read(ledger.digest).await? {
            Found::Live(loaded) => loaded.deadline,
            // The ledger is about to learn the new id.
            Found::Gone(Tombstone::Rotated { .. }) => self.store.now() + self.store.timeout(),
            Found::Gone(Tombstone::Ended { reason, at }) => {
                return self.close(device, ledger.user.as_deref(), reason, at).await;
            }
            Found::Absent => {
                return self
                    .close(device, ledger.user.as_deref(), EndReason::Expired, deadline)
                    .await;
            }
        };
        let claim = |ledger: Option<Ledger>| {
            (ledger.map(|ledger| Ledger { since: ledger.since.max(since), ..ledger }), ())
        };
        self.edit_ledger(device, next, claim).await?;
        self.watch_until(device, since, next).await
    }

    pub(crate) async fn handle_events<F, E>(
        self: Arc<Self>,
        handler: impl Fn(Event) -> F + Send + Sync + 'static,
        shutdown: impl Future<Output = ()>,
    ) -> Result<()>
    where
        F: Future<Output = Result<(), E>> + Send + 'static,
        E: Display + 'static,
    {
        let Some(recorder) = &self.events else {
            return Err(Error::config(
                "no events are recorded; call record_events() on the builder",
            ));
        };
        let (handler, repository, shutdown) = (Arc::new(handler), self.clone(), shutdown.shared());
        let run = move |job: Job<Task>| {
            let (handler, repository, time) =
                (handler.clone(), repository.clone(), Timestamp::from_millis);
            async move {
                match job.data {
                    Task::Event { kind, user, device, at } => {
                        let event = Event { kind, user, device, at: time(at).into() };
                        handler(event).await.map_err(|error| error.to_string())
                    }
                    Task::Watch { device, since, deadline } => repository
                        .look(device, time(since), time(deadline))
                        .boxed()
                        .await
                        .map_err(|error| error.to_string()),
                }
            }
        };
        join_all(
            recorder.0.iter().map(|queue| Box::pin(queue.work(run.clone(), shutdown.clone()))),
        )
        .await;
        Ok(())
    }
}
