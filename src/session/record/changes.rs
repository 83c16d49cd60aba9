//! A request's changes to attributes.

use std::collections::BTreeMap;

use super::attributes::{Attribute, Attributes, size_of};
use crate::clock::Timestamp;

/// What a request has changed and not yet saved. It is applied to whatever is stored by then, so
/// parallel requests keep each other's attributes.
#[derive(Clone, Default)]
pub(crate) struct Changes {
    cleared: bool,
    edits: BTreeMap<String, Edit>,
    /// The size of the session with these changes, once there are any.
    size: Option<usize>,
}

#[derive(Clone)]
enum Edit {
    Set(Attribute),
    Remove,
    /// Written to the store since the pending `clear`, which must therefore leave it alone.
    Spare,
}

impl Changes {
    pub(crate) fn is_empty(&self) -> bool {
        !self.cleared && self.edits.is_empty()
    }

    /// The attribute as the request sees it.
    pub(crate) fn get<'a>(
        &'a self,
        name: &str,
        stored: &'a Attributes,
    ) -> Option<Attribute<&'a [u8]>> {
        match self.edits.get(name) {
            Some(Edit::Set(value)) => Some(value.borrowed()),
            Some(Edit::Remove) => None,
            None if self.cleared => None,
            Some(Edit::Spare) | None => stored.get(name),
        }
    }

    /// The same, unless its own deadline has passed. The clock is read only if it has one.
    pub(crate) fn get_live<'a>(
        &'a self,
        name: &str,
        stored: &'a Attributes,
        now: impl FnOnce() -> Timestamp,
    ) -> Option<Attribute<&'a [u8]>> {
        self.get(name, stored).filter(|found| found.expires.is_none() || found.is_live(now()))
    }

    /// What the request has made of `name`: `None` if it is as stored.
    pub(crate) fn pending(&self, name: &str) -> Option<Option<Attribute>> {
        match self.edits.get(name) {
            Some(Edit::Set(attribute)) => Some(Some(attribute.clone())),
            Some(Edit::Remove) => Some(None),
            None if self.cleared => Some(None),
            Some(Edit::Spare) | None => None,
        }
    }

    /// Sets or removes an attribute, unless `allow` refuses the size from before and after.
    pub(crate) fn set<E>(
        &mut self,
        name: &str,
        value: Option<Attribute>,
        stored: &Attributes,
        allow: impl FnOnce(usize, usize) -> Result<(), E>,
    ) -> Result<(), E> {
        let size = |value: Option<Attribute<&[u8]>>| {
            value.map_or(0, |value| size_of((name.as_bytes(), value)))
        };
        let before = match self.size {
            Some(size) => size,
            None if self.is_empty() => stored.size(),
            None => self.apply(stored).size(),
        };
        let after =
            before + size(value.as_ref().map(Attribute::borrowed)) - size(self.get(name, stored));
        allow(before, after)?;
        self.size = Some(after);
        self.edits.insert(name.to_owned(), value.map_or(Edit::Remove, Edit::Set));
        Ok(())
    }

    pub(crate) fn clear(&mut self) {
        *self = Self { cleared: true, ..Self::default() };
    }

    /// Notes that `name` has just been written to the store.
    pub(crate) fn saved(&mut self, name: &str) {
        if self.cleared {
            self.edits.insert(name.to_owned(), Edit::Spare);
        } else {
            self.edits.remove(name);
        }
    }

    /// Notes that the stored attributes have been read anew.
    pub(crate) fn rebase(&mut self) {
        self.size = None;
    }

    pub(crate) fn apply(&self, stored: &Attributes) -> Attributes {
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

    fn encode(number: u32) -> Attribute {
        Attribute::encode("it", &number).unwrap()
    }

    fn decode(attributes: &Attributes) -> Model {
        attributes
            .iter()
            .map(|(name, value)| (name.to_owned(), value.value.decode("it").unwrap()))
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
                prop_assert_eq!(changes.size, Some(changes.apply(&stored).size()));
            }

            let mut bytes = Vec::new();
            changes.apply(&stored).write(&mut bytes);
            let saved = Attributes::read(bytes.into()).unwrap();
            for (name, number) in &model {
                prop_assert_eq!(saved.get(name).unwrap().value.decode::<u32>("it").unwrap(), *number);
            }
            prop_assert_eq!(decode(&saved), model);
        }
    }
}
