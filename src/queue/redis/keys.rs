//! A queue's keys.

use crate::{Key, Store};

/// They share a hash tag, so any of them finds the master, whoever does the routing.
#[derive(Clone)]
pub(super) struct Keys {
    pub(super) ready: Key,
    pub(super) delayed: Key,
    pub(super) dead: Key,
    /// A stream of at most one entry, which wakes idle workers for a delayed job that is due soon.
    pub(super) wakeup: Key,
}

impl Keys {
    pub(super) fn new(store: &Store, table: &str) -> Self {
        let prefix = store.prefix("queue", table);
        // The wakeup stream keeps the stored name that running workers listen on.
        let [ready, delayed, dead, wakeup] =
            ["ready", "delayed", "dead", "bell"].map(|name| prefix.colocated_key(name));
        Self { ready, delayed, dead, wakeup }
    }
}
