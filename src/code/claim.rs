//! Spending a code exactly when its caller is told so.
//!
//! A write can take effect although its reply never comes, so a right guess only *claims* the
//! code. The claim is settled if `verify` returns `Ok`, and released if it fails or is cancelled.
//! Other calls with that code wait to learn which. A claim whose instance died is never released,
//! so a code can be lost, but cannot work twice.

use std::{sync::Arc, time::Duration};

use futures_util::FutureExt;
use tokio::time::{Instant, sleep};

use super::{
    CodeError,
    record::{Entry, Guess, Judgement, Record, Refusal, Situation},
    records::{Copies, Undo, keep_trying},
};
use crate::{Error, Result, clock::Timestamp, store::Durability};

/// How often a call looks whether another's claim has been decided.
const POLL: Duration = Duration::from_millis(20);
/// A claim that is this old, and stays open while Redis answers, was left by a dead instance.
const ABANDONED_AFTER: Duration = Duration::from_secs(10);
/// How long that takes to tell: after an outage, a living instance needs time to reconnect.
const PATIENCE: Duration = Duration::from_secs(2);

/// A call's hold on a code. Dropping it gives the code back.
pub(super) struct Claim {
    copies: Copies,
    guess: Guess,
    release: Undo,
}

impl Claim {
    /// Judges `guess`, and claims the code if it is right.
    pub(super) async fn take(
        copies: Copies,
        guess: Guess,
        deadline: Instant,
    ) -> Result<Self, CodeError> {
        let started = Instant::now();
        let patience = PATIENCE.min((deadline - started) / 2);
        let release = Undo::new(&copies, move |record| record.release(guess.claim));
        let mut claim = Self { copies, guess, release };
        loop {
            match claim.judge(deadline).await {
                Ok(Judgement::Right) => return Ok(claim),
                Ok(Judgement::Wrong { guesses_left }) => {
                    return Err(CodeError::Wrong { guesses_left });
                }
                Ok(Judgement::NoCode) => return Err(CodeError::Expired),
                Err(Refusal::Final(error)) => return Err(error),
                Err(Refusal::Claimed) => {}
            }
            // A read that ran into the deadline would be taken for a silent server.
            if Instant::now() + POLL + patience / 2 >= deadline {
                return Err(Error::unavailable("another call is still verifying this code").into());
            }
            sleep(POLL).await;
            claim.copies.reload(deadline).await?;
            if started.elapsed() >= patience {
                let now = claim.copies.store.now().as_millis();
                let limit = now.saturating_sub(ABANDONED_AFTER.as_millis() as u64);
                claim.guess.abandoned_before = Timestamp::from_millis(limit);
            }
        }
    }

    /// Spends the code for good. The caller must return `Ok` with no further `await`.
    pub(super) fn settle(self) -> Result<()> {
        let Guess { context, value, .. } = self.guess;
        let is_ended =
            |code: &Entry| code.context == context && (code.value == value || code.is_void());
        let ended: Arc<[Entry]> = self.copies.codes()?.into_iter().filter(is_ended).collect();
        self.copies.replay(&ended, Record::settle);
        self.release.disarm();

        let settle = move |record: &mut Record| record.settle(&ended);
        let mut settling = Box::pin(keep_trying(self.copies, settle));
        // The first poll queues the write ahead of whatever the caller does next.
        if (&mut settling).now_or_never().is_none() {
            tokio::spawn(settling);
        }
        Ok(())
    }

    async fn judge(&mut self, deadline: Instant) -> Result<Judgement, Refusal> {
        let Self { copies, guess, release } = self;
        let rule = |record: &mut Record, so_far: Judgement, at: Situation<'_>| {
            let judgement = record.judge(guess, at)?;
            if judgement == Judgement::Right {
                release.arm();
            }
            Ok(so_far.max(judgement))
        };
        copies.apply(Durability::Critical, deadline, Judgement::NoCode, rule).await
    }
}
