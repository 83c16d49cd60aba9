//! Reading and changing a user's index.

use parking_lot::Mutex;
use tokio::time::Instant;

use super::{Entries, format, recheck::RecheckList};
use crate::{
    Error, Key, Result, Store,
    clock::Timestamp,
    key::Prefix,
    session::{id::Digest, record::LONGEST_CHECK_INTERVAL, repository::Tables},
    store::{Cell, Change, Durability, Snapshot},
};

const LARGE_BYTES: usize = 4096;

pub(crate) struct UserIndex {
    store: Store,
    prefix: Prefix,
    pub(crate) recheck: RecheckList,
    /// The last large index that was read or written. A write that starts from an older state of it would
    /// only fetch it again, in a conflict.
    latest: Mutex<Option<(Key, Snapshot)>>,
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
        Self {
            store: store.clone(),
            prefix: tables.prefix(store, "user"),
            recheck,
            latest: Mutex::default(),
        }
    }

    pub(crate) async fn read(&self, user: &str, deadline: Instant) -> Result<LoadedIndex> {
        // A user id may be an address, which does not belong in a key.
        let key = Digest::of(user.as_bytes()).key(&self.prefix);
        let snapshot = self.store.read(&key, deadline).await?;
        let entries = decode(snapshot.cell.as_ref(), self.store.now())?.unwrap_or_default();
        let index = LoadedIndex { key, snapshot, entries };
        self.note_latest(&index);
        Ok(index)
    }

    fn note_latest(&self, LoadedIndex { key, snapshot, .. }: &LoadedIndex) {
        let mut latest = self.latest.lock();
        match &snapshot.cell {
            Some(cell) if cell.payload.len() >= LARGE_BYTES => {
                *latest = Some((key.clone(), snapshot.clone()))
            }
            _ => drop(latest.take_if(|(other, _)| other == key)),
        }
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
                    let payload = format::encode(&entries, cell.map_or(&[], |cell| &cell.payload));
                    Change::Put(Cell { payload: payload.into(), deadline, touched })
                }
                None if cell.is_some() => Change::Delete,
                None => Change::Keep,
            };
            Ok::<_, Error>((change, (output, entries)))
        };
        if let Some((_, latest)) = self.latest.lock().as_ref().filter(|(key, _)| *key == index.key)
        {
            index.snapshot = latest.clone();
        }
        let edit = self.store.modify_from(&index.key, &index.snapshot, durability, deadline, rule);
        let ((output, entries), snapshot) = Box::pin(edit).await?;
        (index.snapshot, index.entries) = (snapshot, entries);
        self.note_latest(index);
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
    let entries = format::decode(&cell.payload, now)?;
    if entries.is_none() {
        tracing::error!("a user's index is corrupt and counts as absent");
    }
    Ok(entries)
}
