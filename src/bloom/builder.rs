//! Settings of a [`BloomFilter`].

use std::time::Duration;

use super::{BloomFilter, replica::Replica};
use crate::{Result, Store, bloom::shared::Shape, settings};

/// Configures a [`BloomFilter`]. Start with [`BloomFilter::builder`].
///
/// The settings take effect when this instance rebuilds the filter. Until then it uses the stored
/// filter as it is, so instances may differ during a deploy.
#[derive(Clone, Debug)]
#[must_use]
pub struct BloomFilterBuilder {
    store: Store,
    table: String,
    capacity: u64,
    error_rate: f64,
    max_age: Duration,
}

impl BloomFilterBuilder {
    pub(super) fn new(store: Store, table: String) -> Self {
        Self {
            store,
            table,
            capacity: 1_000_000,
            error_rate: 0.01,
            max_age: Duration::from_secs(24 * 3600),
        }
    }

    /// How many items the filter is sized for. More only raise the error rate. Default: a million.
    pub fn capacity(mut self, items: u64) -> Self {
        self.capacity = items;
        self
    }

    /// The share of unknown items that pass a full filter, from 1e-9 to 0.5. Default: 0.01.
    pub fn error_rate(mut self, rate: f64) -> Self {
        self.error_rate = rate;
        self
    }

    /// How long after a rebuild the filter turns cold and passes everything. Default: 24 hours.
    ///
    /// This bounds the harm of a row that was stored but never added.
    pub fn max_age(mut self, age: Duration) -> Self {
        self.max_age = age;
        self
    }

    /// Checks the settings. It costs no round trip.
    pub fn build(self) -> Result<BloomFilter> {
        let shape = Shape::sized(self.capacity, self.error_rate)?;
        settings::name("the filter's table", &self.table)?;
        settings::within("max_age", self.max_age, Duration::from_secs(1)..)?;
        let table = self.store.prefix("bloom", &self.table);
        Ok(BloomFilter {
            replica: Replica::new(self.store, table.key("bits")),
            turn: table.key("rebuilding"),
            capacity: self.capacity,
            shape,
            max_age: self.max_age,
        })
    }
}
