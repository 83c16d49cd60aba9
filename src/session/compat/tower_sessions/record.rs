//! Between our attributes and tower-sessions' records.

use std::collections::HashMap;

use serde_json::Value;
use smallvec::SmallVec;
use time::OffsetDateTime;
use tower_sessions::session::{Id, Record};

use super::quirks::WITNESS;
use crate::{
    Result,
    session::{
        id::Digest,
        record::{Attribute, Attributes},
    },
};

pub(in crate::session) type Data = HashMap<String, Value>;
/// New values and removals, in the order of their names.
pub(in crate::session) type Edits<'a> = Vec<(&'a str, Option<Attribute>)>;

/// A value that has been decoded already, which need not be done again.
pub(in crate::session) struct Decoded {
    pub(in crate::session) stored: Attribute,
    pub(in crate::session) json: Value,
}

/// The tower session's id is the hash of the real one. It is as stable and as unique, but opens
/// nothing when that session's `Debug` prints it.
pub(super) fn public_id(digest: Digest) -> Id {
    Id(i128::from_le_bytes(digest.0))
}

pub(in crate::session) fn new(id: Id, data: Data) -> Record {
    // `save` overwrites the date before anyone can read it.
    Record { id, data, expiry_date: OffsetDateTime::UNIX_EPOCH }
}

pub(in crate::session) fn with_witness(id: Id, mut data: Data) -> Record {
    data.insert(WITNESS.to_owned(), Value::Null);
    new(id, data)
}

fn as_json(attribute: Attribute<&[u8]>) -> Option<Value> {
    attribute.value.decode("").ok()
}

/// Leaves out what a `serde_json::Value` cannot hold.
pub(in crate::session) fn decode(attributes: &Attributes, mut known: Option<Box<Decoded>>) -> Data {
    let mut data = Data::with_capacity(attributes.len() + 1);
    for (name, value) in attributes.iter() {
        let known = known.take_if(|known| known.stored.borrowed() == value);
        if let Some(json) = known.map(|known| known.json).or_else(|| as_json(value)) {
            data.insert(name.into(), json);
        }
    }
    data
}

/// What the app has set or removed in `data`. Nothing else may be written, or it would undo what
/// parallel requests have stored.
pub(in crate::session) fn difference<'a>(
    before: &'a Attributes,
    data: &'a Data,
) -> Result<Edits<'a>> {
    let mut after: SmallVec<[_; 16]> = data.iter().filter(|(name, _)| *name != WITNESS).collect();
    after.sort_unstable_by_key(|(name, _)| *name);
    let (mut edits, mut before) = (Edits::new(), before.iter().peekable());
    // What could not be decoded was never in the record.
    let removal = |(name, old)| as_json(old).map(|_| (name, None));
    for (name, json) in after {
        while let Some(gone) = before.next_if(|(old, _)| *old < name.as_str()) {
            edits.extend(removal(gone));
        }
        // The text differs, with the value the same, if a struct's fields were not in this order.
        let is_same = |(_, old): (_, Attribute<&[u8]>)| {
            old.value.is_text_of(json) || as_json(old).as_ref() == Some(json)
        };
        if !before.next_if(|(old, _)| old == name).is_some_and(is_same) {
            edits.push((name, Some(Attribute::encode(name, json)?)));
        }
    }
    edits.extend(before.filter_map(removal));
    Ok(edits)
}

pub(in crate::session) fn apply(before: &Attributes, edits: &Edits<'_>) -> Attributes {
    if edits.is_empty() {
        return before.clone();
    }
    before.with(edits.iter().map(|(name, value)| (*name, value.as_ref().map(Attribute::borrowed))))
}
