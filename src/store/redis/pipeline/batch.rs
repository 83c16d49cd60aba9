//! Jobs of one kind that share a command.

use std::{iter::repeat_n, ptr, slice};

use tokio::time::Instant;

use super::job::Job;
use crate::{
    clock::Timestamp,
    store::redis::{
        command::{Command, Reply, Verb},
        connection::{Connection, Pending},
        deployment::Deployment,
        fault::{Fault, Reason},
        node::NodeState,
        operation::{Attempt, Operation, Outcome},
        scripts::{self, Script},
    },
};

/// With few jobs in a batch, the app works on one reply while Redis works on the next. With many,
/// there are fewer system calls.
pub(super) const MAX_JOBS: usize = 24;
/// A large job travels alone, so that small ones do not wait for it to be copied.
pub(super) const MAX_BYTES: usize = 64 * 1024;

/// The scripts that have been sent whole on a connection, so that none costs a second round trip.
#[derive(Default)]
pub(super) struct KnownScripts(Vec<&'static Script>);

impl KnownScripts {
    fn shorten(&mut self, mut command: Command) -> Command {
        if let Verb::Script(script) = command.verb {
            if self.0.iter().any(|known| ptr::eq(*known, script)) {
                command.verb = Verb::KnownScript(script);
            } else {
                self.0.push(script);
            }
        }
        command
    }
}

/// A command that has been sent.
pub(super) struct Batch {
    pub(super) len: usize,
    kind: Kind,
    reply: Pending,
}

/// What the reply holds.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// The one job's value.
    Get,
    /// A value for each job.
    Mget,
    /// A result for each job.
    Script,
    /// The time, and then a result for each job.
    Write,
    /// Each job's own reply.
    Merged,
    /// One reply, which is each job's.
    Command,
}

impl Batch {
    /// Sends as many of the first `jobs` as can share a command. There must be one.
    pub(super) fn send(
        jobs: &[Job],
        connection: &Connection,
        node: &NodeState,
        known: &mut KnownScripts,
    ) -> Self {
        let (first, mut bytes) = (&jobs[0], jobs[0].size);
        let others = jobs[1..].iter().take(MAX_JOBS - 1).take_while(|job| {
            bytes += job.size;
            bytes <= MAX_BYTES && can_share(first, job, &node.deployment)
        });
        let jobs = &jobs[..=others.count()];
        let keys = || jobs.iter().filter_map(|job| job.operation.key());
        let script = |script| Command::script_of(script, jobs.len(), keys());
        let with_arguments = |command, jobs: &[Job]| {
            jobs.iter().fold(command, |command, job| with_arguments(command, job, node))
        };
        let mut send = |command| match jobs.iter().all(|job| job.attempt == Attempt::First) {
            true => connection.send(known.shorten(command)),
            false => connection.send(command),
        };
        if first.attempt == Attempt::Asking {
            // If it fails, the command is redirected again.
            drop(connection.send(Command::new("ASKING")));
        }
        let (kind, reply) = match &first.operation {
            Operation::Read(key) if jobs.len() == 1 => (Kind::Get, connection.send_get(key)),
            Operation::Read(_) => (Kind::Mget, connection.send_mget(keys())),
            Operation::ReadHead(..) => {
                (Kind::Script, send(with_arguments(script(&scripts::HEAD), jobs)))
            }
            Operation::Check(..) => {
                (Kind::Script, send(with_arguments(script(&scripts::CHECK), jobs)))
            }
            Operation::Write(_) => {
                // A frozen Redis runs what is in its socket when it wakes, long after the deadline.
                let deadline = jobs.iter().map(|job| job.deadline).fold(first.deadline, Ord::min);
                let patches = jobs.iter().filter_map(|job| job.operation.patch());
                (Kind::Write, send(scripts::write_command(patches, node.clock.at(deadline))))
            }
            Operation::Command(command) => {
                match command.script_for_several().filter(|_| jobs.len() > 1) {
                    Some(each) => {
                        let calls = jobs.iter().filter_map(|job| {
                            let call = job.operation.command()?.clone();
                            Some(with_arguments(call, slice::from_ref(job)))
                        });
                        (Kind::Merged, send(Command::merge(each, calls.collect())))
                    }
                    None => (Kind::Command, send(with_arguments(command.clone(), &jobs[..1]))),
                }
            }
        };
        Self { len: jobs.len(), kind, reply }
    }

    /// Adds an outcome for each job to `outcomes`.
    pub(super) async fn receive(
        self,
        connection: &Connection,
        node: &NodeState,
        sent: Instant,
        outcomes: &mut Vec<Outcome>,
    ) {
        let Self { len, kind, reply } = self;
        let results = match connection.receive(reply).await {
            outcome if kind == Kind::Command => return outcomes.extend(repeat_n(outcome, len)),
            Ok(value @ (Reply::Bytes(_) | Reply::Nil)) if kind == Kind::Get => {
                return outcomes.push(Ok(value));
            }
            Ok(Reply::Array(mut results)) if kind == Kind::Write && !results.is_empty() => {
                match results.remove(0).number() {
                    Some(0) => Ok(results),
                    Some(time) => {
                        node.clock.observe(sent, Timestamp::from_millis(time));
                        // It came too late for one of its jobs, by a clock that is now put right.
                        if results.is_empty() { Err(Fault::TryAgain) } else { Ok(results) }
                    }
                    None => Err(Fault::Unexpected),
                }
            }
            Ok(Reply::Array(results)) => Ok(results),
            Ok(_) => Err(Fault::Unexpected),
            // A service behind one endpoint has been given shards.
            Err(fault) if len > 1 && fault.reason() == Some(Reason::CrossSlot) => {
                match kind {
                    Kind::Mget => node.deployment.shared_reads.rule_out(),
                    _ => node.deployment.shared_scripts.rule_out(),
                }
                Err(Fault::TryAgain)
            }
            Err(fault) => Err(fault),
        };
        let outcome = |result| match (result, kind) {
            (Reply::Error(message), _) => Err(Fault::from_reply(&message, &connection.address)),
            (result, Kind::Merged)
            | (result @ Reply::Bytes(_), _)
            | (result @ Reply::Nil, Kind::Mget)
            | (result @ Reply::Integer(1), Kind::Script | Kind::Write) => Ok(result),
            _ => Err(Fault::Unexpected),
        };
        match results {
            Ok(results) if results.len() == len => {
                outcomes.extend(results.into_iter().map(outcome))
            }
            Ok(_) => outcomes.extend(repeat_n(Err(Fault::Unexpected), len)),
            Err(fault) => outcomes.extend(repeat_n(Err(fault), len)),
        }
    }
}

fn can_share(first: &Job, job: &Job, deployment: &Deployment) -> bool {
    let ability = match (&first.operation, &job.operation) {
        (Operation::Read(_), Operation::Read(_)) => &deployment.shared_reads,
        (Operation::ReadHead(..), Operation::ReadHead(..))
        | (Operation::Check(..), Operation::Check(..)) => &deployment.shared_scripts,
        (Operation::Write(a), Operation::Write(b)) if a.write.mode == b.write.mode => {
            &deployment.shared_scripts
        }
        (Operation::Command(a), Operation::Command(b)) => {
            let are_new = first.attempt == Attempt::First && job.attempt == Attempt::First;
            return are_new && can_merge(a, b, deployment);
        }
        _ => return false,
    };
    ability.is_available() && first.attempt != Attempt::Asking && job.attempt != Attempt::Asking
}

fn can_merge(a: &Command, b: &Command, deployment: &Deployment) -> bool {
    // Calls with the same first key go to the same shard, however the server routes them.
    let share_a_shard = deployment.shared_scripts.is_available() || a.first_key() == b.first_key();
    (a.shape().is_some() && a.shape() == b.shape() && share_a_shard) || (a.is_time() && b.is_time())
}

fn with_arguments(command: Command, job: &Job, node: &NodeState) -> Command {
    match &job.operation {
        Operation::ReadHead(_, length) => command.number(length.saturating_sub(1) as u64),
        Operation::Check(_, header) => command.arg(header.to_vec()),
        Operation::Command(_) if command.is_timed => command
            .number(node.clock.now().as_millis())
            .number(node.clock.at(job.deadline).as_millis()),
        _ => command,
    }
}
