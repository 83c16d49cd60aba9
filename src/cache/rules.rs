//! What may be done with an entry, as pure functions of the entry and the time.
//!
//! One rule keeps old rows out: a row is stored only under a claim that was made before the
//! database was asked and is still there. Every change to the database ends by deleting the entry,
//! or by storing under its own claim, so no earlier claim survives it.

use super::{
    entry::{Cached, Claim, Entry, Purpose, Token},
    generation::Generation,
    row::Row,
};
use crate::{
    clock::Timestamp,
    store::{Cell, Change},
};

/// What a reader does next.
pub(super) enum Step {
    Serve(Cached),
    /// Wait for whoever holds this claim.
    Wait(Token),
    Load,
}

/// Which stored rows a reader can use. Any other is as good as none.
#[derive(Default)]
pub(super) struct Usable {
    /// The lowest generation that no clear has voided.
    pub(super) generation: Generation,
    /// A row that the reader has failed to decode.
    pub(super) unreadable: Option<Row>,
}

impl Usable {
    pub(super) fn allows(&self, row: &Row) -> bool {
        row.generation >= self.generation && Some(row) != self.unreadable.as_ref()
    }
}

pub(super) fn judge(entry: &Entry, usable: &Usable, now: Timestamp) -> Step {
    let holder = entry.claim.filter(|claim| claim.until > now);
    let cached = entry.cached.as_ref().filter(|cached| usable.allows(&cached.row));
    match (cached, holder) {
        (Some(cached), _) if now < cached.fresh_until => Step::Serve(cached.clone()),
        (Some(cached), Some(_)) if now < cached.stale_until => Step::Serve(cached.clone()),
        (_, Some(holder)) => Step::Wait(holder.token),
        (_, None) => Step::Load,
    }
}

/// The row to fall back on when the entry cannot be refreshed.
pub(super) fn stale_row(entry: Entry, usable: &Usable, now: Timestamp) -> Option<Row> {
    let cached = entry.cached.filter(|cached| now < cached.stale_until)?;
    usable.allows(&cached.row).then_some(cached.row)
}

/// Puts `claim` on the entry in `cell`, in place of any other.
pub(super) fn claim(mut entry: Entry, cell: Option<&Cell>, claim: Claim, now: Timestamp) -> Change {
    // A writer may die just after its commit, so the old row must not outlast the claim, even if
    // another claim takes its place.
    if claim.purpose == Purpose::Load
        && entry.claim.is_some_and(|old| old.purpose == Purpose::Write)
    {
        entry.cached = None;
    }
    let deadline = match (cell, claim.purpose) {
        (Some(cell), Purpose::Load) => cell.deadline.max(claim.until),
        _ => claim.until,
    };
    entry.claim = Some(claim);
    put(&entry, deadline, now)
}

pub(super) fn is_held(entry: &Entry, token: Token) -> bool {
    entry.claim.is_some_and(|claim| claim.token == token)
}

/// Gives up a loader's claim. A row that is being served stale stays.
pub(super) fn release(entry: Entry, cell: Option<&Cell>, token: Token, now: Timestamp) -> Change {
    match cell {
        _ if !is_held(&entry, token) => Change::Keep,
        Some(cell) if entry.cached.is_some() => {
            put(&Entry { claim: None, ..entry }, cell.deadline, now)
        }
        _ => Change::Delete,
    }
}

/// Ends the claim with `token` by storing `cached`, or gives `None` if the claim was revoked.
pub(super) fn fill(
    entry: &Entry,
    token: Token,
    cached: &Cached,
    deadline: Timestamp,
    now: Timestamp,
) -> Option<Change> {
    let filled = Entry { claim: None, cached: Some(cached.clone()) };
    is_held(entry, token).then(|| put(&filled, deadline, now))
}

fn put(entry: &Entry, deadline: Timestamp, now: Timestamp) -> Change {
    Change::Put(Cell { payload: entry.encode(), deadline, touched: now })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded())]

        /// Actors 0 and 1 load, 2 and 3 write through, and 4 writes and invalidates. Each claims,
        /// goes to the database, and settles, over and over, in any interleaving.
        #[test]
        fn no_interleaving_leaves_an_old_row(order in proptest::collection::vec(0..5_usize, 0..300)) {
            let (now, later) = (Timestamp::from_millis(0), Timestamp::from_millis(9));
            let (mut cell, mut database) = (None, 0_u16);
            let (mut phase, mut seen) = ([0; 5], [0; 5]);
            let row = |value: u16| Row { value: vec![2, 2, (value >> 8) as u8, value as u8].into(), ..Row::default() };
            let any = Usable::default();
            for actor in order {
                let (entry, token) = (Entry::decode(cell.as_ref()).unwrap(), [actor as u8; 8]);
                let purpose = if actor < 2 { Purpose::Load } else { Purpose::Write };
                let is_reader = purpose == Purpose::Load;
                let change = match phase[actor] {
                    0 if is_reader && !matches!(judge(&entry, &any, now), Step::Load) => continue,
                    0 if actor == 4 => Change::Keep,
                    0 => claim(entry, cell.as_ref(), Claim { purpose, token, until: later }, now),
                    1 => {
                        database += u16::from(!is_reader);
                        seen[actor] = database;
                        Change::Keep
                    }
                    _ => {
                        let cached = Cached { row: row(seen[actor]), fresh_until: later, stale_until: later };
                        let otherwise = if is_reader { Change::Keep } else { Change::Delete };
                        fill(&entry, token, &cached, later, now).unwrap_or(otherwise)
                    }
                };
                phase[actor] = (phase[actor] + 1) % 3;
                match change {
                    Change::Keep => {}
                    Change::Put(new) => cell = Some(new),
                    Change::Delete => cell = None,
                }
                if let Step::Serve(cached) = judge(&Entry::decode(cell.as_ref()).unwrap(), &any, now)
                    && !phase[2..].contains(&2)
                {
                    prop_assert_eq!(cached.row, row(database));
                }
            }
        }
    }
}
