//! A loader's result as it is stored.
//!
//! ```text
//! value | hash of its fields (8) | generation (6), unless the table was never cleared
//! ```
//!
//! A row that does not exist has an empty value, and no bytes at all if the table was never
//! cleared. Release 0.1 stored the value alone, and ignores what follows it.

use bytes::Bytes;
use serde::{Serialize, de::DeserializeOwned};

use super::generation::Generation;
use crate::{
    Error, ErrorKind, Result,
    codec::{
        Value,
        value::Fields,
        wire::{Reader, Writer},
    },
};

const NO_VALUE: &[u8] = &[0, 0];

/// An encoded `Option<T>`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Row {
    /// Empty if the row does not exist.
    pub(super) value: Bytes,
    /// The fields that the type had in the build that stored the value.
    pub(super) fields: Option<Fields>,
    /// The table's generation before the database was asked.
    pub(super) generation: Generation,
}

impl Row {
    pub(super) fn absent(generation: Generation) -> Self {
        Self { generation, ..Self::default() }
    }

    /// Also gives the value as a hit will give it, and its size as JSON.
    pub(super) fn encode<T>(value: &T, generation: Generation) -> Result<(Self, T, usize)>
    where
        T: Serialize + DeserializeOwned,
    {
        let (value, read) = Value::encode_exact(value, "a loaded value")?;
        let mut bytes = Vec::new();
        value.borrowed().write(&mut bytes);
        let row = Self { value: bytes.into(), fields: Fields::of(&read), generation };
        Ok((row, read, value.borrowed().json_len()))
    }

    /// Fails unless the row was stored by a build whose type has the same fields as `T`.
    pub(super) fn decode<T: Serialize + DeserializeOwned>(&self) -> Result<Option<T>> {
        if self.is_absent() {
            return Ok(None);
        }
        let corrupt = || Error::new(ErrorKind::Value, "a cached value is corrupt");
        let value = Value::read(&mut Reader(&self.value)).ok_or_else(corrupt)?;
        value.decode_with_fields(self.fields, "a cached value").map(Some)
    }

    pub(super) fn is_absent(&self) -> bool {
        self.value.is_empty()
    }

    pub(super) fn read(stored: Bytes) -> Option<Self> {
        if stored.is_empty() {
            return Some(Self::default());
        }
        let mut reader = Reader(&stored);
        let exists = Value::read(&mut reader)?.json_len() > 0;
        let value = stored.slice(..stored.len() - reader.0.len());
        let (fields, generation) = (reader.array().map(Fields), reader.time().unwrap_or_default());
        Some(if exists { Self { value, fields, generation } } else { Self::absent(generation) })
    }

    pub(super) fn write(&self, out: &mut Vec<u8>) {
        let was_cleared = self.generation != Generation::default();
        out.extend_from_slice(if was_cleared && self.is_absent() { NO_VALUE } else { &self.value });
        if was_cleared || self.fields.is_some() {
            out.extend_from_slice(&self.fields.unwrap_or_default().0);
        }
        if was_cleared {
            out.time(self.generation);
        }
    }
}
