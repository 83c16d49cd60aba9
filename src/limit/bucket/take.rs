//! Taking tokens, on either back end.
//!
//! A key holds a bucket for each quota that it has been checked against, so that one limiter never
//! refills another's.

use tokio::time::Instant;

use super::{Bucket, Quota};
use crate::{
    Error, Key, Result, Store,
    clock::Timestamp,
    codec::wire::{Reader, Writer},
    store::{Cell, Change, Command, Durability, Reply, Script},
};

static TAKE: Script = Script::mergeable(include_str!("take.lua"));

#[derive(Clone, Copy)]
pub(crate) struct Take {
    pub(crate) quota: Quota,
    pub(crate) cost: u32,
    /// The least debt that the bucket has, by what the caller knows and the store may not.
    pub(crate) floor: f64,
    pub(crate) others: OtherQuotas,
}

/// What to make of the buckets that a key holds for other quotas.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum OtherQuotas {
    /// They are this limit's earlier settings, so a new bucket starts with what they have spent.
    Predecessors,
    /// They are other limits on the same table.
    Siblings,
}

impl Take {
    /// Takes the tokens from the bucket at `key` if it has them, in one atomic step.
    ///
    /// Gives the debt that it found, from which [`Quota::charge`] tells whether they were taken.
    pub(crate) async fn run(self, store: &Store, key: &Key, deadline: Instant) -> Result<f64> {
        if !store.has_redis() {
            let rule = |cell: Option<&Cell>, now| Ok(self.on_cell(cell, now));
            return store.modify(key, Durability::Normal, deadline, rule).await;
        }
        let Self { quota, cost, floor, others } = self;
        let command = Command::script(&TAKE, [key])
            .number(quota.tokens.into())
            .number(quota.period_ms)
            .arg(quota.ceiling(cost).to_string())
            .arg(quota.price(cost).to_string())
            .arg(floor.to_string())
            .arg(match others {
                OtherQuotas::Predecessors => "predecessors",
                OtherQuotas::Siblings => "siblings",
            })
            .timed();
        let reply = store.command(key, command, deadline).await?;
        let version = reply.items().first().and_then(Reply::number);
        match version.and_then(|version| u8::try_from(version).ok()) {
            Some(0) => tracing::error!("a stored token bucket is corrupt and counts as full"),
            Some(newer @ 3..) => return Err(Error::newer_format("a token bucket", newer)),
            _ => {}
        }
        let debt = reply.items().get(1).and_then(|debt| debt.text()?.parse().ok());
        debt.ok_or_else(|| Error::unavailable("Redis sent a token bucket of an unexpected shape"))
    }

    /// What `take.lua` does, for the memory store.
    fn on_cell(self, cell: Option<&Cell>, now: Timestamp) -> (Change, f64) {
        let Self { quota, cost, floor, others } = self;
        let mut debts = cell.map(|cell| decode(cell, now)).unwrap_or_default();
        let own = debts.iter().position(|(other, _)| *other == quota).map(|at| debts.remove(at).1);
        let inherited = debts
            .iter()
            .filter(|_| others == OtherQuotas::Predecessors)
            .map(|(other, debt)| quota.convert(*debt, other.price(1)))
            .fold(0.0, f64::max);
        let mut bucket = Bucket { debt: own.unwrap_or(inherited).max(floor), at: now };
        let found = bucket.take(quota, cost, now);
        if bucket.debt == own.unwrap_or_default() {
            return (Change::Keep, found);
        }
        debts.push((quota, bucket.debt));
        (Change::Put(encode(&debts, now)), found)
    }
}

/// These cells never leave the process, so their payload has no version.
fn encode(debts: &[(Quota, f64)], now: Timestamp) -> Cell {
    let (mut payload, mut deadline) = (Vec::new(), now);
    for (quota, debt) in debts {
        payload.number(quota.tokens.into());
        payload.number(quota.period_ms);
        payload.extend(debt.to_be_bytes());
        deadline = deadline.max(now + quota.wait_for(quota.tokens, *debt));
    }
    Cell { payload: payload.into(), deadline, touched: now }
}

fn decode(cell: &Cell, now: Timestamp) -> Vec<(Quota, f64)> {
    let mut reader = Reader(&cell.payload);
    let next = || {
        let quota =
            Quota { tokens: reader.number()?.try_into().ok()?, period_ms: reader.number()? };
        let bucket = Bucket { debt: f64::from_be_bytes(reader.array()?), at: cell.touched };
        Some((quota, bucket.debt_at(now, quota)))
    };
    std::iter::from_fn(next).collect()
}
