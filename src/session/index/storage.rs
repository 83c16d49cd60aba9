//! Reading and changing a user's index.

use tokio::time::Instant;

use super::{Entries, recheck::RecheckList};
use crate::{
    Error, Key, Result, Store,
    clock::Timestamp,
    key::Prefix,
    session::{id::Digest, record::LONGEST_CHECK_INTERVAL, repository::Tables},
    store::{Cell, Change, Durability, Snapshot},
};

pub(crate) struct UserIndex {
    store: Store,
    prefix: Prefix,
    pub(crate) recheck: RecheckList,
}

/// One user's index as it was last read or written.
#[derive(Clone)]
pub(crate) struct LoadedIndex {
    key: Key,
    snapshot: Snapshot,
    pub(crate) entries: Entries,
}

impl UserIndex {
    pub(crate) fn new(store: &Store, tables: &Tables) -> Self {
        let recheck = RecheckList::new(store.clone(), tables.prefix(store, "recheck").key("users"));
        Self { store: store.clone(), prefix: tables.prefix(store, "user"), recheck }
    }

    pub(crate) async fn read(&self, user: &str, deadline: Instant) -> Result<LoadedIndex> {
        // A user id may be an address, which does not belong in a key.
        let key = Digest::of(user.as_bytes()).key(&self.prefix);
        let snapshot = self.store.read(&key, deadline).await?;
        let entries = decode(snapshot.cell.as_ref(), self.store.now())?.unwrap_or_default();
        Ok(LoadedIndex { key, snapshot, entries })
    }

    /// Applies `change` atomically, and leaves the result in `index`. If `change` fails, nothing
    /// is written.
    pub(crate) async fn edit<T>(
        &self,
        index: &mut LoadedIndex,
        durability: Durability,
        deadline: Instant,
        mut change: impl FnMut(&mut Entries) -> Result<T>,
    ) -> Result<T> {
        let rule = |cell: Option<&Cell>, now| {
            let stored = decode(cell, now)?;
            // The cell's second time says since when the index has been kept without a break.
            let touched = cell.filter(|_| stored.is_some()).map_or(now, |cell| cell.touched);
            let mut entries = stored.unwrap_or_default();
            let output = change(&mut entries)?;
            let change = match entries.0.iter().map(|entry| entry.expires).max() {
                Some(deadline) => {
                    Change::Put(Cell { payload: entries.encode().into(), deadline, touched })
                }
                None if cell.is_some() => Change::Delete,
                None => Change::Keep,
            };
            Ok::<_, Error>((change, (output, entries)))
        };
        let edit = self.store.modify_from(&index.key, &index.snapshot, durability, deadline, rule);
        let ((output, entries), snapshot) = Box::pin(edit).await?;
        (index.snapshot, index.entries) = (snapshot, entries);
        Ok(output)
    }
}

impl LoadedIndex {
    /// Whether it surely holds every session of its user that still works.
    ///
    /// Redis may have evicted an earlier index. The sessions in that one work until their next check.
    pub(crate) fn is_complete(&self, now: Timestamp) -> bool {
        let is_old = |cell: &Cell| now.since(cell.touched) > LONGEST_CHECK_INTERVAL;
        !self.entries.0.is_empty() && self.snapshot.cell.as_ref().is_some_and(is_old)
    }
}

/// A corrupt index counts as lost, which signs its user out.
fn decode(cell: Option<&Cell>, now: Timestamp) -> Result<Option<Entries>> {
    let Some(cell) = cell else { return Ok(None) };
    let entries = Entries::decode(&cell.payload, now)?;
    if entries.is_none() {
        tracing::error!("a user's index is corrupt and counts as absent");
    }
    Ok(entries)
}
