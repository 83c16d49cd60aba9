//! A value's stored form: the length of its JSON, then the data behind its own length. The data
//! is an LZ4 block exactly when it is shorter than the JSON.

use std::{borrow::Cow, fmt::Display};

use serde::{Serialize, de::DeserializeOwned};

use super::{
    compress::compress,
    dropped::drops_a_field,
    outline::content,
    walk::{Part, Refusal, walk},
};
use crate::{
    Error, ErrorKind, Result,
    codec::wire::{Reader, Writer},
};

/// No LZ4 block expands more, so a corrupt length cannot make us allocate gigabytes.
const MAX_RATIO: usize = 255;

const CHANGED: Refusal = Refusal(
    "it would come back changed, as do `Some(None)`, `Some(())` and an untagged variant that an \
     earlier one matches",
);

/// An encoded value, owned or borrowed from a stored record.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Value<Data = Vec<u8>> {
    json_len: usize,
    data: Data,
}

impl Value {
    /// Encodes a value whose reader is not known. It fails only if no reader could get the value
    /// back. `what` names it in the error.
    pub(crate) fn encode(value: &(impl Serialize + ?Sized), what: impl Display) -> Result<Self> {
        let mut is_changed = false;
        walk(value, |_, part| is_changed |= matches!(part, Part::NullInSome))
            .and_then(|()| if is_changed { Err(CHANGED) } else { to_json(value) })
            .map(Self::pack)
            .map_err(|why| refuse(what, why))
    }

    /// Encodes a value that will be read as a `T`, and also gives what will be read: the same but
    /// for fields that serde skips. It fails if the value would come back changed, or not at all.
    pub(crate) fn encode_exact<T>(value: &T, what: impl Display) -> Result<(Self, T)>
    where
        T: Serialize + DeserializeOwned,
    {
        let round_trip = || {
            let (before, json) = (content(value)?, to_json(value)?);
            let read = from_json(&json).ok_or(Refusal("its own type cannot read its JSON"))?;
            // A value that is never written the same way twice cannot be compared.
            if content(&read)? != before && content(value)? == before {
                return Err(CHANGED);
            }
            Ok((Self::pack(json), read))
        };
        round_trip().map_err(|why| refuse(what, why))
    }

    fn pack(json: Vec<u8>) -> Self {
        Self { json_len: json.len(), data: compress(&json).unwrap_or(json) }
    }

    pub(crate) fn borrowed(&self) -> Value<&[u8]> {
        Value { json_len: self.json_len, data: &self.data }
    }
}

impl<'a> Value<&'a [u8]> {
    #[inline]
    pub(crate) fn read(reader: &mut Reader<'a>) -> Option<Self> {
        let (json_len, data) = (usize::try_from(reader.number()?).ok()?, reader.bytes()?);
        (data.len()..=data.len().saturating_mul(MAX_RATIO))
            .contains(&json_len)
            .then_some(Self { json_len, data })
    }

    pub(crate) fn into_owned(self) -> Value {
        Value { json_len: self.json_len, data: self.data.to_vec() }
    }

    pub(crate) fn write(self, out: &mut Vec<u8>) {
        out.number(self.json_len as u64);
        out.bytes(self.data);
    }

    /// The size that limits are measured in, whether or not the value compresses.
    pub(crate) fn json_len(self) -> usize {
        self.json_len
    }

    /// `what` names the value in the error, which never quotes it.
    pub(crate) fn decode<T: DeserializeOwned>(self, what: impl Display) -> Result<T> {
        self.json().and_then(|json| from_json(&json)).ok_or_else(|| unreadable::<T>(what, ""))
    }

    /// Decodes, but fails if a stored field would be dropped. A field that was not stored gets its
    /// default as usual, so a newer type reads what an older one wrote.
    pub(crate) fn decode_lossless<T>(self, what: impl Display) -> Result<T>
    where
        T: Serialize + DeserializeOwned,
    {
        let read = self.json().and_then(|json| Some((from_json(&json)?, json)));
        match read {
            Some((value, json)) if !drops_a_field(&json, &value) => Ok(value),
            Some(_) => Err(unreadable::<T>(what, ", which lacks a field that is stored")),
            None => Err(unreadable::<T>(what, "")),
        }
    }

    /// Decodes, but fails unless `T` has the same fields as the type that was stored. `stored` names
    /// those, if they were kept.
    #[cfg(feature = "cache")]
    pub(crate) fn decode_with_fields<T>(
        self,
        stored: Option<super::Fields>,
        what: &str,
    ) -> Result<T>
    where
        T: Serialize + DeserializeOwned,
    {
        let value = self.decode(what)?;
        let is_same = match stored {
            Some(_) => super::Fields::of(&value) == stored,
            None => self.json().is_some_and(|json| super::fields::are_all_in(&json, &value)),
        };
        is_same.then_some(value).ok_or_else(|| unreadable::<T>(what, ", which has other fields"))
    }

    /// A quick test that this value equals `json`. It may say no for an equal one that is written
    /// in another way, and stops at the first difference.
    pub(crate) fn is_text_of(self, json: &serde_json::Value) -> bool {
        self.json().is_some_and(|text| super::text::is_text_of(&text, json))
    }

    fn json(self) -> Option<Cow<'a, [u8]>> {
        if self.data.len() == self.json_len {
            return Some(self.data.into());
        }
        lz4_flex::block::decompress(self.data, self.json_len).ok().map(Cow::from)
    }
}

fn to_json(value: &(impl Serialize + ?Sized)) -> Result<Vec<u8>, Refusal> {
    // serde's own messages may quote the value, so they are not kept as a cause.
    serde_json::to_vec(value).map_err(|_| Refusal("a map's keys must be strings or numbers"))
}

fn from_json<T: DeserializeOwned>(json: &[u8]) -> Option<T> {
    serde_json::from_str(str::from_utf8(json).ok()?).ok()
}

fn refuse(what: impl Display, why: Refusal) -> Error {
    Error::new(ErrorKind::Value, format!("{what} cannot be stored: {why}"))
}

fn unreadable<T>(what: impl Display, why: &str) -> Error {
    let name = std::any::type_name::<T>();
    Error::new(ErrorKind::Value, format!("{what} cannot be read as `{name}`{why}"))
}
