//! The exact time that a fence starts from. [`Store::now`] is an estimate, in milliseconds.

use tokio::time::Instant;

use crate::{
    Error, Key, Result, Store,
    store::{Command, Reply},
};

/// Microseconds since the Unix epoch on the master of `key`, at some moment during the call.
pub(super) async fn micros(store: &Store, key: &Key, deadline: Instant) -> Result<u64> {
    if !store.has_redis() {
        return Ok(store.now().as_millis() * 1000);
    }
    let reply = store.command(key, Command::new("TIME"), deadline).await;
    // `TIME` changes nothing, so no failure of it is an unconfirmed write.
    let reply = reply.map_err(|error| {
        Error::unavailable("Redis did not answer TIME, which a lock needs").caused_by(error)
    })?;
    parse(&reply).ok_or_else(|| Error::unavailable("Redis answered TIME with something else"))
}

fn parse(reply: &Reply) -> Option<u64> {
    let [seconds, micros] = reply.items() else { return None };
    seconds.number()?.checked_mul(1_000_000)?.checked_add(micros.number()?)
}
