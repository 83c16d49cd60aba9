//! One attempt at an operation, with the caller who waits for it.

use tokio::{sync::oneshot, time::Instant};

use crate::store::{
    cell::Mode,
    priority::is_background,
    redis::operation::{Attempt, Operation, Outcome},
};

/// Each kind of work has its own queue and its own share of the connection, so that none can
/// crowd out another.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Lane {
    Writes,
    /// Features' own commands, and the sliding of deadlines.
    Commands,
    Reads,
    /// Watchers and workers.
    Background,
}

impl Lane {
    /// In the usual order of sending.
    pub(super) const ALL: [Self; 4] = [Self::Writes, Self::Reads, Self::Commands, Self::Background];

    /// It is called in the caller's task.
    pub(super) fn of(operation: &Operation) -> Self {
        match operation {
            _ if is_background() => Self::Background,
            Operation::Read(_) | Operation::ReadHead(..) | Operation::Check(..) => Self::Reads,
            Operation::Write(patch) if patch.write.mode == Mode::Touch => Self::Commands,
            Operation::Write(..) => Self::Writes,
            Operation::Command(_) => Self::Commands,
        }
    }
}

pub(super) struct Job {
    pub(super) operation: Operation,
    pub(super) attempt: Attempt,
    pub(super) lane: Lane,
    pub(super) size: usize,
    pub(super) deadline: Instant,
    /// Set on arrival. A job that still waits for room in the window then is refused.
    pub(super) send_by: Instant,
    /// `None` once it has been answered.
    caller: Option<oneshot::Sender<Outcome>>,
}

impl Job {
    pub(super) fn new(
        operation: Operation,
        attempt: Attempt,
        deadline: Instant,
    ) -> (Self, oneshot::Receiver<Outcome>) {
        let (caller, outcome) = oneshot::channel();
        let (lane, size, caller) = (Lane::of(&operation), operation.size(), Some(caller));
        (Self { operation, attempt, lane, size, deadline, send_by: deadline, caller }, outcome)
    }

    pub(super) fn is_awaited(&self) -> bool {
        self.caller.as_ref().is_some_and(|caller| !caller.is_closed())
    }

    /// Only the first answer counts.
    pub(super) fn answer(&mut self, outcome: Outcome) {
        if let Some(caller) = self.caller.take() {
            // The caller may have been dropped.
            let _ = caller.send(outcome);
        }
    }
}
