//! One record's key and encryption.
//!
//! ```text
//! version 2   2 | what the cipher seals, bound to the name and to that 2
//! version 1   what the cipher seals, bound to the name; it starts with a 1
//! ```

use std::sync::Arc;

use zeroize::Zeroizing;

use crate::{
    Error, Key, Result,
    clock::Timestamp,
    code::{
        policy::Policy,
        record::{Format, Record},
    },
    codec::{Cipher, version},
    store::{Cell, Change},
};

const VERSION: u8 = 2;

/// Where a record is under one secret.
pub(super) struct Location {
    pub(super) key: Key,
    pub(super) name: String,
    pub(super) cipher: Arc<Cipher>,
    pub(super) policy: Arc<Policy>,
}

impl Location {
    /// Applies `rule` to the record in `cell`, and gives the change to store.
    pub(super) fn edit<T, E: From<Error>>(
        &self,
        cell: Option<&Cell>,
        now: Timestamp,
        rule: impl FnOnce(&mut Record) -> Result<T, E>,
    ) -> Result<(Change, T), E> {
        let before = self.open(cell, now)?;
        let mut record = before.clone();
        let output = rule(&mut record)?;
        Ok((if record == before { Change::Keep } else { self.save(&record, now)? }, output))
    }

    pub(super) fn open(&self, cell: Option<&Cell>, now: Timestamp) -> Result<Record> {
        let Some(Cell { payload, .. }) = cell else { return Ok(Record::default()) };
        let (format, plain) = match version::fields("a record of codes", VERSION, payload)? {
            Some(sealed) => (Format::V2, self.cipher.open(&self.label(), sealed.0)?),
            None => (Format::V1, self.cipher.open(self.name.as_bytes(), payload)?),
        };
        let mut record = plain.and_then(|plain| format.decode(&plain)).unwrap_or_else(|| {
            tracing::error!(key = %self.key, "the stored record is corrupt and counts as absent");
            Record::default()
        });
        record.prune(&self.policy, now);
        Ok(record)
    }

    fn save(&self, record: &Record, now: Timestamp) -> Result<Change> {
        let deadline = record.deadline(&self.policy);
        if deadline <= now {
            return Ok(Change::Delete);
        }
        let sealed = self.cipher.seal(&self.label(), &Zeroizing::new(Format::encode(record)))?;
        let payload = [&[VERSION][..], &sealed].concat().into();
        Ok(Change::Put(Cell { payload, deadline, touched: now }))
    }

    fn label(&self) -> Vec<u8> {
        [self.name.as_bytes(), &[VERSION]].concat()
    }
}
