//! One owner's dealings with the store, for one lock.

use std::time::Duration;

use super::record::{Owner, Record};
use crate::{
    Key, Result, Store,
    clock::Timestamp,
    store::{Cell, Change, Durability},
};

/// A failover must not undo what a holder was told, and a full Redis must not keep a lock held.
const DURABILITY: Durability = Durability::Critical;

pub(super) struct Claim {
    store: Store,
    key: Key,
    owner: Owner,
    pub(super) lease: Duration,
}

impl Claim {
    pub(super) fn new(store: Store, key: Key, lease: Duration) -> Self {
        Self { store, key, owner: rand::random(), lease }
    }

    /// Gives the fence, unless someone else holds the lock.
    pub(super) async fn acquire(&self) -> Result<Option<u64>> {
        let Self { store, key, owner, lease } = self;
        let deadline = store.deadline();
        let (known, micros) =
            tokio::try_join!(store.read(key, deadline), super::micros::micros(store, key))?;
        let rule = |last, now| Record::acquire(last, *owner, micros, now, *lease);
        if rule(Record::decode(known.cell.as_ref())?, store.now()).is_none() {
            return Ok(None);
        }
        let (record, _) =
            store.modify_from(key, &known, DURABILITY, deadline, on_cell(rule)).await?;
        Ok(record.map(|record| record.fence))
    }

    /// Tells whether the lock was still this owner's.
    pub(super) async fn renew(&self) -> Result<bool> {
        self.change(|last, now| last?.renew(self.owner, now, self.lease)).await
    }

    /// Tells whether the lock was still this owner's.
    pub(super) async fn release(&self) -> Result<bool> {
        self.change(|last, _| last?.release(self.owner)).await
    }

    async fn change(
        &self,
        rule: impl Fn(Option<Record>, Timestamp) -> Option<Record>,
    ) -> Result<bool> {
        Ok(self
            .store
            .modify(&self.key, DURABILITY, self.store.deadline(), on_cell(rule))
            .await?
            .is_some())
    }
}

/// Makes a rule for cells of one for records, which gives the record to store, if any.
fn on_cell(
    rule: impl Fn(Option<Record>, Timestamp) -> Option<Record>,
) -> impl Fn(Option<&Cell>, Timestamp) -> Result<(Change, Option<Record>)> {
    move |cell, now| {
        let next = rule(Record::decode(cell)?, now);
        Ok((next.map_or(Change::Keep, |next| Change::Put(next.encode(now))), next))
    }
}
