//! How the callers in one process share a load.

use std::{collections::HashMap, hash::Hash, ops::Deref, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    sync::{OnceCell, watch},
    time::sleep,
};

use super::{
    entry::{Entry, Token},
    row::Row,
    shards::Place,
    shared::Encoded,
};

const FIRST_POLL: Duration = Duration::from_millis(2);
const LONGEST_POLL: Duration = Duration::from_millis(100);

/// What a load leaves for those who waited.
#[derive(Clone)]
pub(super) enum Outcome {
    Row(Row),
    /// The value could not be encoded, so each caller must load its own.
    Unshareable,
}

impl From<&Encoded> for Outcome {
    fn from(encoded: &Encoded) -> Self {
        match encoded {
            Encoded::Storable(row) | Encoded::TooLarge(row) => Self::Row(row.clone()),
            Encoded::Refused => Self::Unshareable,
        }
    }
}

/// The callers who wait for one claim. Each saw the claim in place, so no invalidation that ended
/// before their call came after the load began.
#[derive(Default)]
pub(super) struct Flight {
    /// Set if the claim's holder is in this process.
    outcome: watch::Sender<Option<Outcome>>,
    /// Set by the one waiter that watches the store for them all.
    ended: OnceCell<()>,
}

impl Flight {
    pub(super) fn share(&self, outcome: Outcome) {
        self.outcome.send_replace(Some(outcome));
    }

    /// Waits until the claim with `token` ends. Gives its outcome if it was this process's.
    pub(super) async fn end(&self, place: &Place, token: Token) -> Option<Outcome> {
        let mut outcome = self.outcome.subscribe();
        tokio::select! {
            biased;
            Ok(outcome) = outcome.wait_for(Option::is_some) => outcome.clone(),
            _ = self.ended.get_or_init(|| poll(place, token)) => None,
        }
    }
}

async fn poll(Place { store, key, .. }: &Place, token: Token) {
    let mut pause = FIRST_POLL;
    loop {
        sleep(pause).await;
        pause = (pause * 2).min(LONGEST_POLL);
        let known = store.read(key, store.deadline()).await;
        let entry = known.and_then(|known| Entry::decode(known.cell()));
        let claim = entry.ok().and_then(|entry| entry.claim);
        if claim.is_none_or(|claim| claim.token != token || claim.until <= store.now()) {
            return;
        }
    }
}

/// Values that exist for as long as someone has joined them.
pub(super) struct Groups<K, V>(Mutex<HashMap<K, (Arc<V>, usize)>>);

pub(super) struct Member<'a, K: Hash + Eq, V> {
    groups: &'a Groups<K, V>,
    key: K,
    value: Arc<V>,
}

impl<K: Hash + Eq + Clone, V: Default> Groups<K, V> {
    pub(super) fn new() -> Self {
        Self(Mutex::default())
    }

    pub(super) fn join(&self, key: K) -> Member<'_, K, V> {
        let mut groups = self.0.lock();
        let (value, members) = groups.entry(key.clone()).or_default();
        *members += 1;
        Member { groups: self, key, value: value.clone() }
    }
}

impl<K: Hash + Eq, V> Deref for Member<'_, K, V> {
    type Target = V;

    fn deref(&self) -> &V {
        &self.value
    }
}

impl<K: Hash + Eq, V> Drop for Member<'_, K, V> {
    fn drop(&mut self) {
        let mut groups = self.groups.0.lock();
        match groups.get_mut(&self.key) {
            Some((_, members @ 2..)) => *members -= 1,
            _ => drop(groups.remove(&self.key)),
        }
    }
}
