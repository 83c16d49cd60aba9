//! Clearing a table without a scan.
//!
//! A clear raises the table's generation, which voids each row that was loaded under a lower one.
//! Reading it with each row would make it the hottest key in Redis. So an instance trusts what it
//! has read for a moment, and a clear waits that moment out before it returns.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{
    Key, Result, Store,
    clock::Timestamp,
    codec::{version, wire::Writer},
    store::{Cell, Change, Durability},
};

/// Part of the stored format: an instance that trusted for longer would miss others' clears.
pub(super) const TRUSTED_FOR: Duration = Duration::from_millis(50);
/// The cell must outlast the rows that it voids, and no row lives longer.
const LIFE: Duration = Duration::from_secs(2 * 3650 * 24 * 3600);
const VERSION: u8 = 1;

/// About the time of the last clear, so that it still rises after Redis has lost the cell.
pub(super) type Generation = Timestamp;

/// The generation of one table in one store.
pub(super) struct Generations {
    pub(super) store: Store,
    pub(super) key: Key,
    /// The highest one seen, and until when it is trusted.
    known: Mutex<(Generation, Option<Instant>)>,
}

impl Generations {
    pub(super) fn new(store: Store, key: Key) -> Arc<Self> {
        Arc::new(Self { store, key, known: Mutex::default() })
    }

    pub(super) fn trusted(&self) -> Option<Generation> {
        let (generation, until) = *self.known.lock();
        (Some(Instant::now()) < until).then_some(generation)
    }

    /// A generation at least as high as that of every clear that has returned.
    pub(super) async fn current(self: &Arc<Self>) -> Result<Generation> {
        if let Some(generation) = self.trusted() {
            return Ok(generation);
        }
        let until = Instant::now() + TRUSTED_FOR;
        let stored = decode(self.store.read(&self.key, self.store.deadline()).await?.cell())?;
        let generation = self.learn(stored, Some(until));
        if stored < generation {
            // The cell was evicted or lost, and an instance that starts now would not know.
            let this = self.clone();
            tokio::spawn(async move { this.raise(|_, _| generation).await });
        }
        Ok(generation)
    }

    /// Starts a new generation. Other instances know of it [`TRUSTED_FOR`] later.
    pub(super) async fn advance(&self) -> Result<Generation> {
        let known = self.known.lock().0;
        self.raise(|stored, now| now.max(stored.max(known) + Duration::from_millis(1))).await
    }

    async fn raise(&self, to: impl Fn(Generation, Timestamp) -> Generation) -> Result<Generation> {
        let Self { store, key, .. } = self;
        let rule = |cell: Option<&Cell>, now| -> Result<_> {
            let generation = to(decode(cell)?, now);
            Ok((raise(cell, generation, now)?, generation))
        };
        let generation = store.modify(key, Durability::Critical, store.deadline(), rule).await?;
        Ok(self.learn(generation, None))
    }

    fn learn(&self, generation: Generation, until: Option<Instant>) -> Generation {
        let mut known = self.known.lock();
        *known = (known.0.max(generation), known.1.max(until));
        known.0
    }
}

/// Stores `generation`, unless the cell has reached it.
pub(super) fn raise(cell: Option<&Cell>, generation: Generation, now: Timestamp) -> Result<Change> {
    if decode(cell)? >= generation {
        return Ok(Change::Keep);
    }
    let mut payload = vec![VERSION];
    payload.time(generation);
    Ok(Change::Put(Cell { payload: payload.into(), deadline: now + LIFE, touched: now }))
}

fn decode(cell: Option<&Cell>) -> Result<Generation> {
    let Some(cell) = cell else { return Ok(Generation::default()) };
    let fields = version::fields("a cache's generation", VERSION, &cell.payload)?;
    Ok(fields.and_then(|mut reader| reader.time()).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_is_pinned() {
        let generation = Generation::from_millis(258);
        let Ok(Change::Put(cell)) = raise(None, generation, generation) else { unreachable!() };
        assert_eq!(cell.payload, b"\x01\0\0\0\0\x01\x02"[..]);
        assert_eq!(decode(Some(&cell)).unwrap(), generation);
    }
}
