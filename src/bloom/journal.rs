//! An instance's latest adds, kept so that it can send again what Redis may have missed.

use std::collections::VecDeque;

use bytes::Bytes;

use crate::bloom::shared::Fingerprint;

const CAPACITY: usize = 16_384;

#[derive(Default)]
pub(super) struct Journal {
    latest: VecDeque<Fingerprint>,
    /// How many items were ever added.
    count: u64,
    /// The history of the server that answered last.
    history: Option<Bytes>,
    /// While Redis may lack some of the adds, the number of the first that is in doubt.
    in_doubt_from: Option<u64>,
    /// Counts the reasons for doubt, so that a repair clears no more than it covered.
    version: u64,
}

/// What makes the stored filter safe again.
pub(super) enum Repair {
    Resend(Vec<Fingerprint>),
    /// More was missed than the journal holds, so the filter must go.
    Discard,
}

impl Journal {
    pub(super) fn confirmed(&mut self, items: &[Fingerprint]) {
        for &item in items {
            if self.latest.len() == CAPACITY {
                self.latest.pop_front();
            }
            self.latest.push_back(item);
        }
        self.count += items.len() as u64;
    }

    pub(super) fn unconfirmed(&mut self, items: &[Fingerprint]) {
        self.doubt();
        self.confirmed(items);
    }

    /// A deposed master goes on confirming adds for a moment, and a rebuild on the new one may
    /// have read the database before their rows were in it.
    pub(super) fn answered_by(&mut self, history: &Bytes) {
        if self.history.as_ref() != Some(history)
            && self.history.replace(Bytes::copy_from_slice(history)).is_some()
            && !self.latest.is_empty()
        {
            self.doubt();
        }
    }

    fn doubt(&mut self) {
        self.in_doubt_from.get_or_insert(self.count);
        self.version += 1;
    }

    pub(super) fn is_in_doubt(&self) -> bool {
        self.in_doubt_from.is_some()
    }

    /// The items that are still held from number `first` on, and the number of the next.
    pub(super) fn since(&self, first: u64) -> (Vec<Fingerprint>, u64) {
        let skipped = (self.latest.len() as u64).saturating_sub(self.count - first);
        (self.latest.range(skipped as usize..).copied().collect(), self.count)
    }

    /// The repair that is due, and the version to report it [done](Self::repaired) with.
    pub(super) fn repair(&self) -> Option<(Repair, u64)> {
        let is_held = self.count - self.in_doubt_from? <= CAPACITY as u64;
        Some((
            if is_held { Repair::Resend(self.since(0).0) } else { Repair::Discard },
            self.version,
        ))
    }

    pub(super) fn repaired(&mut self, version: u64) {
        if version == self.version {
            self.in_doubt_from = None;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn items(count: usize) -> Vec<Fingerprint> {
        vec![Fingerprint::of("item"); count]
    }

    #[test]
    fn a_repair_does_not_clear_what_failed_after_it_began() {
        let mut journal = Journal::default();
        journal.unconfirmed(&items(1));
        let (_, version) = journal.repair().unwrap();
        journal.unconfirmed(&items(1));
        journal.repaired(version);
        let (_, version) = journal.repair().unwrap();
        journal.repaired(version);
        assert!(!journal.is_in_doubt());
    }

    #[test]
    fn the_filter_is_discarded_once_an_unconfirmed_add_is_forgotten() {
        let mut journal = Journal::default();
        journal.unconfirmed(&items(1));
        journal.confirmed(&items(CAPACITY - 1));
        assert!(matches!(journal.repair(), Some((Repair::Resend(_), _))));
        journal.confirmed(&items(1));
        assert!(matches!(journal.repair(), Some((Repair::Discard, _))));
    }

    #[test]
    fn confirmed_adds_are_sent_again_to_a_new_master() {
        let mut journal = Journal::default();
        journal.answered_by(&"old".into());
        journal.confirmed(&items(3));
        journal.answered_by(&"old".into());
        assert!(!journal.is_in_doubt());
        journal.answered_by(&"new".into());
        assert!(matches!(journal.repair(), Some((Repair::Resend(items), _)) if items.len() == 3));
    }
}
