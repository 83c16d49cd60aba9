//! What a [`Store`](super::Store) stands on: Redis, memory, or a test's wrapper around either.

use bytes::Bytes;
use futures_util::future::BoxFuture;
use tokio::time::Instant;

use super::{cell::Write, memory::Memory, redis::Redis};
use crate::{Key, Result, clock::Timestamp};

/// Every operation is answered by its `deadline`, and a write that arrives after it is not applied.
pub(crate) trait Backend: Send + Sync + 'static {
    /// The time on the back end's clock. It costs no round trip.
    fn now(&self) -> Timestamp;

    /// Gives the key's value, which is empty if there is none.
    fn read<'a>(&'a self, key: &'a Key, deadline: Instant) -> BoxFuture<'a, Result<Bytes>>;

    /// Applies a conditional write, or gives the key's value if it is not the expected one.
    fn write(&self, write: Write, deadline: Instant) -> BoxFuture<'_, Result<Option<Bytes>>>;

    /// For the features that need more than cells.
    fn native(&self) -> Native<'_>;
}

pub(crate) enum Native<'a> {
    Memory(&'a Memory),
    Redis(&'a Redis),
}
