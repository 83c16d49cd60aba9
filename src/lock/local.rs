//! What the tasks of one instance share about one lock.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use tokio::{runtime::Handle, sync::Notify};
use tokio_util::task::{TaskTracker, task_tracker::TaskTrackerToken};

use crate::{Key, Store};

/// The locks that some task holds or waits for.
#[derive(Clone, Default)]
pub(super) struct LocalLocks(Arc<Mutex<HashMap<Key, Weak<LocalLock>>>>);

pub(super) struct LocalLock {
    pub(super) store: Store,
    pub(super) key: Key,
    pub(super) line_key: Key,
    /// Waiters queue here, so that only the first of them polls the store and stands in its line.
    pub(super) turn: tokio::sync::Mutex<()>,
    /// Notified when a holder on this instance has let go.
    pub(super) released: Notify,
    /// The releases and the departures from the line that are on their way to the store.
    cleanups: TaskTracker,
    all: LocalLocks,
}

impl LocalLocks {
    pub(super) fn get(&self, store: &Store, key: Key, line_key: Key) -> Arc<LocalLock> {
        let mut all = self.0.lock();
        all.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let cleanups = TaskTracker::new();
            // A closed tracker still takes tasks, and is waited for only until it is empty.
            cleanups.close();
            let lock = Arc::new(LocalLock {
                store: store.clone(),
                key: key.clone(),
                line_key,
                turn: tokio::sync::Mutex::default(),
                released: Notify::new(),
                cleanups,
                all: self.clone(),
            });
            all.insert(key, Arc::downgrade(&lock));
            lock
        })
    }
}

impl LocalLock {
    /// Holds back this instance's next attempts until the token is dropped.
    pub(super) fn start_cleanup(&self) -> TaskTrackerToken {
        self.cleanups.token()
    }

    /// Without a runtime nothing is done, and what should have been removed runs out.
    pub(super) fn spawn_cleanup(&self, cleanup: impl Future<Output: Send> + Send + 'static) {
        if let Ok(runtime) = Handle::try_current() {
            self.cleanups.spawn_on(cleanup, &runtime);
        }
    }

    /// Waits until this instance can no longer stand in its own way.
    pub(super) async fn cleaned_up(&self) {
        self.cleanups.wait().await;
    }
}

impl Drop for LocalLock {
    fn drop(&mut self) {
        let mut all = self.all.0.lock();
        // Another task may have put a new one in this one's place.
        if all.get(&self.key).is_some_and(|lock| lock.strong_count() == 0) {
            all.remove(&self.key);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lock_is_shared_while_in_use_and_then_forgotten() {
        let (all, store, key) = (LocalLocks::default(), Store::memory(), Key::new("a", "b", "c"));
        let [first, second] = [(); 2].map(|()| all.get(&store, key.clone(), key.clone()));
        assert!(Arc::ptr_eq(&first, &second));
        drop((first, second));
        assert!(all.0.lock().is_empty());
    }
}
