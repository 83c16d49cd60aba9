//! A queue's keys, and every command that is sent to them.
//!
//! Pushing, taking, renewing and finishing each name one key, so they go on while a Cluster slot
//! is half migrated. Only moving a job between keys must wait until these are on one node again.

use std::time::Duration;

use bytes::Bytes;

use super::{Counts, DeadLetterId, policy::Fate, record::IDENTITY_LEN};
use crate::{
    Error, ErrorKind, Key, Result, Store,
    store::{BlockingReader, Command, Reply, Script},
};

/// The longest that a worker goes without looking for waiting and for delayed jobs.
pub(super) const POLL: Duration = Duration::from_secs(5);

macro_rules! scripts {
    ($($name:ident = $file:literal),+ $(,)?) => {
        $(static $name: Script = Script::new(concat!(
            include_str!("scripts/prelude.lua"),
            include_str!(concat!("scripts/", $file)),
        ));)+
    };
}

scripts! {
    ADOPT = "adopt.lua",
    COUNT = "count.lua",
    DELAY = "delay.lua",
    PATROL = "patrol.lua",
    PROMOTE = "promote.lua",
    RENEW = "renew.lua",
    REVIVE = "revive.lua",
    SETTLE = "settle.lua",
    TAKE = "take.lua",
}

pub(super) struct Streams {
    pub(super) store: Store,
    pub(super) table: String,
    ready: Key,
    delayed: Key,
    dead: Key,
    bell: Key,
}

/// An entry of a stream. A field that it lacks is empty.
pub(super) struct Entry {
    pub(super) id: String,
    pub(super) job: Bytes,
    pub(super) note: Bytes,
}

/// A worker's name in the consumer group. It starts with the worker's lease in milliseconds, so
/// that each is judged by its own setting.
pub(super) struct Consumer(Bytes);

impl Consumer {
    pub(super) fn new(lease: Duration) -> Self {
        Self(format!("{}-{:032x}", millis(lease), rand::random::<u128>()).into())
    }
}

/// An entry whose lease had run out, and for how many milliseconds it had not been renewed.
pub(super) struct Overdue {
    id: String,
    idle: u64,
}

impl Streams {
    pub(super) fn new(store: Store, table: String) -> Self {
        let keys = store.prefix("queue", &table);
        let [ready, delayed, dead, bell] =
            ["ready", "delayed", "dead", "bell"].map(|name| keys.colocated_key(name));
        Self { store, table, ready, delayed, dead, bell }
    }

    /// Only new jobs need the replicas' word. Any later step that a failover undoes is done again.
    pub(super) async fn push(&self, job: Bytes) -> Result<()> {
        let command = on("XADD", &self.ready).arg("*").arg("job").arg(job);
        self.send(command.critical()).await.map(drop)
    }

    pub(super) async fn delay(&self, job: Bytes, delay: Duration) -> Result<()> {
        let command = Command::script(&DELAY, [&self.delayed]).arg(job).number(millis(delay));
        let is_next = self.send(command.critical()).await?.number() == Some(0);
        if is_next && delay < POLL {
            let ring = on("XADD", &self.bell).arg("MAXLEN").arg("1").arg("*").arg("").arg("");
            // The job is stored, and the next poll would find it.
            if let Err(error) = self.send(ring).await {
                tracing::debug!(queue = self.table, %error, "could not wake the workers");
            }
        }
        Ok(())
    }

    /// Moves some due jobs to the stream, and gives the time until there is more to move.
    pub(super) async fn promote(&self) -> Result<Duration> {
        let keys = [&self.ready, &self.delayed, &self.dead, &self.bell];
        let wait = self.send(Command::script(&PROMOTE, keys).number(millis(POLL))).await?;
        wait.number().map(Duration::from_millis).ok_or_else(unexpected)
    }

    /// Gives up to `count` jobs, and the id of the last one that any worker has taken.
    pub(super) async fn take(&self, by: &Consumer, count: usize) -> Result<(Vec<Entry>, String)> {
        let reply = self.send(self.script_for(by, &TAKE).number(count as u64)).await?;
        let [taken, last] = reply.items() else { return Err(unexpected()) };
        Ok((entries(taken)?, last.text().ok_or_else(unexpected)?.to_owned()))
    }

    /// Waits for a job after `last_job` or a ring after `last_ring`, and gives the ring's id.
    ///
    /// It takes nothing, so no job is stranded when it is cancelled or its connection breaks.
    pub(super) async fn wait(
        &self,
        reader: &mut BlockingReader,
        last_job: String,
        last_ring: String,
    ) -> Result<Option<String>> {
        let command = Command::new("XREAD").arg("COUNT").arg("1").arg("BLOCK").number(millis(POLL));
        let command = command.arg("STREAMS").arg(name(&self.ready)).arg(name(&self.bell));
        let reply = reader.read(&self.ready, command.arg(last_job).arg(last_ring), POLL).await?;
        let rings = reply.items().iter().find_map(|stream| stream.field(self.bell.as_str()));
        Ok(entries(rings.unwrap_or(&Reply::Nil))?.pop().map(|ring| ring.id))
    }

    pub(super) async fn renew(&self, by: &Consumer, ids: &[String]) -> Result<()> {
        let command = ids.iter().cloned().fold(self.script_for(by, &RENEW), Command::arg);
        self.send(command).await.map(drop)
    }

    /// Carries out `fate`, if the entry is still the consumer's. So it is safe to repeat.
    pub(super) async fn settle(&self, by: &Consumer, entry: &Entry, fate: &Fate) -> Result<()> {
        let identity = entry.job.slice(..entry.job.len().min(IDENTITY_LEN));
        let start = |keys: &[&Key], verb: &'static str| {
            let command = Command::script(&SETTLE, keys.iter().copied());
            command.arg(by.0.clone()).arg(entry.id.clone()).arg(identity).arg(verb)
        };
        let command = match fate {
            Fate::Done => start(&[&self.ready], "done"),
            Fate::Returned { job } => start(&[&self.ready], "return").arg(job.clone()),
            Fate::Delayed { job, delay } => start(&[&self.ready, &self.delayed], "delay")
                .arg(job.clone())
                .number(millis(*delay)),
            Fate::Dead { job, note } => {
                start(&[&self.ready, &self.dead], "bury").arg(job.clone()).arg(note.encode())
            }
        };
        self.send(command).await.map(drop)
    }

    /// Lists overdue entries. It also removes `leaving` and silent consumers, if they hold none.
    pub(super) async fn patrol(&self, leaving: Option<&Consumer>) -> Result<Vec<Overdue>> {
        let leaving = leaving.map(|consumer| consumer.0.clone()).unwrap_or_default();
        let reply = self.send(Command::script(&PATROL, [&self.ready]).arg(leaving)).await?;
        let overdue = |pending: &Reply| {
            let [id, _, idle, ..] = pending.items() else { return None };
            Some(Overdue { id: id.text()?.to_owned(), idle: idle.number()? })
        };
        reply.items().iter().map(overdue).collect::<Option<_>>().ok_or_else(unexpected)
    }

    /// Takes an entry over, unless it has been renewed, settled or adopted since the patrol.
    pub(super) async fn adopt(&self, by: &Consumer, overdue: Overdue) -> Result<Option<Entry>> {
        let command = self.script_for(by, &ADOPT).arg(overdue.id).number(overdue.idle);
        Ok(entries(&self.send(command).await?)?.pop())
    }

    pub(super) async fn counts(&self) -> Result<Counts> {
        let command = Command::script(&COUNT, [&self.ready, &self.delayed, &self.dead]);
        let reply = self.send(command).await?;
        let at = |index| reply.items().get(index).and_then(Reply::number).ok_or_else(unexpected);
        Ok(Counts { waiting: at(0)?, running: at(1)?, delayed: at(2)?, dead: at(3)? })
    }

    pub(super) async fn dead(
        &self,
        after: Option<DeadLetterId>,
        limit: usize,
    ) -> Result<Vec<Entry>> {
        let start = after.map_or_else(|| "-".into(), |id| format!("({id}"));
        let command = on("XRANGE", &self.dead).arg(start).arg("+").arg("COUNT");
        entries(&self.send(command.number(limit as u64)).await?)
    }

    pub(super) async fn revive(&self, id: DeadLetterId) -> Result<bool> {
        let command = Command::script(&REVIVE, [&self.ready, &self.dead]).arg(id.to_string());
        Ok(self.send(command).await?.number() == Some(1))
    }

    pub(super) async fn discard(&self, id: DeadLetterId) -> Result<bool> {
        Ok(self.send(on("XDEL", &self.dead).arg(id.to_string())).await?.number() == Some(1))
    }

    fn script_for(&self, consumer: &Consumer, script: &'static Script) -> Command {
        Command::script(script, [&self.ready]).arg(consumer.0.clone())
    }

    /// The keys share a slot, so any of them finds the master.
    async fn send(&self, command: Command) -> Result<Reply> {
        self.store.command(&self.ready, command, self.store.deadline()).await
    }
}

fn name(key: &Key) -> Bytes {
    key.bytes().clone()
}

fn on(verb: &'static str, key: &Key) -> Command {
    Command::new(verb).arg(name(key))
}

/// Rounds up, so that nothing is early.
fn millis(duration: Duration) -> u64 {
    duration.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(u64::MAX)
}

fn entries(reply: &Reply) -> Result<Vec<Entry>> {
    let entry = |entry: &Reply| {
        let [id, fields] = entry.items() else { return None };
        let field = |name| match fields.field(name) {
            Some(Reply::Bytes(bytes)) => bytes.clone(),
            _ => Bytes::new(),
        };
        Some(Entry { id: id.text()?.to_owned(), job: field("job"), note: field("note") })
    };
    reply.items().iter().map(entry).collect::<Option<_>>().ok_or_else(unexpected)
}

fn unexpected() -> Error {
    Error::new(ErrorKind::Unconfirmed, "Redis sent the queue a reply of an unexpected shape")
}
