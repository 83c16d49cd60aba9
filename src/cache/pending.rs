//! Invalidations that the store has not confirmed, and are repeated in the background.

use std::collections::HashMap;

use crate::clock::Timestamp;

const MAX_KEYS: usize = 100_000;

/// What is invalidated.
#[derive(Clone, Copy)]
pub(super) enum Target<Id> {
    Key(Id),
    Table,
}

impl Target<String> {
    pub(super) fn borrowed(&self) -> Target<&str> {
        match self {
            Self::Key(id) => Target::Key(id),
            Self::Table => Target::Table,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct PendingInvalidation {
    /// Tells it from a later one of the same target.
    pub(super) tick: u64,
    /// By then the old rows have expired by themselves.
    pub(super) needless_at: Timestamp,
}

#[derive(Default)]
pub(super) struct PendingInvalidations {
    keys: HashMap<String, PendingInvalidation>,
    table: Option<PendingInvalidation>,
    /// Whether a task is repeating them.
    pub(super) is_retrying: bool,
}

impl PendingInvalidations {
    /// When there are too many keys to remember, the whole table is cleared instead.
    pub(super) fn insert(&mut self, target: Target<&str>, pending: PendingInvalidation) {
        match target {
            Target::Key(id) if self.keys.len() < MAX_KEYS => {
                self.keys.insert(id.to_owned(), pending);
            }
            _ => self.table = Some(pending),
        }
    }

    pub(super) fn covers(&self, id: &str) -> bool {
        self.table.is_some() || self.keys.contains_key(id)
    }

    pub(super) fn list(&self) -> Vec<(Target<String>, PendingInvalidation)> {
        let keys = self.keys.iter().map(|(id, pending)| (Target::Key(id.clone()), *pending));
        self.table.map(|pending| (Target::Table, pending)).into_iter().chain(keys).collect()
    }

    /// Removes `done`, unless a later one has taken its place.
    pub(super) fn remove(&mut self, target: Target<&str>, done: PendingInvalidation) {
        match target {
            Target::Key(id) if self.keys.get(id) == Some(&done) => drop(self.keys.remove(id)),
            Target::Key(_) => {}
            Target::Table => drop(self.table.take_if(|pending| *pending == done)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn too_many_keys_become_a_clear_of_the_table() {
        let mut pending = PendingInvalidations::default();
        let at = |tick| PendingInvalidation { tick, needless_at: Timestamp::default() };
        (0..MAX_KEYS).for_each(|id| pending.insert(Target::Key(&id.to_string()), at(0)));
        assert!(!pending.covers("other"));
        pending.insert(Target::Key("one more"), at(1));
        pending.remove(Target::Table, at(0));
        assert!(pending.covers("other"));
        pending.remove(Target::Table, at(1));
        assert!(!pending.covers("other"));
    }
}
