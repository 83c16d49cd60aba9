//! Reading and changing a user's index.

use parking_lot::Mutex;
use tokio::time::Instant;

use super::{Entries, format, recheck::RecheckList, sweeps::Sweeps};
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
    pub(crate) sweeps: Sweeps,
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
    /// Whether it was not read for this call, and may be of any age.
    pub(crate) is_remembered: bool,
}

impl UserIndex {
    pub(crate) fn new(store: &Store, tables: &Tables) -> Self {
        let recheck = RecheckList::new(store.clone(), tables.prefix(store, "recheck").key("users"));
        Self {
            store: store.clone(),
            prefix: tables.prefix(store, "user"),
            recheck,
            sweeps: Sweeps::default(),
            latest: Mutex::default(),
        }
    }

    pub(crate) async fn read(&self, user: &str, deadline: Instant) -> Result<LoadedIndex> {
        let key = self.key(user);
        let snapshot = self.store.read(&key, deadline).await?;
        let index = self.open(key, snapshot)?;
        self.note_latest(&index);
        Ok(index)
    }

    /// For a caller that only goes on to [`edit`](Self::edit): it may give an earlier state.
    pub(crate) async fn read_to_edit(&self, user: &str, deadline: Instant) -> Result<LoadedIndex> {
        let key = self.key(user);
        match self.latest_of(&key) {
            Some(snapshot) => Ok(LoadedIndex { is_remembered: true, ..self.open(key, snapshot)? }),
            None => self.read(user, deadline).await,
        }
    }

    /// A user id may be an address, which does not belong in a key.
    fn key(&self, user: &str) -> Key {
        Digest::of(user.as_bytes()).key(&self.prefix)
    }

    fn open(&self, key: Key, snapshot: Snapshot) -> Result<LoadedIndex> {
        let entries = decode(snapshot.cell(), self.store.now())?.unwrap_or_default();
        Ok(LoadedIndex { key, snapshot, entries, is_remembered: false })
    }

    fn latest_of(&self, key: &Key) -> Option<Snapshot> {
        let latest = self.latest.lock();
        latest.as_ref().filter(|(other, _)| other == key).map(|(_, snapshot)| snapshot.clone())
    }

    fn note_latest(&self, LoadedIndex { key, snapshot, .. }: &LoadedIndex) {
        let mut latest = self.latest.lock();
        match snapshot.cell() {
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
        if let Some(latest) = self.latest_of(&index.key) {
            index.snapshot = latest;
        }
        let edit = self.store.modify_from(&index.key, &index.snapshot, durability, deadline, rule);
        let ((output, entries), snapshot) = Box::pin(edit).await?;
        (index.snapshot, index.entries, index.is_remembered) = (snapshot, entries, false);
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
        !self.entries.0.is_empty() && self.snapshot.cell().is_some_and(is_old)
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
