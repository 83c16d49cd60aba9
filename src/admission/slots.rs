//! Counting the requests in flight.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

#[derive(Debug)]
pub(super) struct Slots {
    pub(super) busy_at: usize,
    pub(super) max_in_flight: usize,
    pub(super) in_flight: Arc<AtomicUsize>,
}

/// One request's place. Dropping it frees the place, so a cancellation or a panic does too.
pub(super) struct Slot(Arc<AtomicUsize>);

impl Slots {
    pub(super) fn in_flight(&self) -> usize {
        self.in_flight.load(Relaxed)
    }

    /// `is_known` is asked only when the answer matters.
    pub(super) fn take(&self, is_known: impl FnOnce() -> bool) -> Option<Slot> {
        self.take_below(self.busy_at)
            .or_else(|| is_known().then(|| self.take_below(self.max_in_flight))?)
    }

    fn take_below(&self, limit: usize) -> Option<Slot> {
        // Adding first and undoing it would let refused newcomers crowd out known visitors.
        let add = |count| (count < limit).then(|| count + 1);
        self.in_flight.fetch_update(Relaxed, Relaxed, add).ok()?;
        Some(Slot(self.in_flight.clone()))
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}
