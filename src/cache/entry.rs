//! What a cache key holds, and its stored form.
//!
//! ```text
//! version (1) | claim | row, if there is one
//! claim: 0, or purpose (1 to load, 2 to write) | token (8) | until (6)
//! row:   fresh until (6) | stale until (6) | value, or nothing if the row does not exist
//! ```

use bytes::Bytes;
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    Error, ErrorKind, Result,
    clock::Timestamp,
    codec::Value,
    codec::version,
    codec::wire::{Reader, Writer},
    store::Cell,
};

const VERSION: u8 = 1;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Entry {
    pub(super) claim: Option<Claim>,
    pub(super) cached: Option<Cached>,
}

/// The right to store the key's next row. Deleting the entry revokes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Claim {
    pub(super) purpose: Purpose,
    pub(super) token: Token,
    pub(super) until: Timestamp,
}

pub(super) type Token = [u8; 8];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Purpose {
    Load = 1,
    Write = 2,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Cached {
    pub(super) row: Row,
    pub(super) fresh_until: Timestamp,
    pub(super) stale_until: Timestamp,
}

/// An encoded `Option<T>`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Row(pub(super) Bytes);

impl Row {
    pub(super) fn encode<T: Serialize>(value: Option<&T>) -> Result<(Self, usize)> {
        let Some(value) = value else { return Ok((Self::default(), 0)) };
        let value = Value::encode(value, "a loaded value")?;
        let mut bytes = Vec::new();
        value.borrowed().write(&mut bytes);
        Ok((Self(bytes.into()), value.borrowed().json_len()))
    }

    pub(super) fn decode<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        if self.is_absent() {
            return Ok(None);
        }
        let corrupt = || Error::new(ErrorKind::Value, "a cached value is corrupt");
        Value::read(&mut Reader(&self.0)).ok_or_else(corrupt)?.decode("a cached value").map(Some)
    }

    pub(super) fn is_absent(&self) -> bool {
        self.0.is_empty()
    }
}

impl Entry {
    /// No cell, or a corrupt one, gives an empty entry.
    pub(super) fn decode(cell: Option<&Cell>) -> Result<Self> {
        let Some(Cell { payload, .. }) = cell else { return Ok(Self::default()) };
        let fields = version::fields("a cache entry", VERSION, payload)?;
        Ok(fields.and_then(|reader| Self::read(payload, reader)).unwrap_or_else(|| {
            tracing::error!("a cache entry is corrupt and counts as a miss");
            Self::default()
        }))
    }

    fn read(payload: &Bytes, mut reader: Reader<'_>) -> Option<Self> {
        let purpose = match reader.byte()? {
            0 => None,
            1 => Some(Purpose::Load),
            2 => Some(Purpose::Write),
            _ => return None,
        };
        let mut entry = Self::default();
        if let Some(purpose) = purpose {
            entry.claim = Some(Claim { purpose, token: reader.array()?, until: reader.time()? });
        }
        if !reader.0.is_empty() {
            let (fresh_until, stale_until) = (reader.time()?, reader.time()?);
            let row = Row(payload.slice_ref(reader.0));
            entry.cached = Some(Cached { row, fresh_until, stale_until });
        }
        Some(entry)
    }

    pub(super) fn encode(&self) -> Bytes {
        let mut out = vec![VERSION, self.claim.map_or(0, |claim| claim.purpose as u8)];
        if let Some(claim) = self.claim {
            out.extend_from_slice(&claim.token);
            out.time(claim.until);
        }
        if let Some(cached) = &self.cached {
            out.time(cached.fresh_until);
            out.time(cached.stale_until);
            out.extend_from_slice(&cached.row.0);
        }
        out.into()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    fn decode(payload: &[u8]) -> Result<Entry> {
        let time = Timestamp::default();
        Entry::decode(Some(&Cell {
            payload: payload.to_vec().into(),
            deadline: time,
            touched: time,
        }))
    }

    #[test]
    fn version_1_is_pinned() {
        let at = Timestamp::from_millis;
        let cached = |value: Option<&u8>| {
            let row = Row::encode(value).unwrap().0;
            Some(Cached { row, fresh_until: at(2), stale_until: at(3) })
        };
        let claim = |purpose| Some(Claim { purpose, token: *b"my token", until: at(1) });
        for (claim, cached, stored) in [
            (claim(Purpose::Load), None, &b"\x01\x01my token\0\0\0\0\0\x01"[..]),
            (None, cached(None), b"\x01\0\0\0\0\0\0\x02\0\0\0\0\0\x03"),
            (
                claim(Purpose::Write),
                cached(Some(&42)),
                b"\x01\x02my token\0\0\0\0\0\x01\0\0\0\0\0\x02\0\0\0\0\0\x03\x02\x0242",
            ),
        ] {
            let entry = Entry { claim, cached };
            assert_eq!(entry.encode(), stored);
            assert_eq!(decode(stored).unwrap(), entry);
        }
        assert_eq!(decode(b"\x02").unwrap_err().kind(), ErrorKind::NewerFormat);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn corrupt_bytes_are_a_miss_and_no_error(kind in 0..4_u8, rest: Vec<u8>) {
            let entry = decode(&[&[VERSION, kind][..], &rest].concat()).unwrap();
            prop_assert!(kind < 3 || entry == Entry::default());
            if let Some(Cached { row, .. }) = entry.cached {
                prop_assert!(row.is_absent() || row.decode::<[String; 2]>().is_err());
            }
        }
    }
}
