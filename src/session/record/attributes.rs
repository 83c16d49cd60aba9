//! A session's attributes, which stay encoded until one is asked for.
//!
//! Stored as their count, then each name and value in the order of the names. An attribute with a
//! deadline of its own has `0 | deadline (6)` before its value, which never starts with a zero.

use std::{cmp::Ordering, fmt, ops::Range};

use bytes::{Buf, Bytes};
use serde::{Serialize, de::DeserializeOwned};
use smallvec::SmallVec;

use crate::{
    Result,
    clock::Timestamp,
    codec::Value,
    codec::wire::{Reader, Writer},
};

#[derive(Clone, Default)]
pub(crate) struct Attributes {
    entries: Bytes,
    offsets: Offsets,
    size: usize,
    /// No attribute expires before this.
    next_expiry: Option<Timestamp>,
}

/// Where each entry starts, for a binary search.
type Offsets = SmallVec<[u32; 10]>;

/// A value, owned or borrowed from a stored record, and its deadline if it has one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Attribute<Data = Vec<u8>> {
    pub(crate) value: Value<Data>,
    pub(crate) expires: Option<Timestamp>,
}

impl Attribute {
    /// An attribute that lasts as long as its session.
    pub(crate) fn encode(name: &str, value: &(impl Serialize + ?Sized)) -> Result<Self> {
        Ok(Self { value: Value::encode(value, AttributeName(name))?, expires: None })
    }

    pub(crate) fn borrowed(&self) -> Attribute<&[u8]> {
        Attribute { value: self.value.borrowed(), expires: self.expires }
    }
}

impl Attribute<&[u8]> {
    #[allow(dead_code, reason = "only axum-login keeps a copy")]
    pub(crate) fn into_owned(self) -> Attribute {
        Attribute { value: self.value.into_owned(), expires: self.expires }
    }

    pub(crate) fn is_live(&self, now: Timestamp) -> bool {
        self.expires.is_none_or(|expires| now < expires)
    }
}

pub(crate) fn decode_attribute<T: DeserializeOwned>(
    name: &str,
    attribute: Option<Attribute<&[u8]>>,
) -> Result<Option<T>> {
    attribute.map(|attribute| attribute.value.decode(AttributeName(name))).transpose()
}

/// Replaces an attribute by what `change` makes of it. A deadline of its own stays.
pub(crate) fn update_attribute<T: Serialize + DeserializeOwned>(
    name: &str,
    before: Option<Attribute<&[u8]>>,
    change: impl FnOnce(Option<T>) -> T,
) -> Result<(Attribute, T)> {
    let after = change(decode_attribute(name, before)?);
    let (value, _) = Value::encode_exact(&after, AttributeName(name))?;
    Ok((Attribute { value, expires: before.and_then(|before| before.expires) }, after))
}

/// Names an attribute in an error.
struct AttributeName<'a>(&'a str);

impl fmt::Display for AttributeName<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the session attribute {:?}", self.0)
    }
}

type Entry<'a> = (&'a [u8], Attribute<&'a [u8]>);

#[inline(always)]
fn read_entry<'a>(reader: &mut Reader<'a>) -> Option<Entry<'a>> {
    let (name, mut expires) = (reader.bytes()?, None);
    if let [0, rest @ ..] = reader.0 {
        reader.0 = rest;
        expires = Some(reader.time()?);
    }
    Some((
        name,
        Attribute { value: Value::read(reader).filter(|value| value.json_len() > 0)?, expires },
    ))
}

/// What an attribute counts towards the size limit: about its length in a JSON object.
pub(super) fn size_of((name, attribute): Entry<'_>) -> usize {
    name.len() + attribute.value.json_len() + 4
}

/// Most names differ in their first byte, which spares the call that compares the rest.
#[inline]
fn compare(a: &[u8], b: &[u8]) -> Ordering {
    a.first().cmp(&b.first()).then_with(|| a.cmp(b))
}

fn earlier(a: Option<Timestamp>, b: Option<Timestamp>) -> Option<Timestamp> {
    a.into_iter().chain(b).min()
}

impl Attributes {
    /// Checks the framing of the stored form, but decodes no value.
    pub(super) fn read(mut entries: Bytes) -> Option<Self> {
        let mut reader = Reader(&entries);
        let (count, rest) = (reader.number()?, reader.0.len());
        entries.advance(entries.len() - rest);
        let mut reader = Reader(&entries);
        let (mut offsets, mut size, mut previous) = (SmallVec::new(), 0, None);
        let mut next_expiry = None;
        while !reader.0.is_empty() {
            offsets.push(u32::try_from(entries.len() - reader.0.len()).ok()?);
            let entry = read_entry(&mut reader)?;
            if previous.replace(entry.0).is_some_and(|name| compare(name, entry.0).is_ge()) {
                return None;
            }
            size += size_of(entry);
            next_expiry = earlier(next_expiry, entry.1.expires);
        }
        (offsets.len() as u64 == count).then_some(Self { entries, offsets, size, next_expiry })
    }

    pub(super) fn write(&self, out: &mut Vec<u8>) {
        out.number(self.offsets.len() as u64);
        out.extend_from_slice(&self.entries);
    }

    /// Frees its own bytes for those at the end of `record`, which it has just been written to.
    pub(crate) fn share_end_of(&mut self, record: &Bytes) {
        self.entries = record.slice(record.len() - self.entries.len()..);
    }

    pub(super) fn stored_len(&self) -> usize {
        self.entries.len()
    }

    pub(crate) fn size(&self) -> usize {
        self.size
    }

    pub(crate) fn len(&self) -> usize {
        self.offsets.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.offsets.is_empty()
    }

    fn entry_at(&self, offset: u32) -> Option<Entry<'_>> {
        read_entry(&mut Reader(self.entries.get(offset as usize..)?))
    }

    fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        self.offsets.iter().filter_map(|&offset| self.entry_at(offset))
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, Attribute<&[u8]>)> {
        self.entries().filter_map(|(name, value)| Some((str::from_utf8(name).ok()?, value)))
    }

    /// The index of `name`, or where it would go.
    fn find(&self, name: &str) -> Result<usize, usize> {
        let name_at = |offset: u32| Reader(self.entries.get(offset as usize..)?).bytes();
        self.offsets
            .binary_search_by(|&at| compare(name_at(at).unwrap_or_default(), name.as_bytes()))
    }

    pub(crate) fn get(&self, name: &str) -> Option<Attribute<&[u8]>> {
        Some(self.entry_at(self.offsets[self.find(name).ok()?])?.1)
    }

    pub(crate) fn drop_expired(&mut self, now: Timestamp) {
        if self.next_expiry.is_some_and(|expiry| expiry <= now) {
            let live = self.iter().filter(|(_, attribute)| attribute.is_live(now));
            *self = Self::default().with(live.map(|(name, attribute)| (name, Some(attribute))));
        }
    }

    /// These attributes, with what `other` has changed since both were `base`. Where both have
    /// changed one, these win.
    pub(super) fn merge(&self, base: &Self, other: &Self) -> Self {
        let names: std::collections::BTreeSet<_> =
            base.iter().chain(other.iter()).map(|(name, _)| name).collect();
        let untouched = names.into_iter().filter(|name| self.get(name) == base.get(name));
        self.with(untouched.map(|name| (name, other.get(name))))
    }

    /// These attributes after `edits`, which are in the order of their names. What lies between
    /// two edits is copied in one piece.
    pub(crate) fn with<'a>(
        &self,
        edits: impl IntoIterator<Item = (&'a str, Option<Attribute<&'a [u8]>>)>,
    ) -> Self {
        let mut out = Vec::with_capacity(self.entries.len() + 64);
        let (mut offsets, mut size, mut next) = (Offsets::new(), self.size, 0);
        let mut next_expiry = self.next_expiry;
        let copy = |range: Range<usize>, out: &mut Vec<u8>, offsets: &mut Offsets| {
            let start_of =
                |index| self.offsets.get(index).map_or(self.entries.len(), |&at: &u32| at as usize);
            let (from, to) = (start_of(range.start), start_of(range.end));
            offsets.extend(
                self.offsets[range].iter().map(|&at| (at as usize - from + out.len()) as u32),
            );
            out.extend_from_slice(&self.entries[from..to]);
        };
        for (name, value) in edits {
            let found = self.find(name);
            let (Ok(index) | Err(index)) = found;
            copy(next..index, &mut out, &mut offsets);
            next = index + usize::from(found.is_ok());
            size -=
                found.ok().and_then(|index| self.entry_at(self.offsets[index])).map_or(0, size_of);
            if let Some(value) = value {
                size += size_of((name.as_bytes(), value));
                offsets.push(out.len() as u32);
                out.bytes(name.as_bytes());
                if let Some(expires) = value.expires {
                    out.push(0);
                    out.time(expires);
                }
                next_expiry = earlier(next_expiry, value.expires);
                value.value.write(&mut out);
            }
        }
        copy(next..self.offsets.len(), &mut out, &mut offsets);
        Self { entries: out.into(), offsets, size, next_expiry }
    }
}

impl PartialEq for Attributes {
    fn eq(&self, other: &Self) -> bool {
        self.entries == other.entries
    }
}
