//! An instance's latest adds, kept so that it can send again what Redis may have missed.

use std::collections::VecDeque;

use bytes::Bytes;

use crate::bloom::shared::Fingerprint;

const CAPACITY: usize = 16_384;

#[derive(Default)]
pub(super) struct Journal {
    latest: VecDeque<Fingerprint>,
    /// The history of the server that answered last.
    history: Option<Bytes>,
    /// Set while Redis may lack some of the adds.
    debt: Option<Debt>,
    /// Counts what made or raised a debt, so that a repair clears no more than it covered.
    version: u64,
}

struct Debt {
    /// How far back in the journal the oldest unconfirmed add is.
    reach: usize,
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
        if let Some(debt) = &mut self.debt {
            debt.reach = debt.reach.saturating_add(items.len());
        }
    }

    pub(super) fn unconfirmed(&mut self, items: &[Fingerprint]) {
        self.owe();
        self.confirmed(items);
    }

    /// A deposed master goes on confirming adds for a moment, and a rebuild on the new one may
    /// have read the database before their rows were in it.
    pub(super) fn answered_by(&mut self, history: &Bytes) {
        if self.history.as_ref() != Some(history)
            && self.history.replace(Bytes::copy_from_slice(history)).is_some()
            && !self.latest.is_empty()
        {
            self.owe();
        }
    }

    fn owe(&mut self) {
        self.debt.get_or_insert(Debt { reach: 0 });
        self.version += 1;
    }

    pub(super) fn is_in_debt(&self) -> bool {
        self.debt.is_some()
    }

    /// The repair that is due, and the version to report it [done](Self::repaired) with.
    pub(super) fn repair(&self) -> Option<(Repair, u64)> {
        let repair = match self.debt.as_ref()?.reach {
            ..=CAPACITY => Repair::Resend(self.latest.iter().copied().collect()),
            _ => Repair::Discard,
        };
        Some((repair, self.version))
    }

    pub(super) fn repaired(&mut self, version: u64) {
        if version == self.version {
            self.debt = None;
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
        assert!(!journal.is_in_debt());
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
        assert!(!journal.is_in_debt());
        journal.answered_by(&"new".into());
        assert!(matches!(journal.repair(), Some((Repair::Resend(items), _)) if items.len() == 3));
    }
}
