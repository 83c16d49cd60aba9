//! What a cache key holds, and its stored form.
//!
//! ```text
//! version (1) | claim | row, if there is one
//! claim: 0, or purpose (1 to load, 2 to write) | token (8) | until (6)
//! row:   fresh until (6) | stale until (6) | see `row`
//! ```

use bytes::Bytes;

use super::row::Row;
use crate::{
    Result,
    clock::Timestamp,
    codec::{
        version,
        wire::{Reader, Writer},
    },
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
            let row = Row::read(payload.slice_ref(reader.0))?;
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
            cached.row.write(&mut out);
        }
        out.into()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::{ErrorKind, testing::seeded};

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
            let value = value.map_or_else(Bytes::new, |_| Bytes::from_static(b"\x02\x0242"));
            let row = Row { value, ..Row::default() };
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

    #[test]
    fn what_follows_a_value_is_pinned() {
        #[derive(serde::Serialize, serde::Deserialize)]
        struct Stock {
            n: u8,
        }
        let at = Timestamp::from_millis;
        let row = |generation| Row::encode(&Stock { n: 7 }, at(generation)).unwrap().0;
        for (row, stored) in [
            (row(0), &b"\x07\x07{\"n\":7}\xcb\xaa\x0fg$\xae\x8b\n"[..]),
            (row(4), b"\x07\x07{\"n\":7}\xcb\xaa\x0fg$\xae\x8b\n\0\0\0\0\0\x04"),
            (Row::absent(at(4)), b"\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\x04"),
        ] {
            let cached = Some(Cached { row, fresh_until: at(2), stale_until: at(3) });
            let entry = Entry { claim: None, cached };
            assert_eq!(entry.encode().slice(14..), stored);
            assert_eq!(decode(&entry.encode()).unwrap(), entry);
        }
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
