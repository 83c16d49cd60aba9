//! Moving a cell's times, off the caller's path.

use futures_util::FutureExt;

use super::{Cell, Snapshot, Store};
use crate::{Error, Key, clock::Timestamp};

const ATTEMPTS: usize = 3;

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
        let (store, key) = (self.clone(), key.clone());
        let mut next = expected.touch(&key, deadline, touched);
        let mut touch = Box::pin(async move {
            let give_up = store.deadline();
            let attempts = async {
                for _ in 0..ATTEMPTS {
                    let Some(write) = next.take() else { break };
                    let Some(current) = store.apply(write, give_up).await? else { break };
                    let current = Snapshot::decode(&key, current)?;
                    if current.cell.as_ref().is_some_and(|cell| is_same(&key, cell)) {
                        next = current.touch(&key, deadline, touched);
                    }
                }
                Ok::<_, Error>(())
            };
            if let Err(error) = attempts.await {
                tracing::debug!(%error, "could not move a deadline");
            }
        });
        // The first poll sends it, and on the memory store finishes it.
        if touch.as_mut().now_or_never().is_none() {
            tokio::spawn(touch);
        }
    }
}
