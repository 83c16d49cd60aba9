//! The bytes of a user's index: a version, and slots of one size.
//!
//! A large index has vacant slots, so that a login changes a few bytes in place and the store sends
//! only those.

use super::{Entries, Entry, EntryState};
use crate::{
    DeviceId, EndReason, Error, Result, clock::Timestamp, codec::wire::Reader, session::id::Digest,
};

const VERSION: u8 = 2;
const ENTRY_LEN: usize = 37;
const PENDING: u8 = 0x80;
const VACANT: u8 = 0xff;
/// The bytes that tell one entry from another.
const NAME_LEN: usize = 24;
/// From this many entries on, an index has an eighth more slots than it needs.
const LARGE: usize = 32;

/// Leaves out what has expired. Gives `None` for bytes that are corrupt.
pub(super) fn decode(payload: &[u8], now: Timestamp) -> Result<Option<Entries>> {
    let (version, slots) = match payload {
        [1, slots @ ..] => (1, slots.chunks(ENTRY_LEN - Timestamp::LEN)),
        [VERSION, slots @ ..] => (VERSION, slots.chunks(ENTRY_LEN)),
        [] | [0, ..] => return Ok(None),
        [newer, ..] => return Err(Error::newer_format("a user's index", *newer)),
    };
    let mut entries = Vec::with_capacity(slots.len() + 1);
    for slot in slots.filter(|slot| slot.get(ENTRY_LEN - 1) != Some(&VACANT)) {
        let Some(entry) = read_entry(version, &mut Reader(slot)) else { return Ok(None) };
        if entry.expires >= now {
            entries.push(entry);
        }
    }
    Ok(Some(Entries(entries)))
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
    entries.0.iter().for_each(|entry| payload.extend_from_slice(&slot_of(entry)));
    payload.resize(length, VACANT);
    payload
}

/// Gives `None` if the entries do not fit, or would leave half of the slots vacant.
fn encode_in_place(entries: &Entries, previous: &[u8]) -> Option<Vec<u8>> {
    if previous.first() != Some(&VERSION) || previous.len() > 2 * ENTRY_LEN * entries.0.len() {
        return None;
    }
    let mut payload = previous.to_vec();
    let (slots, []) = payload[1..].as_chunks_mut::<ENTRY_LEN>() else { return None };
    let used =
        slots.iter().rposition(|slot| slot[ENTRY_LEN - 1] != VACANT).map_or(0, |last| last + 1);
    let mut rest = entries.0.iter().map(slot_of).peekable();
    for (at, slot) in slots.iter_mut().enumerate() {
        match rest.next_if(|entry| at >= used || entry[..NAME_LEN] == slot[..NAME_LEN]) {
            Some(entry) => *slot = entry,
            None => slot[ENTRY_LEN - 1] = VACANT,
        }
    }
    rest.peek().is_none().then_some(payload)
}

fn read_entry(version: u8, reader: &mut Reader<'_>) -> Option<Entry> {
    let (device, cell) = (DeviceId(reader.array()?), Digest(reader.array()?));
    let expires = reader.time()?;
    let live_until = if version == 1 { Timestamp::default() } else { reader.time()? };
    let state = match reader.byte()? {
        0 => EntryState::Active,
        PENDING => EntryState::Pending,
        reason => EntryState::Revoking(EndReason::from_byte(reason)?),
    };
    Some(Entry { device, cell, expires, live_until, state })
}

fn slot_of(entry: &Entry) -> [u8; ENTRY_LEN] {
    let mut bytes = [0; ENTRY_LEN];
    bytes[..8].copy_from_slice(&entry.device.0);
    bytes[8..24].copy_from_slice(&entry.cell.0);
    bytes[24..30].copy_from_slice(&entry.expires.to_bytes());
    bytes[30..36].copy_from_slice(&entry.live_until.to_bytes());
    bytes[36] = match entry.state {
        EntryState::Active => 0,
        EntryState::Pending => PENDING,
        EntryState::Revoking(reason) => reason as u8,
    };
    bytes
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
