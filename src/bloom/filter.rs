//! The filter's handle: adding and asking.

use std::{fmt, sync::Arc, time::Duration};

use super::{BloomFilterBuilder, replica::Replica};
use crate::{
    Key, Result, Store,
    bloom::shared::{Fingerprint, Request, Shape},
};

/// A set that all instances share, which may err towards "present" but not towards "absent".
///
/// Items are told apart by their `Display` form, so `42` and `"42"` are one item. Clones are cheap
/// and share the local copy. The first use starts a task, which ends with the last clone.
///
/// ```
/// use cloakroom::{Store, bloom::BloomFilter};
///
/// # #[tokio::main] async fn main() -> cloakroom::Result<()> {
/// let orders = BloomFilter::builder(Store::memory(), "orders").capacity(1000).build()?;
/// orders.rebuild(|| async { std::io::Result::Ok([1, 2, 3]) }).await?;
/// assert!(orders.may_contain(2).await && !orders.may_contain(4).await);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct BloomFilter {
    pub(super) replica: Arc<Replica>,
    /// Held by the instance whose `keep_warm` is rebuilding.
    pub(super) turn: Key,
    pub(super) capacity: u64,
    pub(super) shape: Shape,
    pub(super) max_age: Duration,
}

pub(super) fn fingerprint(item: impl fmt::Display) -> Fingerprint {
    Fingerprint::of(item.to_string())
}

impl BloomFilter {
    /// Starts the filter of `table`. It passes everything until it is [rebuilt](Self::rebuild).
    pub fn builder(store: Store, table: impl Into<String>) -> BloomFilterBuilder {
        BloomFilterBuilder::new(store, table.into())
    }

    /// Adds `item`, in one round trip. Call it **after** the row is committed, so that a rebuild
    /// either finds the row or sees this call.
    ///
    /// After `Ok`, no instance calls the item absent. After an error or a cancellation, this
    /// instance passes everything until it has sent the item again, in the background.
    pub fn add(&self, item: impl fmt::Display) -> impl Future<Output = Result<()>> + Send {
        let item = fingerprint(item);
        async move { self.replica.add(&[item]).await }
    }

    /// Like [`add`](Self::add), with a round trip for every 500 items.
    ///
    /// An error stops the sending, and the remaining items go in the background too.
    pub fn add_all(
        &self,
        items: impl IntoIterator<Item: fmt::Display>,
    ) -> impl Future<Output = Result<()>> + Send {
        let items: Vec<_> = items.into_iter().map(fingerprint).collect();
        async move { self.replica.add(&items).await }
    }

    /// `false` if `item` is certainly absent. Any doubt, an outage included, gives `true`.
    ///
    /// An item in the local copy costs no round trip. Any other costs one, because another
    /// instance may have added it just now.
    pub fn may_contain(&self, item: impl fmt::Display) -> impl Future<Output = bool> + Send {
        self.replica.may_contain(fingerprint(item))
    }

    /// Whether the store holds a complete filter, so that "absent" can be said. One round trip.
    pub async fn is_warm(&self) -> Result<bool> {
        Ok(self.replica.ask(Request::Status).await?.live.is_some())
    }
}

impl fmt::Debug for BloomFilter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BloomFilter")
            .field("key", &self.replica.key)
            .field("shape", &self.shape)
            .finish_non_exhaustive()
    }
}
