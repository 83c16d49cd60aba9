//! Writes that took access away, remembered in case Redis forgets them.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use parking_lot::Mutex;

use super::{Cell, Change};
use crate::{Key, Result, clock::Timestamp};

/// Redis takes a snapshot at least once an hour by default. The rest is for saving it.
const MAX_AGE: Duration = Duration::from_secs(2 * 3600);
const MAX_ENTRIES: usize = 250_000;

pub(super) type Rule = dyn Fn(&Key, Option<&Cell>, Timestamp) -> Result<Change> + Send + Sync;

#[allow(dead_code)]
struct Entry {
    key: Key,
    until: Timestamp,
    rule: Arc<Rule>,
}

/// Oldest first.
#[derive(Default)]
pub(super) struct ReplayLog(Mutex<VecDeque<Entry>>);

impl ReplayLog {
    pub(super) fn remember(&self, key: &Key, until: Timestamp, now: Timestamp, rule: Arc<Rule>) {
        let mut entries = self.0.lock();
        while entries.len() >= MAX_ENTRIES || entries.front().is_some_and(|old| old.until <= now) {
            entries.pop_front();
        }
        entries.push_back(Entry { key: key.clone(), until: until.min(now + MAX_AGE), rule });
    }
}
