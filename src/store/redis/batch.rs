//! Operations of one kind that travel together.

use std::sync::Arc;

use futures_util::future::join_all;
use tokio::{sync::oneshot, time::Instant};

use super::{
    command::{Command, Reply, Script},
    config::Mode as ServerMode,
    connection::Connection,
    connector::Connector,
    fault::Fault,
    node::NodeState,
};
use crate::{
    Key,
    clock::Timestamp,
    store::{
        Durability,
        cell::{Mode, Write},
    },
};

static WRITE: Script = Script::new(include_str!("write.lua"));

/// Small batches let the app work on one reply while Redis works on the next.
const MAX_JOBS: usize = 16;
/// A large write travels alone, so that small ones do not wait for it to be copied.
const MAX_BYTES: usize = 64 * 1024;

#[derive(Clone)]
pub(in crate::store) enum Op {
    Read(Key),
    Write(Write),
    Command(Command),
}

pub(super) type Outcome = Result<Reply, Fault>;

pub(super) struct Job {
    pub(super) op: Op,
    /// Whether the key's slot is moving and its old node has sent the job here.
    pub(super) asking: bool,
    pub(super) deadline: Instant,
    pub(super) caller: oneshot::Sender<Outcome>,
}

impl Op {
    pub(super) fn is_critical(&self) -> bool {
        match self {
            Self::Read(_) => false,
            Self::Write(write) => write.mode == Mode::Replace(Durability::Critical),
            Self::Command(command) => command.is_critical,
        }
    }

    pub(super) fn only_reads(&self) -> bool {
        matches!(self, Self::Read(_) | Self::Write(Write { mode: Mode::Check, .. }))
    }

    fn size(&self) -> usize {
        match self {
            Self::Write(write) => write.value.len(),
            _ => 0,
        }
    }
}

pub(super) struct Batch {
    pub(super) jobs: Vec<Job>,
    bytes: usize,
}

impl Batch {
    pub(super) fn new(job: Job) -> Self {
        Self { bytes: job.op.size(), jobs: vec![job] }
    }

    pub(super) fn has_room_for(&self, job: &Job) -> bool {
        let first = &self.jobs[0];
        let same_kind = match (&first.op, &job.op) {
            (Op::Read(_), Op::Read(_)) => true,
            (Op::Write(a), Op::Write(b)) => a.mode == b.mode,
            _ => false,
        };
        same_kind
            && !(first.asking || job.asking)
            && self.jobs.len() < MAX_JOBS
            && self.bytes + job.op.size() <= MAX_BYTES
    }

    pub(super) fn push(&mut self, job: Job) {
        self.bytes += job.op.size();
        self.jobs.push(job);
    }

    /// Sends the batch and answers each caller. Gives the number of jobs.
    pub(super) async fn run(self, connector: Arc<Connector>, state: Arc<NodeState>) -> usize {
        let count = self.jobs.len();
        let outcomes = self.exchange(&connector, &state).await;
        let outcomes = outcomes.unwrap_or_else(|fault| vec![Err(fault); count]);
        for (job, outcome) in self.jobs.into_iter().zip(outcomes) {
            // The caller may have been dropped.
            let _ = job.caller.send(outcome);
        }
        count
    }

    async fn exchange(
        &self,
        connector: &Connector,
        state: &NodeState,
    ) -> Result<Vec<Outcome>, Fault> {
        let deadline = self.jobs.iter().map(|job| job.deadline).max().unwrap_or_else(Instant::now);
        let connection = connector.connection(deadline).await?;
        let mut outcomes = if connector.access.mode == ServerMode::Cluster {
            // One command may not span hash slots, so each job is a command of its own.
            let sends = self.jobs.chunks(1).map(|job| send(&connection, state, job));
            connection.guard(deadline, join_all(sends)).await?.into_iter().flatten().collect()
        } else {
            connection.guard(deadline, send(&connection, state, &self.jobs)).await?
        };

        let op = &self.jobs[0].op;
        let is_written = |outcome: &Outcome| {
            matches!((op, outcome), (_, Ok(Reply::Integer(_))) | (Op::Command(_), Ok(_)))
        };
        if op.is_critical()
            && outcomes.iter().any(is_written)
            && let Err(fault) = state.replicas.confirm(&connection, deadline).await
        {
            outcomes
                .iter_mut()
                .filter(|outcome| is_written(outcome))
                .for_each(|o| *o = Err(fault.clone()));
        }
        Ok(outcomes)
    }
}

/// Sends `jobs` as one command, and gives an outcome for each.
async fn send(connection: &Connection, state: &NodeState, jobs: &[Job]) -> Vec<Outcome> {
    let asking = jobs[0].asking;
    let call = async |command| {
        if asking { connection.ask(command).await } else { connection.call(command).await }
    };
    let replies = match &jobs[0].op {
        Op::Command(command) if command.is_timed => {
            let (now, deadline) = (state.clock.now(), state.clock.at(jobs[0].deadline));
            let command = command.clone().number(now.as_millis()).number(deadline.as_millis());
            return vec![call(command).await];
        }
        Op::Command(command) => return vec![call(command.clone()).await],
        Op::Read(key) if asking => call(Command::new("MGET").arg(key.bytes().clone()))
            .await
            .map(|reply| reply.items().to_vec()),
        Op::Read(_) => {
            connection
                .mget(jobs.iter().filter_map(|job| match &job.op {
                    Op::Read(key) => Some(key),
                    _ => None,
                }))
                .await
        }
        Op::Write(first) => {
            let sent = Instant::now();
            call(write_command(jobs, first.mode, state)).await.and_then(|reply| {
                let Reply::Array(mut replies) = reply else {
                    return Err(Fault::unexpected(&connection.address));
                };
                let time = replies
                    .first()
                    .and_then(Reply::number)
                    .ok_or_else(|| Fault::unexpected(&connection.address))?;
                state.clock.observe(sent, Timestamp::from_millis(time));
                replies.remove(0);
                if replies.is_empty() { Err(Fault::TryAgain) } else { Ok(replies) }
            })
        }
    };
    match replies {
        Ok(replies) if replies.len() == jobs.len() => replies
            .into_iter()
            .map(|reply| match reply {
                Reply::Error(message) => Err(connection.refusal(&message)),
                reply => Ok(reply),
            })
            .collect(),
        Ok(_) => {
            connection.close();
            vec![Err(Fault::unexpected(&connection.address)); jobs.len()]
        }
        Err(fault) => vec![Err(fault); jobs.len()],
    }
}

fn write_command(jobs: &[Job], mode: Mode, state: &NodeState) -> Command {
    let writes: Vec<&Write> = jobs
        .iter()
        .filter_map(|job| match &job.op {
            Op::Write(write) => Some(write),
            _ => None,
        })
        .collect();
    // A frozen Redis runs what is in its socket when it wakes, long after the caller was answered.
    let not_after = jobs.iter().map(|job| job.deadline).min().unwrap_or_else(Instant::now);
    let command = Command::script(&WRITE, writes.iter().map(|write| &write.key))
        .number(state.clock.at(not_after).as_millis())
        .arg(match mode {
            Mode::Replace(Durability::Normal) => "write",
            Mode::Replace(Durability::Critical) => "force",
            Mode::Touch => "touch",
            Mode::Check => "check",
        });
    writes.iter().fold(command, |command, write| {
        command
            .arg(write.expected.clone())
            .arg(write.value.clone())
            .number(write.deadline.as_millis())
    })
}
