//! The line of instances that wait for a lock.
//!
//! It only decides whose turn it is; the lock's record alone decides who holds it. It has a cell
//! of its own, since a distant waiter could never win a write to one that the holder keeps changing.
//!
//! ```text
//! version (1) | for each waiter, first to last: ticket (8) | end of its place (6)
//! ```

use std::time::Duration;

use crate::{
    Result,
    clock::Timestamp,
    codec::{version, wire::Writer},
    store::{Cell, Change},
};

const VERSION: u8 = 1;
/// How long a waiter that has crashed holds up the others. A live one renews its place halfway.
const PLACE_LASTS: Duration = Duration::from_secs(3);
/// Further waiters get a place when there is room.
const MAX_WAITERS: usize = 256;

/// Random, and new for each wait.
pub(super) type Ticket = [u8; 8];

#[derive(Default)]
pub(super) struct Line(Vec<(Ticket, Timestamp)>);

impl Line {
    /// Whether no one stands before the holder of `ticket`, or before a caller who has none.
    pub(super) fn lets_in(&self, ticket: Option<Ticket>) -> bool {
        self.0.first().is_none_or(|(first, _)| Some(*first) == ticket)
    }

    /// Whether `ticket` has a place that need not be renewed yet.
    pub(super) fn keeps(&self, ticket: Ticket, now: Timestamp) -> bool {
        self.0.iter().any(|(waiter, until)| *waiter == ticket && now + PLACE_LASTS / 2 < *until)
    }

    /// Renews the place of `ticket`, or gives it the last one.
    pub(super) fn join(mut self, ticket: Ticket, now: Timestamp) -> Change {
        match self.0.iter().position(|(waiter, _)| *waiter == ticket) {
            Some(place) => self.0[place].1 = now + PLACE_LASTS,
            None if self.0.len() < MAX_WAITERS => self.0.push((ticket, now + PLACE_LASTS)),
            None => return Change::Keep,
        }
        self.encode(now)
    }

    pub(super) fn leave(mut self, ticket: Ticket, now: Timestamp) -> Change {
        self.0.retain(|(waiter, _)| *waiter != ticket);
        self.encode(now)
    }

    fn encode(self, now: Timestamp) -> Change {
        let Some(deadline) = self.0.iter().map(|(_, until)| *until).max() else {
            return Change::Delete;
        };
        let mut payload = vec![VERSION];
        for (ticket, until) in self.0 {
            payload.extend(ticket);
            payload.time(until);
        }
        Change::Put(Cell { payload: payload.into(), deadline, touched: now })
    }

    /// Leaves out the places that have run out, and whatever is corrupt.
    pub(super) fn decode(cell: Option<&Cell>, now: Timestamp) -> Result<Self> {
        let payload = cell.map_or(&[][..], |cell| &cell.payload);
        let Some(mut reader) = version::fields("a lock's line", VERSION, payload)? else {
            return Ok(Self::default());
        };
        let waiters = std::iter::from_fn(|| Some((reader.array()?, reader.time()?)));
        Ok(Self(waiters.filter(|(_, until)| now < *until).collect()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const VERSION_1: &[u8] = b"\x01ticket a\0\0\0\0\x0b\xb8ticket b\0\0\0\0\x0f\xa0";
    const A: Ticket = *b"ticket a";
    const B: Ticket = *b"ticket b";

    fn at(millis: u64) -> Timestamp {
        Timestamp::from_millis(millis)
    }

    fn joined(cell: Option<&Cell>, ticket: Ticket, now: Timestamp) -> Cell {
        let Change::Put(cell) = Line::decode(cell, now).unwrap().join(ticket, now) else {
            panic!()
        };
        cell
    }

    #[test]
    fn version_1_is_pinned() {
        let cell = joined(Some(&joined(None, A, at(0))), B, at(1000));
        assert_eq!((&cell.payload[..], cell.deadline), (VERSION_1, at(4000)));
    }

    #[test]
    fn a_place_is_kept_by_renewing_it_and_lost_by_silence() {
        let line = joined(Some(&joined(None, A, at(0))), B, at(1000));
        let let_in = |cell: &Cell, now| {
            let line = Line::decode(Some(cell), at(now)).unwrap();
            [Some(A), Some(B), None].map(|ticket| line.lets_in(ticket))
        };
        assert_eq!(let_in(&line, 2999), [true, false, false]);
        assert_eq!(let_in(&line, 3000), [false, true, false]);
        assert_eq!(let_in(&line, 4000), [true, true, true]);
        assert_eq!(let_in(&joined(Some(&line), A, at(2000)), 3500), [true, false, false]);
    }
}
