//! The sessions that this instance is ending, so that parallel logins of a user end each once.

use std::{collections::HashMap, sync::Arc};

use futures_util::{FutureExt, future::Shared};
use parking_lot::Mutex;
use tokio::{
    sync::oneshot,
    time::{Instant, timeout_at},
};

use super::Entry;
use crate::{DeviceId, session::id::Digest};

type Name = (Digest, DeviceId);
/// It fails if the sweep does.
type Outcome = Shared<oneshot::Receiver<()>>;

#[derive(Clone, Default)]
pub(crate) struct Sweeps(Arc<Mutex<HashMap<Name, Outcome, foldhash::fast::RandomState>>>);

/// The entries whose sessions one task has taken on. Others leave them to it until this is dropped.
pub(crate) struct Sweep {
    pub(crate) entries: Vec<Entry>,
    sweeps: Sweeps,
    done: Option<oneshot::Sender<()>>,
}

/// The entries that other tasks have taken on.
pub(crate) struct Others(Vec<(Entry, Outcome)>);

impl Sweeps {
    pub(crate) fn divide(&self, revoking: &[Entry]) -> (Sweep, Others) {
        let (done, outcome) = oneshot::channel();
        let (outcome, mut entries, mut others) = (outcome.shared(), Vec::new(), Vec::new());
        let mut taken = self.0.lock();
        for entry in revoking {
            let theirs = taken.entry((entry.cell, entry.device)).or_insert_with(|| outcome.clone());
            if theirs.ptr_eq(&outcome) {
                entries.push(*entry);
            } else if theirs.peek().is_none_or(Result::is_err) {
                others.push((*entry, theirs.clone()));
            }
        }
        (Sweep { entries, sweeps: self.clone(), done: Some(done) }, Others(others))
    }
}

impl Sweep {
    /// Tells those who wait that the sessions have ended.
    pub(crate) fn succeed(&mut self) {
        if let Some(done) = self.done.take() {
            let _ = done.send(());
        }
    }
}

impl Drop for Sweep {
    fn drop(&mut self) {
        let mut taken = self.sweeps.0.lock();
        self.entries.iter().for_each(|entry| drop(taken.remove(&(entry.cell, entry.device))));
    }
}

impl Others {
    /// Waits for those tasks, and gives the entries whose sessions they have not ended.
    pub(crate) async fn left_undone(self, deadline: Instant) -> Vec<Entry> {
        let mut undone = Vec::new();
        for (entry, outcome) in self.0 {
            if !matches!(timeout_at(deadline, outcome).await, Ok(Ok(()))) {
                undone.push(entry);
            }
        }
        undone
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::session::index::EntryState;

    #[tokio::test(start_paused = true)]
    async fn what_a_sweep_fails_to_end_falls_to_those_who_wait_for_it() {
        let [a, b, c, d] = [1, 2, 3, 4].map(|n| {
            let (expires, live_until) = Default::default();
            let (device, cell) = (DeviceId([n; 8]), Digest([n; 16]));
            Entry { device, cell, expires, live_until, state: EntryState::Active }
        });
        let sweeps = Sweeps::default();
        let [mut succeeds, fails, _hangs] = [a, b, c].map(|entry| sweeps.divide(&[entry]).0);
        let (own, others) = sweeps.divide(&[a, b, c, d]);
        succeeds.succeed();
        drop(fails);

        assert_eq!(own.entries, [d]);
        assert_eq!(others.left_undone(Instant::now() + Duration::from_secs(1)).await, [b, c]);
        assert_eq!(sweeps.divide(&[a, b]).0.entries, [b]);
    }
}
