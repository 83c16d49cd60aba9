//! Moving a cell's times, off the caller's path.

use std::sync::{Arc, Weak};

use futures_util::{
    FutureExt,
    future::{BoxFuture, join_all},
};
use parking_lot::Mutex;

use super::{Cell, Snapshot, Store};
use crate::{Error, Key, clock::Timestamp};

const ATTEMPTS: usize = 3;
const PER_TASK: usize = 24;

/// `None` once its task has started.
type Group = Mutex<Option<Vec<BoxFuture<'static, ()>>>>;

/// Touches that have been sent. Those sent together are answered together, so they share a task.
#[derive(Default)]
pub(super) struct Touches(Mutex<Weak<Group>>);

impl Touches {
    fn finish(&self, touch: BoxFuture<'static, ()>) {
        let last = self.0.lock().upgrade();
        if let Some(last) = &last
            && let Some(touches) = last.lock().as_mut().filter(|touches| touches.len() < PER_TASK)
        {
            return touches.push(touch);
        }
        let group = Arc::new(Mutex::new(Some(vec![touch])));
        *self.0.lock() = Arc::downgrade(&group);
        tokio::spawn(async move {
            let touches = group.lock().take();
            join_all(touches.unwrap_or_default()).await;
        });
    }
}

impl Store {
    /// Moves a cell's times forward to these, in the background, if `key` is still as `expected`
    /// or holds a cell that `is_same` takes for the same thing.
    ///
    /// A failure is only logged: the next reader finds the same times and tries again.
    pub(crate) fn touch(
        &self,
        key: &Key,
        expected: &Snapshot,
        (deadline, touched): (Timestamp, Timestamp),
        is_same: impl Fn(&Key, &Cell) -> bool + Send + Sync + 'static,
    ) {
        let Some(first) = expected.touch(key, deadline, touched) else { return };
        let (store, key) = (self.clone(), key.clone());
        let attempts = async move {
            let (mut next, give_up) = (Some(first), store.deadline());
            for _ in 0..ATTEMPTS {
                let Some(write) = next.take() else { break };
                let Some(current) = store.apply(write, give_up).await? else { break };
                let current = Snapshot::decode(&key, current)?;
                if current.cell().is_some_and(|cell| is_same(&key, cell)) {
                    next = current.touch(&key, deadline, touched);
                }
            }
            Ok::<_, Error>(())
        };
        let mut touch = Box::pin(attempts.map(|outcome| {
            outcome.unwrap_or_else(|error| tracing::debug!(%error, "could not move a deadline"));
        }));
        // The first poll sends it, and on the memory store finishes it.
        if touch.as_mut().now_or_never().is_none() {
            self.0.touches.finish(touch);
        }
    }
}
