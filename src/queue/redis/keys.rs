//! A queue's keys.

use crate::{Key, Store};

/// They share a hash tag, so any of them finds the master, whoever does the routing.
#[derive(Clone)]
pub(super) struct Keys {
    pub(super) ready: Key,
    pub(super) delayed: Key,
    pub(super) dead: Key,
    /// A stream of at most one entry, which wakes idle workers when a delayed job is the new first.
    pub(super) wakeup: Key,
    /// The delayed jobs that are in backoff. Only a queue with a bound lists them.
    pub(super) retries: Key,
}

impl Keys {
    pub(super) fn new(store: &Store, table: &str) -> Self {
        let prefix = store.prefix("queue", table);
        // The wakeup stream keeps the stored name that running workers listen on.
        let [ready, delayed, dead, wakeup, retries] =
            ["ready", "delayed", "dead", "bell", "retries"].map(|name| prefix.colocated_key(name));
        Self { ready, delayed, dead, wakeup, retries }
    }
}
