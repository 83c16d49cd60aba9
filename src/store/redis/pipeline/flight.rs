//! Batches that are sent together, with the commands that vouch for them.

use std::{sync::Arc, time::Duration};

use futures_util::{FutureExt, future::BoxFuture};
use smallvec::SmallVec;
use tokio::time::Instant;

use super::{
    batch::{Batch, KnownScripts},
    job::Job,
};
use crate::store::redis::{
    command::Reply,
    connection::Connection,
    fault::Fault,
    node::{NodeState, RoleCheck, Wait},
    operation::{Operation, Outcome},
};

pub(super) struct Flight {
    pub(super) jobs: Vec<Job>,
    pub(super) sent: Instant,
    /// The window's load when it was sent.
    pub(super) load: usize,
    /// Whether a `WAIT` follows it, which blocks the connection.
    pub(super) waits: bool,
    pub(super) replies: BoxFuture<'static, Replies>,
}

pub(super) struct Replies {
    /// One for each job.
    pub(super) outcomes: Vec<Outcome>,
    /// How much later than the master its replicas answered.
    pub(super) replica_delay: Duration,
    /// Whether the server had become a replica, so that nothing behind this flight ran either.
    pub(super) is_demoted: bool,
}

impl Flight {
    /// `check` has just been sent. No reply is handed out unless it finds a master.
    pub(super) fn send(
        jobs: Vec<Job>,
        check: Option<RoleCheck>,
        (connection, node): (&Arc<Connection>, &Arc<NodeState>),
        known: &mut KnownScripts,
        (sent, load): (Instant, usize),
    ) -> Self {
        let (mut batches, mut rest) = (SmallVec::<[Batch; 1]>::new(), &jobs[..]);
        while !rest.is_empty() {
            let batch = Batch::send(rest, connection, node, known);
            rest = &rest[batch.len..];
            batches.push(batch);
        }
        // For each critical job, whether it is a command.
        let critical: Vec<_> = jobs
            .iter()
            .filter(|job| job.operation.is_critical())
            .map(|job| matches!(job.operation, Operation::Command(_)))
            .collect();
        let wait = if critical.is_empty() { None } else { Wait::for_expected(connection, node) };

        let (count, waits) = (jobs.len(), wait.is_some());
        let (connection, node) = (connection.clone(), node.clone());
        let replies = async move {
            let (mut outcomes, mut replica_delay) = (Vec::with_capacity(count), Duration::ZERO);
            if let Some(check) = check
                && let Err(Fault::Demoted) = Box::pin(check.finish(&connection, &node)).await
            {
                outcomes.resize(count, Err(Fault::Demoted));
            } else {
                for batch in batches {
                    batch.receive(&connection, &node, sent, &mut outcomes).await;
                }
            }
            let is_demoted = outcomes.iter().any(|outcome| matches!(outcome, Err(Fault::Demoted)));
            if !critical.is_empty() {
                let answered = Instant::now();
                let confirmed = match is_demoted {
                    true => Err(Fault::Demoted),
                    false => Box::pin(Wait::confirm(wait, &connection, &node)).await,
                };
                replica_delay = answered.elapsed();
                if let Err(Fault::Demoted) = confirmed {
                    node.disconnect();
                }
                for (outcome, is_command) in outcomes.iter_mut().zip(critical) {
                    let has_written = matches!(
                        (&*outcome, is_command),
                        (Ok(Reply::Integer(_)), _) | (Ok(_), true)
                    );
                    if has_written && let Err(fault) = &confirmed {
                        // The write itself has run, whatever became of `WAIT`.
                        *outcome = Err(if fault.may_have_run() {
                            fault.clone()
                        } else {
                            Fault::Unreplicated
                        });
                    }
                }
            }
            Replies { outcomes, replica_delay, is_demoted }
        };
        Self { jobs, sent, load, waits, replies: replies.boxed() }
    }
}
