//! Holding a claim: taking it, renewing it, and ending it.

use std::time::Duration;

use tokio::{runtime::Handle, time::Instant};
use tokio_util::task::AbortOnDropHandle;

use super::{
    entry::{Cached, Claim, Entry, Purpose, Token},
    policy::Policy,
    row::Row,
    rules::{self, Step, Usable},
    shards::Place,
};
use crate::{
    Result,
    clock::Timestamp,
    lease::{Renewal, renew_until_lost},
    store::{Cell, Change, Durability, Snapshot},
};

/// A claim of this process's. A loader's is released when it is dropped.
pub(super) struct Lease {
    terms: Terms,
    /// The last state seen, which saves the next change a read.
    known: Snapshot,
    /// Whether the store may hold the claim.
    open: bool,
    renewal: Option<AbortOnDropHandle<()>>,
}

#[derive(Clone)]
struct Terms {
    place: Place,
    purpose: Purpose,
    token: Token,
    length: Duration,
}

impl Lease {
    /// A lease that is yet to be [taken](Self::take).
    pub(super) fn new(place: Place, purpose: Purpose, length: Duration, known: Snapshot) -> Self {
        let terms = Terms { place, purpose, token: rand::random(), length };
        Self { terms, known, open: false, renewal: None }
    }

    pub(super) fn token(&self) -> Token {
        self.terms.token
    }

    /// Makes the claim, which `Step::Load` confirms. A writer always does; a loader judges the
    /// entry again in the same atomic step, since another may have been faster.
    pub(super) async fn take(&mut self, usable: &Usable) -> Result<Step> {
        self.open = true;
        let (terms, asked) = (&self.terms, Instant::now());
        let rule = |entry: Entry, cell: Option<&Cell>, now| match (
            terms.purpose,
            rules::judge(&entry, usable, now),
        ) {
            (Purpose::Write, _) | (_, Step::Load) => {
                (rules::claim(entry, cell, terms.claim(now), now), Step::Load)
            }
            (_, step) => (Change::Keep, step),
        };
        let (step, known) = terms.change(self.known.clone(), Durability::Normal, rule).await?;
        (self.known, self.open) = (known, matches!(step, Step::Load));
        if self.open {
            let renewal = tokio::spawn(terms.clone().renew(asked));
            self.renewal = Some(AbortOnDropHandle::new(renewal));
        }
        Ok(step)
    }

    /// Stores `row` and gives it back, if the claim still stands. If not, a writer deletes the
    /// entry, since it cannot know whose change the database took last.
    pub(super) async fn fill(mut self, row: Row, policy: &Policy) -> Result<Option<Cached>> {
        self.renewal = None;
        let terms = &self.terms;
        let now = terms.place.store.now();
        let cached = policy.stamp(row, now, rand::random());
        let deadline = policy.deadline(&cached, now, rand::random());
        let rule = |entry: Entry, _: Option<&Cell>, now| match (
            rules::fill(&entry, terms.token, &cached, deadline, now),
            terms.purpose,
        ) {
            (Some(change), _) => (change, true),
            (None, Purpose::Load) => (Change::Keep, false),
            (None, Purpose::Write) => (Change::Delete, false),
        };
        // A failover must not bring back the row that a writer replaced. A writer holds a claim
        // only if Redis had memory for it a moment ago.
        let durability = match terms.purpose {
            Purpose::Load => Durability::Normal,
            Purpose::Write => Durability::Critical,
        };
        let (stored, _) = terms.change(self.known.clone(), durability, rule).await?;
        self.open = false;
        Ok(stored.then_some(cached))
    }

    /// Gives up a loader's claim, and gives the old row if it may still be served. An invalidation
    /// would have revoked the claim.
    pub(super) async fn release(mut self, usable: &Usable) -> Option<Row> {
        self.renewal = None;
        let held = self.terms.release(self.known.clone()).await;
        self.open = false;
        rules::stale_row(held?, usable, self.terms.place.store.now())
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        // A claim that cannot be released runs out.
        if self.open
            && self.terms.purpose == Purpose::Load
            && let Ok(runtime) = Handle::try_current()
        {
            let (terms, known) = (self.terms.clone(), self.known.clone());
            runtime.spawn(async move { terms.release(known).await });
        }
    }
}

impl Terms {
    fn claim(&self, now: Timestamp) -> Claim {
        Claim { purpose: self.purpose, token: self.token, until: now + self.length }
    }

    async fn change<T>(
        &self,
        known: Snapshot,
        durability: Durability,
        rule: impl Fn(Entry, Option<&Cell>, Timestamp) -> (Change, T),
    ) -> Result<(T, Snapshot)> {
        let rule =
            |cell: Option<&Cell>, now| Entry::decode(cell).map(|entry| rule(entry, cell, now));
        let Place { store, key, .. } = &self.place;
        store.modify_from(key, &known, durability, store.deadline(), rule).await
    }

    /// Gives the entry if it still had the claim.
    async fn release(&self, known: Snapshot) -> Option<Entry> {
        let rule = |entry: Entry, cell: Option<&Cell>, now| {
            let held = rules::is_held(&entry, self.token).then(|| entry.clone());
            (rules::release(entry, cell, self.token, now), held)
        };
        self.change(known, Durability::Normal, rule).await.ok()?.0
    }

    /// Runs in a task of its own, so that it goes on while a loader blocks its thread.
    async fn renew(self, asked: Instant) {
        let rule = |entry: Entry, cell: Option<&Cell>, now| match rules::is_held(&entry, self.token)
        {
            true => (rules::claim(entry, cell, self.claim(now), now), Renewal::Held),
            false => (Change::Keep, Renewal::Lost),
        };
        let renew =
            || async { Ok(self.change(Snapshot::default(), Durability::Normal, rule).await?.0) };
        renew_until_lost(self.length, asked, renew).await;
    }
}
