//! The steps in the store behind each call of [`Codes`](super::Codes). Each has one deadline.

use std::sync::Arc;

use futures_util::future::try_join;
use rand::distr::{Distribution, Uniform};
use tokio::time::Instant;

use super::{
    Code, CodeError, Recipient,
    claim::Claim,
    destinations::{Destinations, Group},
    record::{Context, Entry, Guess, Record, Situation, Source},
    records::{Copies, Records, Undo},
    typed,
};
use crate::{Error, ErrorKind, Result, clock::Timestamp, store::Durability};

/// The codes of one purpose.
pub(super) struct Purpose {
    pub(super) records: Records,
    destinations: Destinations,
    /// `Uniform` rejects the draws that would favour some codes; `random_range` does not.
    values: Uniform<u64>,
}

impl Purpose {
    pub(super) fn new(records: Records, destinations: Destinations) -> Result<Self> {
        let values = Uniform::try_from(records.policy.values())
            .map_err(|error| Error::config("digits leaves no codes to draw").caused_by(error))?;
        Ok(Self { records, destinations, values })
    }

    pub(super) async fn issue(&self, to: &Recipient, context: Context) -> Result<Code, CodeError> {
        #[cfg(feature = "phone")]
        self.destinations.numbers.admit(to)?;
        let (send, deadline) = (rand::random(), self.records.store.deadline());
        let (mut copies, group) = self.load(to, deadline).await?;

        let mut group = if group.is_some() && is_exempt(&copies)? { None } else { group };
        if let Some(group) = &mut group {
            // What the recipient's own limits refuse must cost its neighbours nothing.
            let admit = |record: &mut Record, (), at: Situation<'_>| record.admit_send(context, at);
            copies.apply(Durability::Normal, deadline, (), admit).await?;
            group.count(send).await?;
        }
        // A code that is never handed out is never sent, so it must start no cooldown.
        let undo = Undo::new(&copies, move |record| record.mark_failed(send));
        let rule = |record: &mut Record, chosen: Option<Entry>, at: Situation<'_>| {
            let draw = || self.values.sample(&mut rand::rng());
            let entry = chosen.unwrap_or_else(|| record.choose(context, draw, at));
            record.issue(entry, send, at)?;
            undo.arm();
            Ok(Some(entry))
        };
        let issued = copies.apply(Durability::Normal, deadline, None, rule).await;
        if !matches!(&issued, Err(CodeError::Store(error)) if error.kind() == ErrorKind::Unconfirmed)
        {
            undo.disarm();
        }
        if let Some(group) = group.filter(|_| issued.is_err())
            && let Err(error) = group.uncount(send).await
        {
            tracing::warn!(%error, "a refused send still counts against its mailbox or block");
        }
        let Entry { value, expires, .. } = issued?.expect("a secret has at least one key");
        let (digits, expires_in) = (typed::digits_of(value), self.records.policy.lifetime);
        Ok(Code { digits, recipient: to.clone(), context, send, expires, expires_in })
    }

    pub(super) async fn spend(
        &self,
        to: &Recipient,
        context: Context,
        value: u64,
        source: Source,
    ) -> Result<(), CodeError> {
        let Records { store, policy, .. } = &self.records;
        let deadline = store.deadline();
        let (copies, group) = self.load(to, deadline).await?;
        let never = Timestamp::default();
        let exempt_until = if group.is_some() { store.now() + policy.trust_for } else { never };
        let (claim, abandoned_before) = (rand::random(), never);
        let guess = Guess { context, value, source, claim, abandoned_before, exempt_until };

        let claim = Claim::take(copies, guess, deadline).await?;
        if let Some(group) = group
            && let Err(error) = group.credit().await
        {
            tracing::warn!(%error, "a verified send still counts against its mailbox or block");
        }
        Ok(claim.settle()?)
    }

    pub(super) async fn cancel(&self, to: &Recipient) -> Result<()> {
        let deadline = self.records.store.deadline();
        let mut copies = self.records.load(to.as_str(), deadline).await?;
        let codes: Arc<[Entry]> = copies.codes()?.into();
        let cancel = |record: &mut Record| {
            record.cancel(&codes);
            // An earlier attempt may have reached the master alone.
            record.must_write = !record.codes.is_empty();
        };
        copies.edit(Durability::Critical, deadline, cancel).await?;
        copies.replay(&codes, Record::cancel);
        Ok(())
    }

    /// Applies `edit` to the recipient's record, and to that of its mailbox or block.
    pub(super) async fn edit(&self, to: &Recipient, edit: impl Fn(&mut Record)) -> Result<()> {
        let deadline = self.records.store.deadline();
        let (mut copies, group) = self.load(to, deadline).await?;
        copies.edit(Durability::Normal, deadline, &edit).await?;
        if let Some(group) = group {
            group.edit(&edit).await?;
        }
        Ok(())
    }

    /// Whether anything is stored for the recipient, its mailbox or its block.
    #[cfg(feature = "cli")]
    pub(super) async fn knows(&self, to: &Recipient) -> Result<bool> {
        let (copies, group) = self.load(to, self.records.store.deadline()).await?;
        Ok(copies.exist() || group.is_some_and(|group| group.copies.exist()))
    }

    async fn load(&self, to: &Recipient, deadline: Instant) -> Result<(Copies, Option<Group>)> {
        let group = self.destinations.group_of(to, deadline);
        try_join(self.records.load(to.as_str(), deadline), group).await
    }
}

fn is_exempt(copies: &Copies) -> Result<bool> {
    let now = copies.store.now();
    Ok(copies.records()?.iter().any(|record| now < record.exempt_until))
}
