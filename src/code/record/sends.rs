//! The log of sends, and the limits on them.

use std::time::Duration;

use super::{Context, window::wait_for_room};
use crate::{clock::Timestamp, code::policy::Policy};

/// Names one send, so that exactly that one can be reported as failed.
pub(in crate::code) type SendId = [u8; 4];

#[derive(Clone, PartialEq, Eq)]
pub(super) struct Message {
    pub(super) id: SendId,
    pub(super) at: Timestamp,
    pub(super) outcome: Outcome,
    /// The context that asked for it. In the record of a mailbox or a block, the recipient's hash.
    pub(super) context: Context,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Outcome {
    Unverified,
    Failed,
    Verified,
}

/// How long each limit holds back the next send.
#[derive(Clone, Copy, Default)]
pub(super) struct Waits {
    pub(super) cooldown: Duration,
    pub(super) budget: Duration,
}

/// The sends in the window, oldest first.
#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct Sends(pub(super) Vec<Message>);

impl Sends {
    pub(super) fn prune(&mut self, policy: &Policy, now: Timestamp) {
        self.0.retain(|send| now < send.at + policy.send_window);
    }

    /// The waits of the budget that the contexts which `share_it` draw on.
    pub(super) fn waits(
        &self,
        share_it: impl Fn(Context) -> bool,
        policy: &Policy,
        now: Timestamp,
    ) -> Waits {
        let own = self.0.iter().filter(|send| share_it(send.context));
        let unverified = own.clone().filter(|send| send.outcome == Outcome::Unverified);
        // A send that "failed" may have arrived and been paid for, so failures are bounded too.
        let attempts = own.filter(|send| send.outcome != Outcome::Verified);
        // All contexts together, since each verified code can make a new one trusted.
        let verified = self.0.iter().filter(|send| send.outcome == Outcome::Verified);

        let (at, window) = (|send: &Message| send.at, policy.send_window);
        Waits {
            cooldown: wait_for_room(unverified.clone().map(at), 1, policy.resend_after, now),
            budget: wait_for_room(unverified.map(at), policy.max_sends, window, now)
                .max(wait_for_room(attempts.map(at), 2 * policy.max_sends, window, now))
                .max(wait_for_room(verified.map(at), policy.max_verified_sends(), window, now)),
        }
    }

    pub(super) fn count(&mut self, id: SendId, context: Context, now: Timestamp) {
        self.0.push(Message { id, at: now, outcome: Outcome::Unverified, context });
        self.0.sort_by_key(|send| send.at);
    }

    pub(super) fn mark_failed(&mut self, id: SendId) {
        let is_open = |send: &&mut Message| send.id == id && send.outcome == Outcome::Unverified;
        self.0.iter_mut().filter(is_open).for_each(|send| send.outcome = Outcome::Failed);
    }

    pub(super) fn mark_verified(&mut self, context: Context, since: Timestamp) {
        let is_answered = |send: &&mut Message| send.context == context && send.at >= since;
        self.0.iter_mut().filter(is_answered).for_each(|send| send.outcome = Outcome::Verified);
    }
}
