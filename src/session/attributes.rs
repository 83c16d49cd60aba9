//! A session's attributes, which stay encoded until one is asked for, and changes to them.
//!
//! Stored as their count, then each name and value in the order of the names.

use std::{collections::BTreeMap, ops::Range};

use bytes::Bytes;
use smallvec::SmallVec;

use crate::{
    codec::Value,
    codec::wire::{Reader, Writer},
};

#[derive(Clone, Default)]
pub(crate) struct Attributes {
    entries: Bytes,
    offsets: Offsets,
    size: usize,
}

/// Where each entry starts, for a binary search.
type Offsets = SmallVec<[u32; 10]>;

type Entry<'a> = (&'a [u8], Value<&'a [u8]>);

#[inline]
fn read_entry<'a>(reader: &mut Reader<'a>) -> Option<Entry<'a>> {
    Some((reader.bytes()?, Value::read(reader)?))
}

/// What an attribute counts towards the size limit: about its length in a JSON object.
fn size_of((name, value): Entry<'_>) -> usize {
    name.len() + value.json_len() + 4
}

impl Attributes {
    /// Checks the framing of `stored`, but decodes no value.
    pub(super) fn read(stored: Bytes) -> Option<Self> {
        let mut reader = Reader(&stored);
        let count = reader.number()?;
        let entries = stored.slice_ref(reader.0);
        let (mut offsets, mut size, mut previous) = (SmallVec::new(), 0, None);
        while !reader.0.is_empty() {
            offsets.push(u32::try_from(entries.len() - reader.0.len()).ok()?);
            let entry = read_entry(&mut reader).filter(|(name, _)| previous < Some(*name))?;
            previous = Some(entry.0);
            size += size_of(entry);
        }
        (offsets.len() as u64 == count).then_some(Self { entries, offsets, size })
    }

    pub(super) fn write(&self, out: &mut Vec<u8>) {
        out.number(self.offsets.len() as u64);
        out.extend_from_slice(&self.entries);
    }

    pub(super) fn stored_len(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn size(&self) -> usize {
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

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, Value<&[u8]>)> {
        self.entries().filter_map(|(name, value)| Some((str::from_utf8(name).ok()?, value)))
    }

    /// The index of `name`, or where it would go.
    fn find(&self, name: &str) -> Result<usize, usize> {
        let name_at = |offset: u32| Reader(self.entries.get(offset as usize..)?).bytes();
        self.offsets.binary_search_by(|&offset| name_at(offset).cmp(&Some(name.as_bytes())))
    }

    pub(crate) fn get(&self, name: &str) -> Option<Value<&[u8]>> {
        Some(self.entry_at(self.offsets[self.find(name).ok()?])?.1)
    }

    /// These attributes after `edits`, which are in the order of their names. What lies between
    /// two edits is copied in one piece.
    pub(crate) fn with<'a>(
        &self,
        edits: impl IntoIterator<Item = (&'a str, Option<Value<&'a [u8]>>)>,
    ) -> Self {
        let mut out = Vec::with_capacity(self.entries.len() + 64);
        let (mut offsets, mut size, mut next) = (Offsets::new(), self.size, 0);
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
                value.write(&mut out);
            }
        }
        copy(next..self.offsets.len(), &mut out, &mut offsets);
        Self { entries: out.into(), offsets, size }
    }
}

/// What a request has changed and not yet saved. It is applied to whatever is stored by then, so
/// parallel requests keep each other's attributes.
#[derive(Default)]
pub(super) struct Changes {
    cleared: bool,
    edits: BTreeMap<String, Edit>,
    /// The size of the session with these changes, once there are any.
    size: Option<usize>,
}

enum Edit {
    Set(Value),
    Remove,
    /// Written to the store since the pending `clear`, which must therefore leave it alone.
    Spare,
}

impl Changes {
    pub(super) fn is_empty(&self) -> bool {
        !self.cleared && self.edits.is_empty()
    }

    /// The attribute as the request sees it.
    pub(super) fn get<'a>(&'a self, name: &str, stored: &'a Attributes) -> Option<Value<&'a [u8]>> {
        match self.edits.get(name) {
            Some(Edit::Set(value)) => Some(value.borrowed()),
            Some(Edit::Remove) => None,
            None if self.cleared => None,
            Some(Edit::Spare) | None => stored.get(name),
        }
    }

    /// Sets or removes an attribute, unless `allow` refuses the size from before and after.
    pub(super) fn set<E>(
        &mut self,
        name: &str,
        value: Option<Value>,
        stored: &Attributes,
        allow: impl FnOnce(usize, usize) -> Result<(), E>,
    ) -> Result<(), E> {
        let size = |value: Option<Value<&[u8]>>| {
            value.map_or(0, |value| size_of((name.as_bytes(), value)))
        };
        let before = match self.size {
            Some(size) => size,
            None if self.is_empty() => stored.size,
            None => self.apply(stored).size,
        };
        let after =
            before + size(value.as_ref().map(Value::borrowed)) - size(self.get(name, stored));
        allow(before, after)?;
        self.size = Some(after);
        self.edits.insert(name.to_owned(), value.map_or(Edit::Remove, Edit::Set));
        Ok(())
    }

    pub(super) fn clear(&mut self) {
        *self = Self { cleared: true, ..Self::default() };
    }

    /// Notes that `name` has just been written to the store.
    pub(super) fn saved(&mut self, name: &str) {
        if self.cleared {
            self.edits.insert(name.to_owned(), Edit::Spare);
        } else {
            self.edits.remove(name);
        }
    }

    /// Notes that the stored attributes have been read anew.
    pub(super) fn rebase(&mut self) {
        self.size = None;
    }

    pub(super) fn apply(&self, stored: &Attributes) -> Attributes {
        if self.is_empty() {
            return stored.clone();
        }
        let edits = self.edits.keys().map(|name| (name.as_str(), self.get(name, stored)));
        if self.cleared { Attributes::default().with(edits) } else { stored.with(edits) }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    type Model = BTreeMap<String, u32>;

    fn encode(number: u32) -> Value {
        Value::encode(&number, "it").unwrap()
    }

    fn decode(attributes: &Attributes) -> Model {
        attributes
            .iter()
            .map(|(name, value)| (name.to_owned(), value.decode("it").unwrap()))
            .collect()
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn changes_act_as_on_a_map(
            start in proptest::collection::btree_map("[a-cé]{0,2}", any::<u32>(), 0..8),
            // `None` clears; a `None` value removes.
            steps in proptest::collection::vec(proptest::option::weighted(0.9, ("[a-cé]{0,2}", any::<Option<u32>>())), 0..12),
        ) {
            let add = |attributes: Attributes, (name, &number): (&String, _)| attributes.with([(name.as_str(), Some(encode(number).borrowed()))]);
            let stored = start.iter().fold(Attributes::default(), add);
            let (mut model, mut changes) = (start, Changes::default());
            for step in steps {
                let Some((name, number)) = step else {
                    model.clear();
                    changes.clear();
                    continue;
                };
                changes.set(&name, number.map(encode), &stored, |_, _| Ok::<_, ()>(())).unwrap();
                match number {
                    Some(number) => model.insert(name, number),
                    None => model.remove(&name),
                };
                prop_assert_eq!(changes.size, Some(changes.apply(&stored).size));
            }

            let mut bytes = Vec::new();
            changes.apply(&stored).write(&mut bytes);
            let saved = Attributes::read(bytes.into()).unwrap();
            for (name, number) in &model {
                prop_assert_eq!(saved.get(name).unwrap().decode::<u32>("it").unwrap(), *number);
            }
            prop_assert_eq!(decode(&saved), model);
        }
    }
}
