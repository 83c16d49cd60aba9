//! Jobs of one kind that share a command.

use tokio::time::Instant;

use super::job::Job;
use crate::{
    clock::Timestamp,
    store::redis::{
        command::{Command, Reply, Script, Verb},
        connection::{Connection, Pending},
        deployment::Deployment,
        fault::{Fault, Reason},
        node::NodeState,
        operation::{Attempt, Operation, Outcome},
        scripts,
    },
};

/// Small batches let the app work on one reply while Redis works on the next.
pub(super) const MAX_JOBS: usize = 16;
/// A large job travels alone, so that small ones do not wait for it to be copied.
pub(super) const MAX_BYTES: usize = 64 * 1024;

/// The scripts that have been sent whole on a connection, so that none costs a second round trip.
#[derive(Default)]
pub(super) struct KnownScripts(Vec<&'static Script>);

impl KnownScripts {
    fn shorten(&mut self, mut command: Command) -> Command {
        if let Verb::Script(script) = command.verb {
            if self.0.iter().any(|known| std::ptr::eq(*known, script)) {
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
    /// A value for each job.
    Mget,
    /// A result for each job.
    Script,
    /// The time, and then a result for each job.
    Write,
    /// The one job's own reply.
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
        let (kind, command) = match &first.operation {
            Operation::Read(_) => (Kind::Mget, None),
            Operation::ReadHead(..) => (Kind::Script, Some(script(&scripts::HEAD))),
            Operation::Check(..) => (Kind::Script, Some(script(&scripts::CHECK))),
            Operation::Write(_, mode, _) => {
                // A frozen Redis runs what is in its socket when it wakes, long after the deadline.
                let deadline = jobs.iter().map(|job| job.deadline).fold(first.deadline, Ord::min);
                let command = script(&scripts::WRITE).number(node.clock.at(deadline).as_millis());
                (Kind::Write, Some(command.arg(scripts::write_mode(*mode))))
            }
            Operation::Command(command) => (Kind::Command, Some(command.clone())),
        };
        if first.attempt == Attempt::Asking {
            // If it fails, the command is redirected again.
            drop(connection.send(Command::new("ASKING")));
        }
        let reply = match command.map(|command| with_arguments(command, jobs, node)) {
            None => connection.send_mget(keys()),
            Some(command) if jobs.iter().any(|job| job.attempt != Attempt::First) => {
                connection.send(command)
            }
            Some(command) => connection.send(known.shorten(command)),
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
            outcome if kind == Kind::Command => return outcomes.push(outcome),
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
            (result @ Reply::Bytes(_), _)
            | (result @ Reply::Nil, Kind::Mget)
            | (result @ Reply::Integer(1), Kind::Script | Kind::Write) => Ok(result),
            _ => Err(Fault::Unexpected),
        };
        match results {
            Ok(results) if results.len() == len => {
                outcomes.extend(results.into_iter().map(outcome))
            }
            Ok(_) => outcomes.extend(std::iter::repeat_n(Err(Fault::Unexpected), len)),
            Err(fault) => outcomes.extend(std::iter::repeat_n(Err(fault), len)),
        }
    }
}

fn can_share(first: &Job, job: &Job, deployment: &Deployment) -> bool {
    let ability = match (&first.operation, &job.operation) {
        (Operation::Read(_), Operation::Read(_)) => &deployment.shared_reads,
        (Operation::ReadHead(..), Operation::ReadHead(..))
        | (Operation::Check(..), Operation::Check(..)) => &deployment.shared_scripts,
        (Operation::Write(_, a, _), Operation::Write(_, b, _)) if a == b => {
            &deployment.shared_scripts
        }
        _ => return false,
    };
    ability.is_available() && first.attempt != Attempt::Asking && job.attempt != Attempt::Asking
}

fn with_arguments(command: Command, jobs: &[Job], node: &NodeState) -> Command {
    jobs.iter().fold(command, |command, job| match &job.operation {
        Operation::ReadHead(_, length) => command.number(length.saturating_sub(1) as u64),
        Operation::Check(_, header) => command.arg(header.clone()),
        Operation::Write(_, _, args) => args.iter().cloned().fold(command, Command::arg),
        Operation::Command(_) if command.is_timed => command
            .number(node.clock.now().as_millis())
            .number(node.clock.at(job.deadline).as_millis()),
        _ => command,
    })
}
