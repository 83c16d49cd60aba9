//! What a table's key holds.
//!
//! ```text
//! version (1) | id (8) | value, or nothing once it has been taken
//! ```

use std::time::Duration;

use crate::{
    Result,
    clock::Timestamp,
    codec::{Value, version},
    store::{Cell, Change},
};

const VERSION: u8 = 1;
/// Far longer than a write can be on its way.
const TOMBSTONE_LIFE: Duration = Duration::from_secs(60);

/// Tells a value from one that is set later at the same key. An update keeps it.
pub(super) type Id = [u8; 8];

#[derive(Clone, Copy)]
pub(super) struct Record<'a> {
    pub(super) id: Id,
    pub(super) value: Value<&'a [u8]>,
    pub(super) deadline: Timestamp,
    pub(super) written: Timestamp,
}

impl<'a> Record<'a> {
    /// Gives `None` if there is no cell, or its value was taken or is corrupt.
    pub(super) fn decode(cell: Option<&'a Cell>) -> Result<Option<Self>> {
        let Some(Cell { payload, deadline, touched }) = cell else { return Ok(None) };
        let fields = version::fields("a table's value", VERSION, payload)?;
        Ok(fields.and_then(|mut reader| {
            let (id, value) = (reader.array()?, Value::read(&mut reader)?);
            Some(Self { id, value, deadline: *deadline, written: *touched })
        }))
    }

    pub(super) fn put(self) -> Change {
        let mut payload = header(self.id);
        self.value.write(&mut payload);
        Change::Put(Cell {
            payload: payload.into(),
            deadline: self.deadline,
            touched: self.written,
        })
    }

    pub(super) fn removal(self) -> Removal {
        Removal { id: self.id, written: self.written, until: self.deadline }
    }
}

fn header(id: Id) -> Vec<u8> {
    [&[VERSION][..], &id].concat()
}

/// The end of one value.
#[derive(Clone, Copy)]
pub(super) struct Removal {
    id: Id,
    written: Timestamp,
    /// When the value would have expired.
    pub(super) until: Timestamp,
}

impl Removal {
    /// Leaves a tombstone. If the reply is lost, the write that is sent again knows its own
    /// tombstone, while an empty key would not tell who had taken the value.
    pub(super) fn put(self, now: Timestamp) -> Change {
        let payload = header(self.id).into();
        Change::Put(Cell { payload, deadline: now + TOMBSTONE_LIFE, touched: now })
    }

    /// Deletes the value, or one that it had replaced, if Redis has brought it back.
    pub(super) fn replay(self, cell: Option<&Cell>) -> Result<Change> {
        let is_back = |found: Record| found.id == self.id || found.written < self.written;
        Ok(if Record::decode(cell)?.is_some_and(is_back) { Change::Delete } else { Change::Keep })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ErrorKind;

    fn cell(id: &Id, written: u64) -> Cell {
        let value = Value::encode(&42, "it").unwrap();
        let (deadline, written) = (Timestamp::from_millis(99), Timestamp::from_millis(written));
        let record = Record { id: *id, value: value.borrowed(), deadline, written };
        let Change::Put(cell) = record.put() else { unreachable!() };
        cell
    }

    #[test]
    fn version_1_is_pinned() {
        let cell = cell(b"value id", 1);
        assert_eq!(cell.payload, b"\x01value id\x02\x0242"[..]);
        let removal = Record::decode(Some(&cell)).unwrap().unwrap().removal();
        let Change::Put(tombstone) = removal.put(cell.touched) else { unreachable!() };
        assert_eq!(tombstone.payload, b"\x01value id"[..]);
        assert!(Record::decode(Some(&tombstone)).unwrap().is_none());

        let newer = Cell { payload: vec![2].into(), ..cell };
        assert_eq!(Record::decode(Some(&newer)).err().unwrap().kind(), ErrorKind::NewerFormat);
    }

    #[test]
    fn a_replay_spares_only_a_later_value() {
        let removal = Record::decode(Some(&cell(b"the same", 5))).unwrap().unwrap().removal();
        let deletes = |cell| matches!(removal.replay(Some(&cell)), Ok(Change::Delete));
        assert!(deletes(cell(b"the same", 5)) && deletes(cell(b"an older", 4)));
        assert!(!deletes(cell(b"a later!", 5)));
    }
}
