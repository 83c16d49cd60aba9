//! The commands and scripts behind each step.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;

use super::{keys::Keys, listener::StreamListener, reply};
use crate::{
    Key, Result, Store,
    queue::{
        Counts,
        backend::{Backend, Consumer, Entry, EntryId, LeaseStatus, Listener, Overdue, Taken},
        policy::Fate,
        record::IDENTITY_LEN,
    },
    store::{Command, Reply, Script, in_background},
};

macro_rules! scripts {
    ($($name:ident = $make:ident($file:literal)),+ $(,)?) => {
        $(static $name: Script = Script::$make(concat!(include_str!("prelude.lua"), include_str!($file)));)+
    };
}

scripts! {
    COUNT = new("count.lua"),
    DELAY = mergeable("delay.lua"),
    OVERDUE = new("overdue.lua"),
    PROMOTE = new("promote.lua"),
    PUSH = mergeable("push.lua"),
    RECLAIM = new("reclaim.lua"),
    RENEW = new("renew.lua"),
    RETRY = new("retry.lua"),
    SETTLE = mergeable("settle.lua"),
    TAKE = new("take.lua"),
}

pub(in crate::queue) struct Streams {
    store: Store,
    keys: Keys,
}

impl Streams {
    pub(in crate::queue) fn new(store: Store, table: &str) -> Self {
        Self { keys: Keys::new(&store, table), store }
    }

    fn script_for(&self, consumer: &Consumer, script: &'static Script) -> Command {
        Command::script(script, [&self.keys.ready]).arg(name(consumer))
    }

    /// `prelude.lua` takes the time and the deadline from the end of the arguments.
    async fn run(&self, script: Command) -> Result<Reply> {
        self.send(script.timed()).await
    }

    /// No request waits for a worker's call, so it must not crowd out those that one waits for.
    async fn run_for_worker(&self, script: Command) -> Result<Reply> {
        in_background(self.run(script)).await
    }

    async fn send(&self, command: Command) -> Result<Reply> {
        self.store.command(&self.keys.ready, command, self.store.deadline()).await
    }
}

#[async_trait]
impl Backend for Streams {
    /// Only new jobs wait for the replicas. Any later step that a failover undoes is done again.
    async fn push(&self, job: Bytes, delay: Duration, bound: Option<u64>) -> Result<u64> {
        let Keys { ready, delayed, wakeup, .. } = &self.keys;
        let command = match delay {
            Duration::ZERO => Command::script(&PUSH, [ready]),
            _ => Command::script(&DELAY, [delayed, wakeup]).number(millis(delay)),
        };
        reply::number(&self.run(command.arg(job).arg(optional(bound)).critical()).await?)
    }

    async fn promote(&self) -> Result<Duration> {
        let Keys { ready, delayed, dead, wakeup, .. } = &self.keys;
        match self.run_for_worker(Command::script(&PROMOTE, [ready, delayed, dead, wakeup])).await?
        {
            Reply::Nil => Ok(Duration::MAX),
            wait => reply::number(&wait).map(Duration::from_millis),
        }
    }

    async fn take(&self, by: &Consumer, count: usize) -> Result<Taken> {
        let taken = self.run_for_worker(self.script_for(by, &TAKE).number(count as u64)).await?;
        let [entries, last] = taken.items() else { return Err(reply::unexpected()) };
        Ok(Taken { entries: reply::list(entries, reply::entry)?, last: reply::id(last)? })
    }

    async fn renew(&self, by: &Consumer, ids: &[EntryId]) -> Result<Vec<LeaseStatus>> {
        let command = self.script_for(by, &RENEW);
        let command = ids.iter().map(EntryId::to_string).fold(command, Command::arg);
        let statuses = reply::list(&self.run_for_worker(command).await?, reply::lease_status)?;
        if statuses.len() == ids.len() { Ok(statuses) } else { Err(reply::unexpected()) }
    }

    async fn settle(
        &self,
        by: &Consumer,
        entry: &Entry,
        fate: &Fate,
        bound: Option<u64>,
    ) -> Result<u64> {
        let Keys { ready, delayed, dead, wakeup, retries } = &self.keys;
        let identity = entry.job.slice(..entry.job.len().min(IDENTITY_LEN));
        let start = |keys: &[&Key], verb: &'static str| {
            let command = Command::script(&SETTLE, keys.iter().copied()).arg(name(by));
            command.arg(entry.id.to_string()).arg(identity).arg(verb)
        };
        let command = match fate {
            Fate::Done => start(&[ready], "done"),
            Fate::Returned { job } => start(&[ready], "return").arg(job.clone()),
            Fate::Delayed { job, delay } => {
                let mut keys = vec![ready, delayed, wakeup];
                keys.extend(bound.map(|_| retries));
                start(&keys, "delay").arg(job.clone()).number(millis(*delay)).arg(optional(bound))
            }
            Fate::Dead { job, note } => {
                start(&[ready, dead], "dead").arg(job.clone()).arg(note.encode())
            }
        };
        reply::number(&self.run_for_worker(command).await?)
    }

    async fn overdue(&self) -> Result<Option<Vec<Overdue>>> {
        match self.run_for_worker(Command::script(&OVERDUE, [&self.keys.ready])).await? {
            Reply::Nil => Ok(None),
            overdue => reply::list(&overdue, reply::overdue).map(Some),
        }
    }

    async fn reclaim(&self, by: &Consumer, overdue: Overdue) -> Result<Option<Entry>> {
        let command = self.script_for(by, &RECLAIM).arg(overdue.id.to_string());
        let entries = self.run_for_worker(command.number(millis(overdue.idle))).await?;
        Ok(reply::list(&entries, reply::entry)?.pop())
    }

    async fn leave(&self) -> Result<()> {
        self.overdue().await.map(drop)
    }

    async fn counts(&self) -> Result<Counts> {
        let Keys { ready, delayed, dead, .. } = &self.keys;
        let counts = self.run(Command::script(&COUNT, [ready, delayed, dead])).await?;
        match reply::list(&counts, reply::number)?[..] {
            [waiting, running, delayed, dead] => Ok(Counts { waiting, running, delayed, dead }),
            _ => Err(reply::unexpected()),
        }
    }

    async fn dead_letters(&self, after: Option<EntryId>, limit: usize) -> Result<Vec<Entry>> {
        let start = after.map_or_else(|| "-".into(), |id| format!("({id}"));
        let command = Command::new("XRANGE").arg(self.keys.dead.bytes().clone());
        let command = command.arg(start).arg("+").arg("COUNT").number(limit as u64);
        reply::list(&self.send(command).await?, reply::entry)
    }

    async fn retry_dead_letter(&self, id: EntryId) -> Result<bool> {
        let command = Command::script(&RETRY, [&self.keys.ready, &self.keys.dead]);
        Ok(reply::number(&self.run(command.arg(id.to_string())).await?)? == 1)
    }

    async fn discard_dead_letter(&self, id: EntryId) -> Result<bool> {
        let command = Command::new("XDEL").arg(self.keys.dead.bytes().clone());
        Ok(reply::number(&self.send(command.arg(id.to_string())).await?)? == 1)
    }

    fn listener(&self) -> Box<dyn Listener> {
        Box::new(StreamListener::new(self.store.clone(), self.keys.clone()))
    }
}

/// A consumer's name in the group starts with its lease, which is where `overdue.lua` finds it.
fn name(consumer: &Consumer) -> String {
    format!("{}-{:032x}", millis(consumer.lease), consumer.id)
}

fn optional(number: Option<u64>) -> String {
    number.map(|number| number.to_string()).unwrap_or_default()
}

/// Rounds up, so that nothing is early.
fn millis(duration: Duration) -> u64 {
    duration.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(u64::MAX)
}
