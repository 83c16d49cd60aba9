//! Issuing and judging.

use std::time::Duration;

use super::{
    ClaimId, Context, Entry, Guess, Judgement, Refusal, SendId, Source,
    budgets::Budgets,
    entry::State,
    sends::{Sends, Waits},
};
use crate::{
    clock::Timestamp,
    code::{CodeError, policy::Policy},
};

/// The send budget keeps a record far below this, unless it is set very high.
pub(super) const MAX_CODES: usize = 1_000;

/// A mailbox or a block of numbers has a record too, which holds only sends.
#[derive(Clone, Default, PartialEq, Eq)]
pub(in crate::code) struct Record {
    pub(super) budgets: Budgets,
    pub(super) sends: Sends,
    pub(in crate::code) codes: Vec<Entry>,
    /// Until then, the cap of the recipient's mailbox or block does not apply.
    pub(in crate::code) exempt_until: Timestamp,
    /// Asks for a write even if nothing has changed. It is not stored.
    pub(in crate::code) must_write: bool,
}

/// What a rule knows besides its own record.
#[derive(Clone, Copy)]
pub(in crate::code) struct Situation<'a> {
    pub(in crate::code) policy: &'a Policy,
    pub(in crate::code) now: Timestamp,
    /// During a rotation, the records under every secret as the call found them.
    pub(in crate::code) copies: &'a [Record],
}

impl Record {
    /// Drops what no longer counts. The rules expect a pruned record.
    pub(in crate::code) fn prune(&mut self, policy: &Policy, now: Timestamp) {
        self.budgets.prune(policy, now);
        self.sends.prune(policy, now);
        self.codes.retain(|code| now < code.deadline(policy));
        if self.exempt_until <= now {
            self.exempt_until = Timestamp::default();
        }
    }

    /// When nothing in the record counts any more.
    pub(in crate::code) fn deadline(&self, policy: &Policy) -> Timestamp {
        let sends = self.sends.0.iter().map(|send| send.at + policy.send_window);
        let codes = self.codes.iter().map(|code| code.deadline(policy));
        sends.chain(codes).fold(self.budgets.deadline().max(self.exempt_until), Timestamp::max)
    }

    /// Chooses the code to send: a young live one again, or else a new one from `draw`.
    ///
    /// A code is repeated only during its first lifetime, so none lives for two, and a context
    /// has at most two live codes.
    pub(in crate::code) fn choose(
        &self,
        context: Context,
        mut draw: impl FnMut() -> u64,
        at: Situation<'_>,
    ) -> Entry {
        let Situation { policy, now, .. } = at;
        let known: Vec<_> = self.known(at).filter(|code| code.context == context).collect();
        let expires = now + policy.lifetime;
        let young = known.iter().find(|code| {
            now < code.born + policy.lifetime
                && policy.values().contains(&code.value)
                && known.iter().all(|copy| copy.value != code.value || copy.state == State::Live)
        });
        if let Some(&&code) = young {
            return Entry { expires, ..code };
        }
        loop {
            let value = draw();
            if !known.iter().any(|code| code.is(context, value)) {
                return Entry { context, value, born: now, expires, state: State::Live };
            }
        }
    }

    /// Checks that `context` may be sent a code.
    pub(in crate::code) fn admit_send(
        &self,
        context: Context,
        at: Situation<'_>,
    ) -> Result<(), CodeError> {
        let mut budgets = self.strictest_budgets(at);
        budgets.of(context).admit(at.policy, at.now)?;
        let Waits { mut cooldown, mut budget } = Waits::default();
        for record in at.copies.iter().chain([self]) {
            let waits =
                record.sends.waits(|other| budgets.are_shared(context, other), at.policy, at.now);
            (cooldown, budget) = (cooldown.max(waits.cooldown), budget.max(waits.budget));
        }
        let already_sent =
            self.known(at).any(|code| code.context == context && code.is_live(at.now));
        match (budget, cooldown) {
            (Duration::ZERO, Duration::ZERO) => Ok(()),
            (Duration::ZERO, retry_after) => Err(CodeError::TooSoon { retry_after, already_sent }),
            // The second click on a budget's last send is still a double click.
            (_, cooldown) if already_sent && !cooldown.is_zero() => {
                Err(CodeError::TooSoon { retry_after: budget.max(cooldown), already_sent })
            }
            _ => Err(CodeError::TooManySends { retry_after: budget.max(cooldown) }),
        }
    }

    /// Counts a send of `code` and makes it live. No live code is ever displaced.
    pub(in crate::code) fn issue(
        &mut self,
        code: Entry,
        send: SendId,
        at: Situation<'_>,
    ) -> Result<(), CodeError> {
        self.admit_send(code.context, at)?;
        if let Some(same) = self.codes.iter_mut().find(|own| own.is(code.context, code.value)) {
            same.expires = same.expires.max(code.expires);
        } else if self.codes.len() < MAX_CODES {
            self.codes.push(code);
        } else {
            let room = self.codes.iter().map(|code| code.deadline(at.policy)).min();
            let retry_after = room.unwrap_or_default().since(at.now);
            return Err(CodeError::TooManySends { retry_after });
        }
        // The context now waits for a fresh code, so a repeat of its last one must not pass.
        for old in self.codes.iter_mut().filter(|old| old.context == code.context) {
            if matches!(old.state, State::Spent { .. }) {
                old.state = State::Void;
            }
        }
        self.budgets = self.strictest_budgets(at);
        self.sends.count(send, code.context, at.now);
        Ok(())
    }

    /// Judges `guess`. Its count or its claim is part of the same write, so parallel guesses
    /// cannot outrun the budget or share a code.
    pub(in crate::code) fn judge(
        &mut self,
        guess: &Guess,
        at: Situation<'_>,
    ) -> Result<Judgement, Refusal> {
        let (Guess { context, value, .. }, Situation { policy, now, .. }) = (*guess, at);
        let mut budgets = self.strictest_budgets(at);
        if guess.source == Source::Typed {
            budgets.of(context).admit(policy, now).map_err(Refusal::Final)?;
        }
        if self.is_repeat(guess, at)? {
            // Without a write, it could be answered ahead of the wrong guesses sent with it.
            self.must_write = true;
            return Ok(Judgement::Right);
        }
        let can_be_guessed = |code: &&Entry| {
            code.context == context && (code.is_live(now) || code.is_repeatable(policy, now))
        };
        let targets: Vec<_> = self.codes.iter().filter(can_be_guessed).copied().collect();
        if targets.iter().fold(false, |right, code| right | code.is(context, value)) {
            for code in self.codes.iter_mut().filter(|code| code.context == context) {
                let claimed = State::Claimed { by: guess.claim, at: now };
                code.state = if code.is(context, value) { claimed } else { State::Void };
            }
            let first_send = targets.iter().map(|code| code.born).fold(now, Timestamp::min);
            self.sends.mark_verified(context, first_send);
            budgets.reward(context, policy, now);
            self.budgets = budgets;
            self.exempt_until = self.exempt_until.max(guess.exempt_until);
            return Ok(Judgement::Right);
        }
        if targets.is_empty() || guess.source == Source::Link {
            return Ok(Judgement::NoCode);
        }
        let guesses_left = budgets.of(context).count(policy, now);
        self.budgets = budgets;
        Ok(Judgement::Wrong { guesses_left })
    }

    /// Makes final that `codes` were used up, whatever state this record has them in.
    pub(in crate::code) fn settle(&mut self, codes: &[Entry]) {
        for code in self.among(codes) {
            code.state = match code.state {
                State::Claimed { at, .. } | State::Spent { at } => State::Spent { at },
                State::Live | State::Void => State::Void,
            };
        }
    }

    /// Gives back the code that `claim` holds.
    pub(in crate::code) fn release(&mut self, claim: ClaimId) {
        for code in &mut self.codes {
            if matches!(code.state, State::Claimed { by, .. } if by == claim) {
                code.state = State::Live;
            }
        }
    }

    pub(in crate::code) fn cancel(&mut self, codes: &[Entry]) {
        self.among(codes).for_each(|code| code.state = State::Void);
    }

    pub(in crate::code) fn mark_failed(&mut self, send: SendId) {
        self.sends.mark_failed(send);
    }

    /// Takes the sends that `test` picks by their id and context out of the log.
    pub(in crate::code) fn forget_sends(&mut self, test: impl Fn(SendId, Context) -> bool) {
        self.sends.0.retain(|send| !test(send.id, send.context));
    }

    /// Counts a send to one `member` of a mailbox or a block.
    pub(in crate::code) fn count_send(
        &mut self,
        send: SendId,
        member: Context,
        at: Situation<'_>,
    ) -> Result<(), CodeError> {
        self.admit_send(member, at)?;
        self.sends.count(send, member, at.now);
        Ok(())
    }

    pub(in crate::code) fn unlock(&mut self) {
        self.budgets.refill();
        self.sends = Sends::default();
    }

    /// Whether the guess names a code that is no longer live but is right all the same.
    fn is_repeat(&self, guess: &Guess, at: Situation<'_>) -> Result<bool, Refusal> {
        let mut is_repeat = false;
        for code in self.known(at).filter(|code| code.is(guess.context, guess.value)) {
            match code.state {
                State::Live => {}
                // This call's own claim, met again after a conflict or a wait.
                State::Claimed { by, .. } if by == guess.claim => {
                    is_repeat |= self.codes.contains(code);
                }
                State::Claimed { at, .. } if at >= guess.abandoned_before => {
                    return Err(Refusal::Claimed);
                }
                _ if code.is_repeatable(at.policy, at.now) => is_repeat = true,
                _ => return Err(Refusal::Final(CodeError::Expired)),
            }
        }
        Ok(is_repeat)
    }

    fn strictest_budgets(&self, at: Situation<'_>) -> Budgets {
        let mut budgets = self.budgets.clone();
        at.copies.iter().for_each(|copy| budgets.absorb(&copy.budgets));
        budgets
    }

    fn known<'a>(&'a self, at: Situation<'a>) -> impl Iterator<Item = &'a Entry> {
        [self].into_iter().chain(at.copies).flat_map(|record| &record.codes)
    }

    fn among<'a>(&'a mut self, codes: &'a [Entry]) -> impl Iterator<Item = &'a mut Entry> {
        self.codes
            .iter_mut()
            .filter(|own| codes.iter().any(|code| own.is(code.context, code.value)))
    }
}
