//! The sessions that this instance is ending, so that parallel logins of a user end each once.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use futures_util::{FutureExt, future::Shared};
use parking_lot::Mutex;
use tokio::{
    sync::oneshot,
    time::{Instant, timeout_at},
};

use super::Entry;
use crate::session::id::Digest;

/// The cells in which a sweep has left a tombstone. Only that is final, whoever's entry names them.
type Tombstones = Arc<HashSet<Digest>>;
type Outcome = Shared<oneshot::Receiver<Tombstones>>;

#[derive(Clone, Default)]
pub(crate) struct Sweeps(Arc<Mutex<HashMap<Digest, Outcome, foldhash::fast::RandomState>>>);

/// The entries whose sessions one task has taken on. Others leave them to it until this is dropped.
pub(crate) struct Sweep {
    pub(crate) entries: Vec<Entry>,
    sweeps: Sweeps,
    done: Option<oneshot::Sender<Tombstones>>,
}

/// The entries that other tasks have taken on.
pub(crate) struct Others(Vec<(Entry, Outcome)>);

impl Sweeps {
    pub(crate) fn divide(&self, revoking: &[Entry]) -> (Sweep, Others) {
        let (done, outcome) = oneshot::channel();
        let (outcome, mut entries, mut others) = (outcome.shared(), Vec::new(), Vec::new());
        let mut taken = self.0.lock();
        for entry in revoking {
            let theirs = taken.entry(entry.cell).or_insert_with(|| outcome.clone());
            if theirs.ptr_eq(&outcome) {
                entries.push(*entry);
            } else {
                others.push((*entry, theirs.clone()));
            }
        }
        (Sweep { entries, sweeps: self.clone(), done: Some(done) }, Others(others))
    }
}

impl Sweep {
    /// Tells those who wait which cells now hold a tombstone.
    pub(crate) fn finish(&mut self, tombstones: impl Iterator<Item = Digest>) {
        if let Some(done) = self.done.take() {
            let _ = done.send(Arc::new(tombstones.collect()));
        }
    }
}

impl Drop for Sweep {
    fn drop(&mut self) {
        let mut taken = self.sweeps.0.lock();
        self.entries.iter().for_each(|entry| drop(taken.remove(&entry.cell)));
    }
}

impl Others {
    /// Waits for those tasks, and gives the entries whose sessions they have not ended. It leaves
    /// the caller half of its time to do that.
    pub(crate) async fn left_undone(self, deadline: Instant) -> Vec<Entry> {
        let (now, mut undone) = (Instant::now(), Vec::new());
        let until = now + deadline.saturating_duration_since(now) / 2;
        for (entry, outcome) in self.0 {
            let outcome = timeout_at(until, outcome).await;
            if !matches!(outcome, Ok(Ok(tombstones)) if tombstones.contains(&entry.cell)) {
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
    use crate::{DeviceId, session::index::EntryState};

    #[tokio::test(start_paused = true)]
    async fn what_a_sweep_does_not_end_falls_to_those_who_wait_for_it() {
        let [ended, spared, failed, slow, free] = [1, 2, 3, 4, 5].map(|n| {
            let (expires, live_until) = Default::default();
            let (device, cell) = (DeviceId([n; 8]), Digest([n; 16]));
            Entry { device, cell, expires, live_until, state: EntryState::Active }
        });
        let sweeps = Sweeps::default();
        let [mut finishes, fails, _hangs] =
            [&[ended, spared][..], &[failed], &[slow]].map(|entries| sweeps.divide(entries).0);
        let (own, others) = sweeps.divide(&[ended, spared, failed, slow, free]);
        finishes.finish([ended.cell].into_iter());
        drop(fails);

        let deadline = Instant::now() + Duration::from_secs(1);
        assert_eq!(own.entries, [free]);
        assert_eq!(others.left_undone(deadline).await, [spared, failed, slow]);
        assert!(Instant::now() < deadline);
        assert_eq!(sweeps.divide(&[ended, failed]).0.entries, [failed]);
    }
}
