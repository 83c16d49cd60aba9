//! The task that batches the operations for one connection.
//!
//! It takes what is already waiting and never waits for more. A read therefore joins only a
//! command that has not been sent yet, and cannot see a state from before it was asked for.

use std::sync::Arc;

use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::{
    sync::{mpsc, oneshot},
    time::Instant,
};

use super::{
    batch::{Batch, Job, Op, Outcome},
    connector::Connector,
    fault::Fault,
    node::NodeState,
};
use crate::Error;

/// How many jobs are sorted into batches at a time.
const INTAKE: usize = 256;

pub(super) struct Pipeline(mpsc::UnboundedSender<Job>);

impl Pipeline {
    /// The task ends when the pipeline is dropped and its jobs are answered.
    pub(super) fn spawn(connector: Connector, state: Arc<NodeState>) -> Self {
        let (sender, receiver) = mpsc::unbounded_channel();
        tokio::spawn(drive(receiver, Arc::new(connector), state));
        Self(sender)
    }

    /// Makes one attempt. The outcome comes by the latest deadline in the job's batch.
    pub(super) fn submit(
        &self,
        op: Op,
        asking: bool,
        deadline: Instant,
    ) -> impl Future<Output = Outcome> + use<> {
        let (caller, outcome) = oneshot::channel();
        // If the task is gone, the job is dropped here and the wait below says so.
        let _ = self.0.send(Job { op, asking, deadline, caller });
        async {
            outcome.await.unwrap_or_else(|_| {
                Err(Fault::Refused(Error::unavailable(
                    "the runtime that connected the store has shut down",
                )))
            })
        }
    }
}

async fn drive(
    mut receiver: mpsc::UnboundedReceiver<Job>,
    connector: Arc<Connector>,
    state: Arc<NodeState>,
) {
    let max_pending = connector.access.limits.max_pending;
    let overloaded = Fault::Refused(Error::unavailable(format!(
        "{max_pending} operations are already waiting for Redis at {}",
        connector.address
    )));
    let mut in_flight = FuturesUnordered::new();
    let mut pending = 0;
    let (mut jobs, mut batches) = (Vec::new(), Vec::<Batch>::new());
    loop {
        tokio::select! {
            biased;
            Some(answered) = in_flight.next() => pending -= answered,
            1.. = receiver.recv_many(&mut jobs, INTAKE) => {
                if !in_flight.is_empty() {
                    // A multi-threaded runtime runs this task right after the first caller. Under
                    // load, the others who are ready to run go first and share the batch.
                    tokio::task::yield_now().await;
                    jobs.extend(std::iter::from_fn(|| receiver.try_recv().ok()).take(INTAKE));
                }
                for job in jobs.drain(..) {
                    if pending >= max_pending {
                        let _ = job.caller.send(Err(overloaded.clone()));
                        continue;
                    }
                    pending += 1;
                    match batches.iter_mut().rev().find(|batch| batch.has_room_for(&job)) {
                        Some(batch) => batch.push(job),
                        None => batches.push(Batch::new(job)),
                    }
                }
                in_flight.extend(batches.drain(..).map(|batch| batch.run(connector.clone(), state.clone())));
            }
            else => return,
        }
    }
}
