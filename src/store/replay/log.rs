//! The rules that an instance remembers, bounded in number and age.

use std::{
    collections::{HashMap, VecDeque, hash_map},
    sync::Arc,
    time::Duration,
};

use crate::{
    Key, Result,
    clock::Timestamp,
    store::{Cell, Change},
};

/// Redis takes a snapshot at least once an hour by default. The rest is for saving it.
const MAX_AGE: Duration = Duration::from_secs(2 * 3600);

pub(in crate::store) type Rule =
    Arc<dyn Fn(&Key, Option<&Cell>, Timestamp) -> Result<Change> + Send + Sync>;

/// Each has a log of its own, so that minor writes never push out a logout.
#[derive(Clone, Copy)]
pub(in crate::store) enum Importance {
    Vital,
    Minor,
}

pub(super) struct Log {
    capacity: usize,
    /// A key for each rule, oldest first.
    order: VecDeque<Key>,
    /// Each key's rules with the times until which they hold, oldest first.
    rules: HashMap<Key, VecDeque<(Timestamp, Rule)>, foldhash::fast::RandomState>,
}

impl Log {
    pub(super) fn new(importance: Importance) -> Self {
        let capacity = match importance {
            Importance::Vital => 250_000,
            Importance::Minor => 100_000,
        };
        Self { capacity, order: VecDeque::new(), rules: HashMap::default() }
    }

    pub(super) fn add(&mut self, key: &Key, until: Timestamp, now: Timestamp, rule: Rule) {
        while let Some(oldest) = self.order.front()
            && let hash_map::Entry::Occupied(mut rules) = self.rules.entry(oldest.clone())
            && (self.order.len() >= self.capacity || rules.get()[0].0 <= now)
        {
            self.order.pop_front();
            rules.get_mut().pop_front();
            if rules.get().is_empty() {
                rules.remove();
            }
        }
        self.order.push_back(key.clone());
        let rules = self.rules.entry(key.clone()).or_insert_with(|| VecDeque::with_capacity(1));
        rules.push_back((until.min(now + MAX_AGE), rule));
    }

    /// Newest first, since those are the likeliest to be lost. A key may come more than once.
    pub(super) fn keys(&self) -> impl Iterator<Item = &Key> {
        self.order.iter().rev()
    }

    pub(super) fn rules(&self, key: &Key, now: Timestamp) -> impl Iterator<Item = &Rule> {
        let rules = self.rules.get(key).into_iter().flatten();
        rules.filter(move |(until, _)| now < *until).map(|(_, rule)| rule)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rules_go_when_the_log_is_full_and_when_their_time_is_up() {
        let (mut log, start) = (Log::new(Importance::Vital), Timestamp::default());
        log.capacity = 3;
        let key = |index: u32| Key::new("a", "b", index);
        let add = |log: &mut Log, index, now| {
            log.add(&key(index), now + MAX_AGE * 2, now, Arc::new(|_, _, _| Ok(Change::Delete)));
        };
        [1, 2, 2, 3].into_iter().for_each(|index| add(&mut log, index, start));
        assert_eq!([1, 2, 3].map(|index| log.rules(&key(index), start).count()), [0, 2, 1]);
        assert_eq!(log.rules(&key(3), start + MAX_AGE).count(), 0);
        add(&mut log, 4, start + MAX_AGE);
        assert_eq!((log.keys().count(), log.rules.len()), (1, 1));
    }
}
