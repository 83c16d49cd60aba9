//! A cell and its stored form.
//!
//! ```text
//! version (1) | key check (4) | revision (8) | deadline (6) | touched (6) | payload
//! ```
//!
//! The first two fields keep their place in every version, so that a newer cell can be told from
//! a corrupt one. A write is conditional on the whole header.

use std::ops::Deref;

use bytes::{Buf, Bytes};
use xxhash_rust::xxh3::xxh3_64;

use crate::{Error, Key, Result, clock::Timestamp, codec::wire::Reader};

const VERSION: u8 = 1;
/// The length of version, key check and revision, which a touch leaves as they are.
const FIXED_LEN: usize = 13;
pub(super) const HEADER_LEN: usize = FIXED_LEN + 2 * Timestamp::LEN;

/// What a key holds.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Cell {
    /// Starts with the format version of the feature that owns it.
    pub(crate) payload: Bytes,
    /// When the store forgets the cell.
    pub(crate) deadline: Timestamp,
    /// A second time that can be moved without sending the payload again.
    pub(crate) touched: Timestamp,
}

/// The first bytes at a key, even if they are not a cell's. Empty if there are none.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Header {
    bytes: [u8; HEADER_LEN],
    len: u8,
}

/// A key's state at one moment, which a write can be made conditional on.
#[derive(Clone, Default)]
pub(crate) struct Snapshot {
    header: Header,
    /// As it is stored, since a write sends only what differs from it.
    cell: Option<Cell>,
}

/// How much a write must survive before it is acknowledged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Durability {
    /// The master has it.
    Normal,
    /// For writes that take access away, or that a later revocation depends on. The master's
    /// replicas have it too. It goes through when Redis is out of memory, so it must not make a cell
    /// much larger.
    Critical,
}

/// The outcome of a conditional write, with the key's state after it.
pub(crate) enum Written {
    Done(Snapshot),
    Conflict(Snapshot),
}

/// A conditional write, as the back ends take it.
#[derive(Clone)]
pub(crate) struct Write {
    pub(super) key: Key,
    pub(super) expected: Header,
    /// The payload behind the expected header, if that is a cell's.
    pub(super) previous: Option<Bytes>,
    /// Empty for a deletion.
    pub(super) header: Header,
    /// Empty for a touch, which leaves the payload as it is.
    pub(super) payload: Bytes,
    pub(super) deadline: Timestamp,
    pub(super) mode: Mode,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    Replace(Durability),
    Touch,
    /// Only compares.
    Check,
}

impl Write {
    pub(super) fn keeps_deadline(&self) -> bool {
        let deadline = FIXED_LEN..FIXED_LEN + Timestamp::LEN;
        self.expected.get(deadline.clone()) == self.header.get(deadline)
    }
}

impl Header {
    pub(super) fn of(value: &[u8]) -> Self {
        let (mut bytes, len) = ([0; HEADER_LEN], value.len().min(HEADER_LEN));
        bytes[..len].copy_from_slice(&value[..len]);
        Self { bytes, len: len as u8 }
    }

    fn new(key: &Key, revision: [u8; 8], cell: &Cell) -> Self {
        let mut bytes = [VERSION; HEADER_LEN];
        bytes[1..5].copy_from_slice(&key_check(key));
        bytes[5..FIXED_LEN].copy_from_slice(&revision);
        Self::of(&bytes).with_times(cell.deadline, cell.touched)
    }

    fn with_times(mut self, deadline: Timestamp, touched: Timestamp) -> Self {
        self.bytes[FIXED_LEN..]
            .copy_from_slice([deadline, touched].map(Timestamp::to_bytes).as_flattened());
        self
    }
}

impl Deref for Header {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes[..self.len.into()]
    }
}

fn key_check(key: &Key) -> [u8; 4] {
    (xxh3_64(key.bytes()) as u32).to_be_bytes()
}

impl Snapshot {
    /// Reads what was found at `key`. Bytes that are not this key's cell count as absent.
    pub(super) fn decode(key: &Key, mut value: Bytes) -> Result<Self> {
        if value.is_empty() {
            return Ok(Self::default());
        }
        let mut reader = Reader(&value);
        let times = match (reader.byte(), reader.array() == Some(key_check(key))) {
            (Some(VERSION), true) => reader.array::<8>().and(reader.time().zip(reader.time())),
            (Some(newer), true) if newer > VERSION => {
                return Err(Error::newer_format("a stored cell", newer));
            }
            _ => None,
        };
        if times.is_none() {
            tracing::error!(%key, "the stored value is corrupt and counts as absent");
        }
        let header = Header::of(&value);
        value.advance(header.len());
        let cell = times.map(|(deadline, touched)| Cell { payload: value, deadline, touched });
        Ok(Self { header, cell })
    }

    pub(crate) fn cell(&self) -> Option<&Cell> {
        self.cell.as_ref()
    }

    pub(crate) fn into_cell(self) -> Option<Cell> {
        self.cell
    }

    pub(super) fn is_same_as(&self, other: &Self) -> bool {
        self.header == other.header
    }

    /// The operation that tells whether `key` is still in this state.
    pub(super) fn check(&self, key: &Key) -> Write {
        Write {
            key: key.clone(),
            expected: self.header,
            previous: None,
            header: Header::default(),
            payload: Bytes::new(),
            deadline: Timestamp::default(),
            mode: Mode::Check,
        }
    }

    /// The write that puts `cell` in this state's place, and the state that it leads to.
    pub(super) fn replace(
        &self,
        key: &Key,
        cell: Option<Cell>,
        durability: Durability,
    ) -> (Write, Self) {
        let revision = rand::random::<u64>().to_le_bytes();
        let header = cell.as_ref().map(|cell| Header::new(key, revision, cell)).unwrap_or_default();
        let write = Write {
            key: key.clone(),
            expected: self.header,
            previous: self.cell.as_ref().map(|cell| cell.payload.clone()),
            header,
            payload: cell.as_ref().map(|cell| cell.payload.clone()).unwrap_or_default(),
            // Redis refuses an expiry time of zero.
            deadline: cell
                .as_ref()
                .map(|cell| cell.deadline)
                .unwrap_or_default()
                .max(Timestamp::from_millis(1)),
            mode: Mode::Replace(durability),
        };
        (write, Self { header, cell })
    }

    /// The write that moves this cell's times forward, unless it would move nothing.
    pub(super) fn touch(
        &self,
        key: &Key,
        deadline: Timestamp,
        touched: Timestamp,
    ) -> Option<Write> {
        let cell =
            self.cell.as_ref().filter(|cell| cell.deadline < deadline || cell.touched < touched)?;
        let (deadline, touched) = (deadline.max(cell.deadline), touched.max(cell.touched));
        Some(Write {
            key: key.clone(),
            expected: self.header,
            previous: None,
            header: self.header.with_times(deadline, touched),
            payload: Bytes::new(),
            deadline,
            mode: Mode::Touch,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ErrorKind;

    const VERSION_1: &[u8] =
        b"\x01~>\xfa#revision\x01\x02\x03\x04\x05\x06\x00\x00\x00\x00\x01\x00payload";

    fn key() -> Key {
        Key::new("a", "b", "c")
    }

    fn decode(key: &Key, value: &[u8]) -> Result<Snapshot> {
        Snapshot::decode(key, Bytes::copy_from_slice(value))
    }

    #[test]
    fn version_1_is_pinned() {
        let cell = Cell {
            payload: Bytes::from_static(b"payload"),
            deadline: Timestamp::from_millis(0x0102_0304_0506),
            touched: Timestamp::from_millis(256),
        };
        assert_eq!([&*Header::new(&key(), *b"revision", &cell), &cell.payload].concat(), VERSION_1);
        assert!(decode(&key(), VERSION_1).unwrap().cell == Some(cell));
    }

    #[test]
    fn another_keys_cell_is_not_handed_out() {
        assert!(decode(&Key::new("a", "b", "d"), VERSION_1).unwrap().cell.is_none());
    }

    #[test]
    fn a_cut_header_counts_as_absent() {
        for length in 0..HEADER_LEN {
            assert!(decode(&key(), &VERSION_1[..length]).unwrap().cell.is_none());
        }
    }

    #[test]
    fn a_newer_version_is_an_error() {
        let newer = [&[2], &VERSION_1[1..]].concat();
        let kind = decode(&key(), &newer).err().map(|error| error.kind());
        assert_eq!(kind, Some(ErrorKind::NewerFormat));
    }
}
