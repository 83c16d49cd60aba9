//! A budget of wrong guesses, and the lock-outs that follow from it.

use super::window::wait_for_room;
use crate::{
    clock::Timestamp,
    code::{CodeError, policy::Policy},
};

/// The wrong guesses since the last right one.
#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct Guesses {
    /// The times of those in the window, oldest first.
    pub(super) recent: Vec<Timestamp>,
    /// Counting guesses rather than exhaustions catches whoever stays just under the budget.
    pub(super) streak: u32,
    pub(super) locked_until: Timestamp,
    pub(super) forget_at: Timestamp,
}

impl Guesses {
    pub(super) fn prune(&mut self, policy: &Policy, now: Timestamp) {
        self.recent.retain(|&time| now < time + policy.guess_window);
        if self.forget_at <= now {
            *self = Self::default();
        }
    }

    /// Becomes at least as strict as `other`.
    pub(super) fn absorb(&mut self, other: &Self) {
        if other.recent.len() > self.recent.len() {
            self.recent.clone_from(&other.recent);
        }
        self.streak = self.streak.max(other.streak);
        self.locked_until = self.locked_until.max(other.locked_until);
        self.forget_at = self.forget_at.max(other.forget_at);
    }

    pub(super) fn admit(&self, policy: &Policy, now: Timestamp) -> Result<(), CodeError> {
        let times = self.recent.iter().copied();
        let wait = wait_for_room(times, policy.max_guesses, policy.guess_window, now);
        if now < self.locked_until {
            return Err(CodeError::LockedOut {
                retry_after: wait.max(self.locked_until.since(now)),
            });
        }
        if wait.is_zero() { Ok(()) } else { Err(CodeError::TooManyGuesses { retry_after: wait }) }
    }

    /// Counts a wrong guess, and gives the number that are left.
    pub(super) fn count(&mut self, policy: &Policy, now: Timestamp) -> u32 {
        self.recent.push(now);
        self.recent.sort();
        self.streak = self.streak.saturating_add(1);

        let per_lock_out = policy.max_guesses * policy.budgets_per_lock_out;
        let before_lock_out = (per_lock_out - self.streak % per_lock_out) % per_lock_out;
        if before_lock_out == 0 {
            let factor = 2_u32.saturating_pow(self.streak / per_lock_out - 1);
            let length = policy.first_lock_out.saturating_mul(factor);
            self.locked_until = now + length.min(policy.forget_after);
        }
        self.forget_at = now.max(self.locked_until) + policy.forget_after;
        before_lock_out.min(policy.max_guesses.saturating_sub(self.recent.len() as u32))
    }
}
