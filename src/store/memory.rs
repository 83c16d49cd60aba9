//! Cells in this process's memory.

use std::{
    any::{Any, TypeId},
    collections::{BTreeSet, HashMap},
    future::ready,
    sync::Arc,
};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use parking_lot::{Mutex, MutexGuard};
use tokio::time::Instant;

use super::{
    backend::{Backend, Native},
    cell::{HEADER_LEN, Header, Mode, Write},
};
use crate::{
    Key, Result,
    clock::{Clock, Timestamp},
};

pub(crate) struct Memory {
    clock: Clock,
    cells: Mutex<Cells>,
    extensions: Mutex<HashMap<TypeId, Arc<dyn Any + Send + Sync>>>,
}

#[derive(Default)]
struct Cells {
    values: HashMap<Key, (Bytes, Timestamp)>,
    by_deadline: BTreeSet<(Timestamp, Key)>,
}

impl Memory {
    pub(super) fn new() -> Self {
        Self { clock: Clock::new(), cells: Mutex::default(), extensions: Mutex::default() }
    }

    /// Every operation first frees what has expired, so no background task is needed.
    fn live(&self) -> MutexGuard<'_, Cells> {
        let now = self.clock.now();
        let mut cells = self.cells.lock();
        while cells.by_deadline.first().is_some_and(|(deadline, _)| *deadline <= now) {
            if let Some((_, key)) = cells.by_deadline.pop_first() {
                cells.values.remove(&key);
            }
        }
        cells
    }

    pub(super) fn extension<T: Default + Send + Sync + 'static>(&self) -> Option<Arc<T>> {
        let mut extensions = self.extensions.lock();
        let any = extensions.entry(TypeId::of::<T>()).or_insert_with(|| Arc::<T>::default());
        any.clone().downcast().ok()
    }

    pub(super) fn keys_starting_with(&self, start: &str) -> Vec<Key> {
        self.live().values.keys().filter(|key| key.as_str().starts_with(start)).cloned().collect()
    }

    fn get(&self, key: &Key) -> Bytes {
        self.live().get(key)
    }

    /// Gives the key's value if it is not the expected one.
    fn apply(&self, write: Write) -> Option<Bytes> {
        let mut cells = self.live();
        let current = cells.get(&write.key);
        if Header::of(&current) != write.expected {
            return Some(current);
        }
        let payload = match write.mode {
            Mode::Touch => &current[HEADER_LEN..],
            Mode::Replace(_) => &write.payload,
            Mode::Check => return None,
        };
        let value = Bytes::from([&write.header, payload].concat());
        if let Some((key, (_, deadline))) = cells.values.remove_entry(&write.key) {
            cells.by_deadline.remove(&(deadline, key));
        }
        if !value.is_empty() {
            cells.by_deadline.insert((write.deadline, write.key.clone()));
            cells.values.insert(write.key, (value, write.deadline));
        }
        None
    }
}

impl Backend for Memory {
    fn now(&self) -> Timestamp {
        self.clock.now()
    }

    fn read<'a>(&'a self, key: &'a Key, _: Instant) -> BoxFuture<'a, Result<Bytes>> {
        Box::pin(ready(Ok(self.get(key))))
    }

    fn write(&self, write: Write, _: Instant) -> BoxFuture<'_, Result<Option<Bytes>>> {
        Box::pin(ready(Ok(self.apply(write))))
    }

    fn native(&self) -> Native<'_> {
        Native::Memory(self)
    }
}

impl Cells {
    fn get(&self, key: &Key) -> Bytes {
        self.values.get(key).map(|(value, _)| value.clone()).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::store::{Cell, Durability, Snapshot};

    #[tokio::test(start_paused = true)]
    async fn expired_cells_are_freed_without_being_read() {
        let memory = Memory::new();
        let now = memory.clock.now();
        for seconds in 1..=100 {
            let deadline = now + Duration::from_secs(seconds);
            let cell = Cell { payload: Bytes::new(), deadline, touched: now };
            let key = Key::new("a", "b", seconds);
            memory.apply(Snapshot::default().replace(&key, Some(cell), Durability::Normal).0);
        }
        tokio::time::advance(Duration::from_secs(90)).await;
        memory.get(&Key::new("a", "b", "other"));

        let cells = memory.cells.lock();
        assert_eq!((cells.values.len(), cells.by_deadline.len()), (10, 10));
    }
}
