//! The entries of one user's index, and the rules for who gets a place.
//!
//! A login adds a *pending* entry, which becomes *active* when its id first comes back. To end a
//! session, its entry is first marked as *revoking*, so that whoever finds it can finish the job.

use crate::{
    DeviceId, EndReason, WhenFull,
    clock::Timestamp,
    session::{id::Digest, record::Record},
};

/// Pending logins among the newest eighth of a limit are left alone. On an account that many sign
/// in to, each login would otherwise push out the one before, whose id is still on its way back.
const RECENT_SHARE: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Entry {
    pub(crate) device: DeviceId,
    pub(crate) cell: Digest,
    /// The session's absolute limit.
    pub(crate) expires: Timestamp,
    /// The session's deadline when it was last looked at, so it cannot idle out before this.
    pub(crate) live_until: Timestamp,
    pub(crate) state: EntryState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum EntryState {
    Pending,
    Active,
    Revoking(EndReason),
}

/// Oldest first.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Entries(pub(crate) Vec<Entry>);

impl Entry {
    pub(crate) fn new(cell: Digest, record: &Record, live_until: Timestamp) -> Self {
        let (device, expires) = (record.device, record.lifetime.limit);
        Self { device, cell, expires, live_until, state: EntryState::Pending }
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        self.device == other.device && self.cell == other.cell
    }

    /// Whether `record` is the session that this entry of `user` stands for. After a failed login
    /// or a change of user, the cell holds another.
    pub(crate) fn stands_for(&self, user: &str, record: &Record) -> bool {
        self.device == record.device && record.belongs_to(user)
    }

    pub(crate) fn is_revoking(&self) -> bool {
        matches!(self.state, EntryState::Revoking(_))
    }
}

impl Entries {
    pub(crate) fn get(&self, like: &Entry) -> Option<&Entry> {
        self.0.iter().rfind(|entry| entry.is(like))
    }

    pub(crate) fn get_mut(&mut self, like: &Entry) -> Option<&mut Entry> {
        self.0.iter_mut().rfind(|entry| entry.is(like))
    }

    /// Why the session of this entry may not go on, if it may not.
    pub(crate) fn refusal(&self, like: &Entry) -> Option<EndReason> {
        match self.get(like).map(|entry| entry.state) {
            None => Some(EndReason::Revoked),
            Some(EntryState::Revoking(reason)) => Some(reason),
            Some(_) => None,
        }
    }

    pub(crate) fn signed_in(&self) -> impl Iterator<Item = Entry> {
        self.0.iter().filter(|entry| !entry.is_revoking()).copied()
    }

    pub(crate) fn revoking(&self) -> Vec<Entry> {
        self.0.iter().filter(|entry| entry.is_revoking()).copied().collect()
    }

    pub(super) fn active_beside(&self, newcomer: &Entry) -> usize {
        self.0
            .iter()
            .filter(|entry| entry.state == EntryState::Active && !entry.is(newcomer))
            .count()
    }

    /// Adds a login's entry. A device that has one already keeps its place.
    pub(super) fn admit(&mut self, new: Entry) {
        match self.get_mut(&new) {
            Some(old) if old.is_revoking() => *old = new,
            Some(old) => {
                *old = Entry { expires: old.expires.max(new.expires), state: old.state, ..new }
            }
            None => self.0.push(new),
        }
    }

    pub(crate) fn revoke(&mut self, reason: EndReason, which: impl Fn(&Entry) -> bool) {
        // A mark for eviction may yet be taken back, so a revocation replaces it.
        for entry in self.0.iter_mut().filter(|entry| which(entry)) {
            entry.state = EntryState::Revoking(reason);
        }
    }

    /// Who must go for `newcomer` to be one of at most `max`, in the order in which they go.
    ///
    /// Pending logins go first, and among them those in `failed`. A later pending login does not
    /// count: it may yet fail, and if it does not, it makes its own room.
    pub(super) fn surplus(
        &self,
        newcomer: &Entry,
        (max, when_full): (usize, WhenFull),
        failed: &[Entry],
    ) -> Vec<Entry> {
        let Some(place) = self.0.iter().rposition(|entry| entry.is(newcomer)) else {
            return Vec::new();
        };
        let active = self.active_beside(newcomer);
        if when_full == WhenFull::RefuseNewest && active >= max {
            let is_in_already = self.0[place].state != EntryState::Pending;
            return if is_in_already { Vec::new() } else { vec![self.0[place]] };
        }
        let pending = || {
            self.0[..place]
                .iter()
                .enumerate()
                .filter(|(_, entry)| entry.state == EntryState::Pending)
        };
        let excess = (active + pending().count() + 1).saturating_sub(max);
        let recent = (place + 1).saturating_sub(max / RECENT_SHARE);
        let has_failed = pending().filter(|(_, entry)| failed.contains(entry));
        let is_unused = pending().filter(|(at, entry)| *at < recent && !failed.contains(entry));
        let others =
            self.0.iter().filter(|entry| entry.state == EntryState::Active && !entry.is(newcomer));
        let unused = has_failed.chain(is_unused).map(|(_, entry)| entry).take(excess);
        unused.chain(others.take((active + 1).saturating_sub(max))).copied().collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    #[test]
    fn under_a_large_limit_parallel_logins_do_not_push_each_other_out() {
        let entry = |n: u8, state| {
            let (expires, live_until) = Default::default();
            Entry { device: DeviceId([n; 8]), cell: Digest([n; 16]), expires, live_until, state }
        };
        let state = |n| if n < 80 { EntryState::Active } else { EntryState::Pending };
        let entries = Entries((0..100).map(|n| entry(n, state(n))).collect());
        let surplus = |n: usize| entries.surplus(&entries.0[n], (80, WhenFull::EvictOldest), &[]);
        assert_eq!(surplus(89), [entries.0[0]]);
        assert_eq!(surplus(91), [80, 81, 0].map(|n| entries.0[n]));
    }

    proptest! {
        #![proptest_config(seeded())]

        /// A step is a device that logs in (and may fail to), or whose id comes back.
        #[test]
        fn no_more_than_the_limit_are_active_and_pending_logins_go_first(
            steps in proptest::collection::vec((0..9_u8, 0..3_u8), 1..40),
            max in 1..5_usize,
            when_full in prop_oneof![Just(WhenFull::EvictOldest), Just(WhenFull::RefuseNewest)],
        ) {
            let mut entries = Entries::default();
            for (device, step) in steps {
                let (expires, live_until) = Default::default();
                let state = EntryState::Pending;
                let entry = Entry { device: DeviceId([device; 8]), cell: Digest([device; 16]), expires, live_until, state };
                if step < 2 {
                    entries.admit(entry);
                }
                if step == 0 || entries.refusal(&entry).is_some() {
                    continue;
                }
                let others = entries.active_beside(&entry);
                let surplus = entries.surplus(&entry, (max, when_full), &[]);
                entries.revoke(EndReason::SignedInElsewhere, |entry| surplus.contains(entry));
                let kept = if when_full == WhenFull::RefuseNewest { others } else { others.min(max - 1) };
                prop_assert_eq!(entries.active_beside(&entry), kept);
                if let Some(own) = entries.get_mut(&entry).filter(|own| step == 2 && !own.is_revoking()) {
                    own.state = EntryState::Active;
                }
                prop_assert!(entries.0.iter().filter(|entry| entry.state == EntryState::Active).count() <= max);
            }
        }
    }
}
