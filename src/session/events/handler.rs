//! Working off the event queues.

use std::{fmt::Display, sync::Arc};

use futures_util::{FutureExt, future::join_all};

use super::{
    Event,
    job::{Task, User, Watch},
    ledger,
    queues::EventQueues,
    watch,
};
use crate::{
    Error, ErrorKind, Result,
    clock::Timestamp,
    queue::Job,
    session::{id::Digest, repository::SessionRepository},
};

pub(in crate::session) async fn handle<F, E>(
    sessions: Arc<SessionRepository>,
    handler: impl Fn(Event) -> F + Send + Sync + 'static,
    shutdown: impl Future<Output = ()>,
) -> Result<()>
where
    F: Future<Output = Result<(), E>> + Send + 'static,
    E: Display + 'static,
{
    if !sessions.policy.records_events {
        return Err(Error::config("no events are recorded; call record_events() on the builder"));
    }
    let queues =
        Arc::new(EventQueues::new(&sessions.store, &sessions.tables, sessions.cipher.clone())?);
    let shared = Arc::new((handler, sessions, queues.clone()));
    let run = move |job: Job<Task>| {
        let shared = shared.clone();
        async move {
            let (handler, sessions, queues) = &*shared;
            match open(sessions, queues, job.data)
                .boxed()
                .await
                .map_err(|error| error.to_string())?
            {
                Some(event) => handler(event).await.map_err(|error| error.to_string()),
                None => Ok(()),
            }
        }
    };
    let shutdown = shutdown.shared();
    join_all(queues.queues.iter().map(|queue| Box::pin(queue.work(run.clone(), shutdown.clone()))))
        .await;
    Ok(())
}

/// Gives the event that a job carries, or runs it if it is a watch.
async fn open(
    sessions: &SessionRepository,
    queues: &EventQueues,
    task: Task,
) -> Result<Option<Event>> {
    let (store, time) = (&sessions.store, Timestamp::from_millis);
    let (kind, user, device, at) = match task {
        Task::Event { kind, user, device, at } => (kind, user, device, at),
        Task::SealedEvent { kind, user, device, at } => {
            (kind, Some(User::Sealed(user).open(device, &sessions.cipher)?), device, at)
        }
        Task::Watch { cell, device, user, number, due, last } => {
            let corrupt = || Error::new(ErrorKind::Value, "a session's watch is corrupt");
            let cell = Digest::from_text(&cell).ok_or_else(corrupt)?;
            let user = user.map(|user| user.open(device, &sessions.cipher)).transpose()?;
            let is_sealed = sessions.cipher.encrypts();
            let watch = Watch {
                cell,
                device,
                user,
                number,
                due: time(due),
                last_watch: time(last),
                is_sealed,
            };
            return watch::look(sessions, queues, watch).await.map(|()| None);
        }
        Task::OldWatch { device, since, deadline } => {
            let upgraded =
                ledger::upgrade(store, device, time(since), time(deadline), store.deadline());
            if let Some(watch) = upgraded.await? {
                watch::look(
                    sessions,
                    queues,
                    Watch { is_sealed: sessions.cipher.encrypts(), ..watch },
                )
                .await?;
                ledger::remove(store, device).await?;
            }
            return Ok(None);
        }
    };
    Ok(Some(Event { kind, user, device, at: time(at).into() }))
}
