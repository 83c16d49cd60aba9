//! Taking tokens, on either back end.

use super::{Bucket, Quota};
use crate::{
    Error, Key, Result, Store,
    codec::wire::Reader,
    store::{Cell, Change, Command, Durability, Reply, Script},
};

static TAKE: Script = Script::new(include_str!("take.lua"));

/// Takes `cost` tokens from the bucket at `key` if it has them, in one atomic step.
///
/// Gives the debt that it found, from which [`Quota::charge`] tells whether they were taken.
pub(crate) async fn take(store: &Store, key: &Key, quota: Quota, cost: u32) -> Result<f64> {
    if !store.has_redis() {
        return take_from_cell(store, key, quota, cost).await;
    }
    let command = Command::script(&TAKE, [key])
        .number(quota.period_ms)
        .number(quota.tokens.into())
        .arg(quota.ceiling(cost).to_string())
        .arg(quota.price(cost).to_string());
    let reply = store.command(key, command, store.deadline()).await?;
    let version = reply.items().first().and_then(Reply::number);
    match version.and_then(|version| u8::try_from(version).ok()) {
        Some(0) => tracing::error!("a stored token bucket is corrupt and counts as full"),
        Some(newer @ 2..) => return Err(Error::newer_format("a token bucket", newer)),
        _ => {}
    }
    let debt = reply.items().get(1).and_then(|debt| debt.text()?.parse().ok());
    debt.ok_or_else(|| Error::unavailable("Redis sent a token bucket of an unexpected shape"))
}

/// These cells never leave the process, so their payload has no version.
async fn take_from_cell(store: &Store, key: &Key, quota: Quota, cost: u32) -> Result<f64> {
    let decode = |cell: &Cell| {
        let mut reader = Reader(&cell.payload);
        let [debt, parts] = [reader.array()?, reader.array()?].map(f64::from_be_bytes);
        Some(Bucket { debt: debt * (quota.price(1) / parts), at: cell.touched })
    };
    store
        .modify(key, Durability::Normal, store.deadline(), |cell, now| {
            let mut bucket = cell.and_then(decode).unwrap_or_default();
            let found = bucket.take(quota, cost, now);
            if bucket.debt == found {
                return Ok((Change::Keep, found));
            }
            let payload = [bucket.debt, quota.price(1)].map(f64::to_be_bytes).concat().into();
            let deadline = now + quota.wait_for(quota.tokens, bucket.debt);
            Ok((Change::Put(Cell { payload, deadline, touched: now }), found))
        })
        .await
}
