//! The tier in this process's memory.

use std::{
    hash::BuildHasher,
    sync::atomic::{AtomicU64, Ordering::SeqCst},
    time::Duration,
};

use bytes::Bytes;
use foldhash::fast::RandomState;
use tokio::time::Instant;

use super::row::Row;

const STRIPES: usize = 4096;
/// Roughly what an entry costs beside its key and row.
const OVERHEAD: usize = 256;

pub(super) struct Local {
    rows: moka::sync::Cache<String, Held>,
    /// Counts this instance's changes to the keys of each stripe. A row from before the last one
    /// is void, even if its read was still on the way then.
    changes: Box<[AtomicU64]>,
    hasher: RandomState,
    max_staleness: Duration,
}

#[derive(Clone)]
struct Held {
    row: Row,
    changes: u64,
    until: Instant,
}

/// Taken before the store is asked, so that a slow reply adds nothing to the staleness.
#[derive(Clone, Copy)]
pub(super) struct Ticket {
    changes: u64,
    taken: Instant,
}

impl Local {
    pub(super) fn new(max_staleness: Duration, max_bytes: u64) -> Self {
        let weigh = |id: &String, held: &Held| {
            (OVERHEAD + id.len() + held.row.value.len()).try_into().unwrap_or(u32::MAX)
        };
        let rows = moka::sync::Cache::builder().max_capacity(max_bytes).weigher(weigh);
        Self {
            rows: rows.time_to_live(max_staleness).build(),
            changes: (0..STRIPES).map(|_| AtomicU64::new(0)).collect(),
            hasher: RandomState::default(),
            max_staleness,
        }
    }

    fn changes(&self, id: &str) -> &AtomicU64 {
        &self.changes[self.hasher.hash_one(id) as usize % STRIPES]
    }

    pub(super) fn get(&self, id: &str) -> Option<Row> {
        let held = self.rows.get(id)?;
        (Instant::now() < held.until && held.changes == self.changes(id).load(SeqCst))
            .then_some(held.row)
    }

    pub(super) fn ticket(&self, id: &str) -> Ticket {
        Ticket { changes: self.changes(id).load(SeqCst), taken: Instant::now() }
    }

    pub(super) fn put(&self, id: &str, ticket: Ticket, row: &Row, fresh_for: Duration) {
        let until = ticket.taken + self.max_staleness.min(fresh_for);
        // A slice would keep the connection's whole read buffer alive.
        let row = Row { value: Bytes::copy_from_slice(&row.value), ..*row };
        self.rows.insert(id.to_owned(), Held { row, changes: ticket.changes, until });
    }

    pub(super) fn forget(&self, id: &str) {
        self.changes(id).fetch_add(1, SeqCst);
    }

    pub(super) fn forget_all(&self) {
        for changes in &self.changes {
            changes.fetch_add(1, SeqCst);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[tokio::test(start_paused = true)]
    async fn a_reply_that_was_overtaken_or_is_too_late_is_not_served() {
        let local = Local::new(SECOND * 100, 1 << 20);
        let served = |ticket| {
            local.put("id", ticket, &Row::default(), SECOND * 1000);
            local.get("id").is_some()
        };
        let overtaken = local.ticket("id");
        local.forget("id");
        assert!(!served(overtaken));

        let slow = local.ticket("id");
        assert!(served(slow));
        tokio::time::advance(SECOND * 100).await;
        assert!(!served(slow));
    }
}
