//! The bytes of a user's index: a version, and slots of one size.
//!
//! A large index has vacant slots, so that a login changes a few bytes in place and the store sends
//! only those.

use super::{Entries, Entry, EntryState};
use crate::{DeviceId, EndReason, Error, Result, clock::Timestamp, session::id::Digest};

const VERSION: u8 = 2;
const ENTRY_LEN: usize = 37;
// Where the fields after the device start in a slot.
const CELL: usize = 8;
const EXPIRES: usize = 24;
const LIVE_UNTIL: usize = 30;
const STATE: usize = 36;
const PENDING: u8 = 0x80;
const VACANT: u8 = 0xff;
/// From this many entries on, an index has an eighth more slots than it needs.
const LARGE: usize = 32;

/// Leaves out what has expired. Gives `None` for bytes that are corrupt.
pub(super) fn decode(payload: &[u8], now: Timestamp) -> Result<Option<Entries>> {
    let slots = match payload {
        [1, slots @ ..] => return decode(&upgrade(slots), now),
        [VERSION, slots @ ..] => slots,
        [] | [0, ..] => return Ok(None),
        [newer, ..] => return Err(Error::newer_format("a user's index", *newer)),
    };
    let (slots, []) = slots.as_chunks::<ENTRY_LEN>() else { return Ok(None) };
    let (mut entries, mut is_corrupt) = (Vec::with_capacity(slots.len() + 1), false);
    let read = |slot: &[u8; ENTRY_LEN]| {
        let state = match slot[STATE] {
            0 => EntryState::Active,
            PENDING => EntryState::Pending,
            VACANT => return None,
            reason => {
                let reason = EndReason::from_byte(reason);
                is_corrupt |= reason.is_none();
                EntryState::Revoking(reason?)
            }
        };
        let [expires, live_until] =
            [EXPIRES, LIVE_UNTIL].map(|at| Timestamp::from_bytes(field(slot, at)));
        let (device, cell) = (DeviceId(field(slot, 0)), Digest(field(slot, CELL)));
        (expires >= now).then_some(Entry { device, cell, expires, live_until, state })
    };
    entries.extend(slots.iter().filter_map(read));
    Ok((!is_corrupt).then_some(Entries(entries)))
}

/// The slots of version 1 have no `live_until`.
fn upgrade(slots: &[u8]) -> Vec<u8> {
    let mut payload = vec![VERSION];
    for slot in slots.chunks(ENTRY_LEN - Timestamp::LEN) {
        let (front, state) = slot.split_at(slot.len() - 1);
        payload.extend([front, &[0; Timestamp::LEN], state].concat());
    }
    payload
}

#[inline(always)]
fn field<const N: usize>(slot: &[u8; ENTRY_LEN], at: usize) -> [u8; N] {
    *slot[at..].first_chunk().unwrap_or(&[0; N])
}

/// `previous` is the payload that this one replaces.
pub(super) fn encode(entries: &Entries, previous: &[u8]) -> Vec<u8> {
    let count = entries.0.len();
    if count >= LARGE
        && let Some(payload) = encode_in_place(entries, previous)
    {
        return payload;
    }
    let length = 1 + ENTRY_LEN * if count >= LARGE { count + count / 8 } else { count };
    let mut payload = Vec::with_capacity(length);
    payload.push(VERSION);
    payload.resize(length, VACANT);
    entries
        .0
        .iter()
        .zip(payload[1..].as_chunks_mut().0)
        .for_each(|(entry, slot)| fill(slot, entry));
    payload
}

/// Gives `None` if the entries do not fit, or would leave half of the slots vacant.
fn encode_in_place(entries: &Entries, previous: &[u8]) -> Option<Vec<u8>> {
    if previous.first() != Some(&VERSION) || previous.len() > 2 * ENTRY_LEN * entries.0.len() {
        return None;
    }
    let mut payload = previous.to_vec();
    let (slots, []) = payload[1..].as_chunks_mut::<ENTRY_LEN>() else { return None };
    let used = slots.iter().rposition(|slot| slot[STATE] != VACANT).map_or(0, |last| last + 1);
    let mut rest = entries.0.iter().peekable();
    for (at, slot) in slots.iter_mut().enumerate() {
        let is_its_slot =
            |entry: &Entry| slot[..CELL] == entry.device.0 && slot[CELL..EXPIRES] == entry.cell.0;
        match rest.next_if(|entry| at >= used || is_its_slot(entry)) {
            Some(entry) => fill(slot, entry),
            None => slot[STATE] = VACANT,
        }
    }
    rest.peek().is_none().then_some(payload)
}

#[inline]
fn fill(slot: &mut [u8; ENTRY_LEN], entry: &Entry) {
    slot[..CELL].copy_from_slice(&entry.device.0);
    slot[CELL..EXPIRES].copy_from_slice(&entry.cell.0);
    slot[EXPIRES..LIVE_UNTIL].copy_from_slice(&entry.expires.to_bytes());
    slot[LIVE_UNTIL..STATE].copy_from_slice(&entry.live_until.to_bytes());
    slot[STATE] = match entry.state {
        EntryState::Active => 0,
        EntryState::Pending => PENDING,
        EntryState::Revoking(reason) => reason as u8,
    };
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    const VERSION_1: &[u8] =
        b"\x01device-10123456789abcdef\0\0\0\0\0\x05\x00device-2fedcba9876543210\0\0\0\0\0\x09\x03";
    const VERSION_2: &[u8] = b"\x02device-10123456789abcdef\0\0\0\0\0\x05\0\0\0\0\0\0\x00\
        device-2fedcba9876543210\0\0\0\0\0\x09\0\0\0\0\0\0\x03\
        device-3................\0\0\0\0\0\x09\0\0\0\0\0\x07\x80";

    fn decode(payload: &[u8], now: u64) -> Option<Entries> {
        super::decode(payload, Timestamp::from_millis(now)).unwrap()
    }

    #[test]
    fn both_versions_are_pinned() {
        let (old, new) = (decode(VERSION_1, 0).unwrap(), decode(VERSION_2, 0).unwrap());
        assert_eq!((&old.0[..], encode(&new, &[])), (&new.0[..2], VERSION_2.to_vec()));
        let states: Vec<_> = new.0.iter().map(|entry| entry.state).collect();
        let revoking = EntryState::Revoking(EndReason::SignedInElsewhere);
        assert_eq!(states, [EntryState::Active, revoking, EntryState::Pending]);
        assert_eq!((new.0[1].device.0, new.0[1].cell.0), (*b"device-2", *b"fedcba9876543210"));
        assert_eq!((new.0[2].expires.as_millis(), new.0[2].live_until.as_millis()), (9, 7));
    }

    #[test]
    fn expired_and_corrupt_entries_are_not_read() {
        assert_eq!(decode(VERSION_1, 6).unwrap().0.len(), 1);
        assert_eq!(decode(&VERSION_2[..40], 0), None);
        assert!(super::decode(b"\x03", Timestamp::default()).is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 32, ..seeded() })]

        /// A step adds an entry, or drops the one at this place.
        #[test]
        fn a_large_index_comes_back_in_order_and_mostly_changes_in_place(
            steps in proptest::collection::vec(any::<Option<usize>>(), 200),
        ) {
            let entry = |n: usize| {
                let (expires, live_until) = Default::default();
                Entry { device: DeviceId((n as u64).to_be_bytes()), cell: Digest([7; 16]), expires, live_until, state: EntryState::Active }
            };
            let mut entries = Entries((0..200).map(entry).collect());
            let (mut payload, mut in_place) = (encode(&entries, &[]), 0);
            for (n, step) in steps.into_iter().enumerate() {
                match step {
                    Some(at) => _ = entries.0.remove(at % entries.0.len()),
                    None => entries.0.push(entry(200 + n)),
                }
                let next = encode(&entries, &payload);
                prop_assert_eq!(decode(&next, 0), Some(entries.clone()));
                let changed = next.iter().zip(&payload).filter(|(a, b)| a != b).count();
                in_place += usize::from(next.len() == payload.len() && changed <= ENTRY_LEN);
                payload = next;
            }
            prop_assert!(in_place > 190);
        }
    }
}
