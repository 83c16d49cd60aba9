//! The operations on a shared filter.
//!
//! A filter has up to two *generations* of bits: the live one, which answers, and the next one,
//! which a rebuild is filling. An added item goes into both.

use bytes::Bytes;

use super::{Fingerprint, Shape, memory::Filters, scripts};
use crate::{Key, Result, Store, clock::Timestamp};

/// One atomic step. Each is safe to send again.
pub(crate) enum Request<'a> {
    /// Asks only for what every [`Answer`] holds.
    Status,
    /// Gives the live generation if it has the item.
    Check(Fingerprint),
    Add(&'a [Fingerprint]),
    /// Gives the next generation, which is made anew unless there is one of this shape. `deadline`
    /// applies if there is no live generation.
    Begin {
        shape: Shape,
        deadline: Timestamp,
    },
    /// Turns on bits in a generation, and gives it if it still exists.
    Upload {
        generation: Generation,
        offset: usize,
        bits: Bytes,
    },
    /// Makes `generation` the live one until `deadline`, if it is still the next.
    Finish {
        generation: Generation,
        deadline: Timestamp,
    },
    /// Gives bits of the live generation.
    Download {
        offset: usize,
        length: usize,
    },
    Discard,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Generation {
    /// A generation that was begun later has a higher one.
    pub(crate) id: u64,
    pub(crate) shape: Shape,
}

/// The filter's state after a [`Request`].
#[derive(Default)]
pub(crate) struct Answer {
    /// Names the server's history. Where the server tells, it changes whenever writes may have
    /// been lost.
    pub(crate) history: Bytes,
    /// `None` unless a rebuild has finished within this history.
    pub(crate) live: Option<Generation>,
    pub(crate) deadline: Timestamp,
    /// The generation and the bits that the request gives, if any.
    pub(crate) generation: Option<Generation>,
    pub(crate) bits: Bytes,
}

impl Answer {
    /// When the filter turns cold, which may be long ago.
    pub(crate) fn warm_until(&self) -> Timestamp {
        self.live.map(|_| self.deadline).unwrap_or_default()
    }

    /// Whether `history` is the server's own replication id, and not what stands in for one.
    pub(crate) fn has_replication_id(&self) -> bool {
        self.history.first().is_some_and(u8::is_ascii_hexdigit)
    }
}

impl Request<'_> {
    /// Runs on the filter at `key`, in one round trip.
    pub(crate) async fn run(self, store: &Store, key: &Key) -> Result<Answer> {
        if let Some(filters) = store.in_memory::<Filters>() {
            return Ok(filters.run(key, self, store.now()));
        }
        let command = scripts::command(key, self, store.now());
        scripts::answer(&store.command(key, command, store.deadline()).await?)
    }
}
