//! Which budget a context draws on.
//!
//! Strangers share one budget for each recipient. A context that has verified a code is *trusted*
//! and has its own, so nothing that a stranger does can lock it out.

use std::cmp::Reverse;

use super::{Context, NO_CONTEXT, guesses::Guesses};
use crate::{clock::Timestamp, code::policy::Policy};

/// The one that verified longest ago gives way to a further one.
pub(super) const MAX_TRUSTED: usize = 10;

#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct Budgets {
    pub(super) shared: Guesses,
    /// The one that verified last comes first.
    pub(super) trusted: Vec<Trusted>,
}

#[derive(Clone, PartialEq, Eq)]
pub(super) struct Trusted {
    pub(super) context: Context,
    pub(super) until: Timestamp,
    pub(super) guesses: Guesses,
}

impl Budgets {
    pub(super) fn prune(&mut self, policy: &Policy, now: Timestamp) {
        self.trusted.retain(|trusted| now < trusted.until);
        self.all().for_each(|guesses| guesses.prune(policy, now));
    }

    pub(super) fn deadline(&self) -> Timestamp {
        self.trusted.iter().map(|trusted| trusted.until).fold(self.shared.forget_at, Ord::max)
    }

    /// Takes over the contexts that `other` trusts, and becomes at least as strict.
    pub(super) fn absorb(&mut self, other: &Self) {
        self.shared.absorb(&other.shared);
        for theirs in &other.trusted {
            match self.trusted.iter_mut().find(|ours| ours.context == theirs.context) {
                Some(ours) => {
                    ours.until = ours.until.max(theirs.until);
                    ours.guesses.absorb(&theirs.guesses);
                }
                None => self.trusted.push(theirs.clone()),
            }
        }
        self.trusted.sort_by_key(|trusted| Reverse(trusted.until));
        self.trusted.truncate(MAX_TRUSTED);
    }

    pub(super) fn are_shared(&self, one: Context, other: Context) -> bool {
        let trusts = |context| self.trusted.iter().any(|trusted| trusted.context == context);
        one == other || !(trusts(one) || trusts(other))
    }

    pub(super) fn of(&mut self, context: Context) -> &mut Guesses {
        let trusted = self.trusted.iter_mut().find(|trusted| trusted.context == context);
        trusted.map_or(&mut self.shared, |trusted| &mut trusted.guesses)
    }

    /// Refills the budget that `context` drew on, and trusts it from now on.
    pub(super) fn reward(&mut self, context: Context, policy: &Policy, now: Timestamp) {
        *self.of(context) = Guesses::default();
        // Anyone can ask with no context.
        if context != NO_CONTEXT && !policy.trust_for.is_zero() {
            let until = now + policy.trust_for;
            self.trusted.retain(|trusted| trusted.context != context);
            self.trusted.insert(0, Trusted { context, until, guesses: Guesses::default() });
            self.trusted.truncate(MAX_TRUSTED);
        }
    }

    pub(super) fn refill(&mut self) {
        self.all().for_each(|guesses| *guesses = Guesses::default());
    }

    fn all(&mut self) -> impl Iterator<Item = &mut Guesses> {
        self.trusted.iter_mut().map(|trusted| &mut trusted.guesses).chain([&mut self.shared])
    }
}
