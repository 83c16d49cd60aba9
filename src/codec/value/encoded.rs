//! A value's stored form: the length of its JSON, then the data behind its own length. The data
//! is an LZ4 block exactly when it is shorter than the JSON.

use std::{borrow::Cow, io};

use serde::{Serialize, de::DeserializeOwned};

use crate::{
    Error, ErrorKind, Result,
    codec::wire::{Reader, Writer},
};

/// Below this, compression costs more time than its bytes are worth.
const COMPRESS_FROM: usize = 96;
/// No LZ4 block expands more, so a corrupt length cannot make us allocate gigabytes.
const MAX_RATIO: usize = 255;

/// An encoded value, owned or borrowed from a stored record.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Value<Data = Vec<u8>> {
    json_len: usize,
    data: Data,
}

impl Value {
    /// Fails if the value could not be read back. `what` names it in the error.
    pub(crate) fn encode(
        value: &(impl Serialize + ?Sized),
        what: impl std::fmt::Display,
    ) -> Result<Self> {
        let refuse = |why| Error::new(ErrorKind::Value, format!("{what} cannot be stored: {why}"));
        super::check::check(value).map_err(refuse)?;
        // serde's own messages may quote the value.
        let json = serde_json::to_vec(value)
            .map_err(|_| refuse("a map's keys must be strings or numbers"))?;
        let json_len = json.len();
        let packed = (json_len >= COMPRESS_FROM).then(|| lz4_flex::block::compress(&json));
        let data = packed.filter(|packed| packed.len() < json_len - json_len / 8).unwrap_or(json);
        Ok(Self { json_len, data })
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

    pub(crate) fn write(self, out: &mut Vec<u8>) {
        out.number(self.json_len as u64);
        out.bytes(self.data);
    }

    /// The size that limits are measured in, whether or not the value compresses.
    pub(crate) fn json_len(self) -> usize {
        self.json_len
    }

    /// `what` names the value in the error, which never quotes it.
    pub(crate) fn decode<T: DeserializeOwned>(self, what: impl std::fmt::Display) -> Result<T> {
        self.json()
            .and_then(|json| serde_json::from_str(str::from_utf8(&json).ok()?).ok())
            .ok_or_else(|| {
                let name = std::any::type_name::<T>();
                Error::new(ErrorKind::Value, format!("{what} cannot be read as `{name}`"))
            })
    }

    /// Whether `json` is written exactly as this value is. It stops at the first difference.
    pub(crate) fn is_text_of(self, json: &serde_json::Value) -> bool {
        self.json().is_some_and(|text| {
            let mut rest = Expected(&text);
            serde_json::to_writer(&mut rest, json).is_ok() && rest.0.is_empty()
        })
    }

    fn json(self) -> Option<Cow<'a, [u8]>> {
        if self.data.len() == self.json_len {
            return Some(self.data.into());
        }
        lz4_flex::block::decompress(self.data, self.json_len).ok().map(Cow::from)
    }
}

/// A writer that takes only these bytes.
struct Expected<'a>(&'a [u8]);

impl io::Write for Expected<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 = self.0.strip_prefix(bytes).ok_or(io::ErrorKind::InvalidData)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    fn refusal(value: &impl Serialize) -> String {
        Value::encode(value, "it").err().expect("the value was accepted").to_string()
    }

    #[test]
    fn values_that_could_not_be_read_back_are_refused() {
        assert!(refusal(&[Some(1.0), Some(f64::NAN)]).contains("NaN"));
        assert!(refusal(&BTreeMap::from([("a", f32::INFINITY)])).contains("infinite"));
        assert!(refusal(&BTreeMap::from([((1, 2), 3)])).contains("keys"));
    }

    #[test]
    fn the_deepest_value_that_is_stored_can_be_read() {
        let nest =
            |depth| (0..depth).fold(serde_json::json!(1), |inner, _| serde_json::json!([inner]));
        let deepest = Value::encode(&nest(100), "it").unwrap();
        assert_eq!(deepest.borrowed().decode::<serde_json::Value>("it").unwrap(), nest(100));
        assert!(refusal(&nest(101)).contains("nested"));
    }

    #[test]
    fn a_decoding_error_does_not_quote_the_value() {
        let error =
            Value::encode("hunter2", "it").unwrap().borrowed().decode::<u8>("it").unwrap_err();
        assert_eq!(error.to_string(), "it cannot be read as `u8`");
    }

    #[test]
    fn a_stored_lz4_block_is_pinned() {
        let stored = b"\xae\x02\x0e\x2f\"a\x01\x00\xff\x14\x60aaaaa\"";
        let value = Value::read(&mut Reader(stored)).unwrap();
        assert_eq!(value.decode::<String>("it").unwrap(), "a".repeat(300));
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn values_come_back_exactly(text in ".{0,20}", times in 0..200_usize, float in proptest::num::f64::NORMAL, big: u128) {
            let value = (text.repeat(times), float, big);
            let mut stored = Vec::new();
            Value::encode(&value, "it").unwrap().borrowed().write(&mut stored);
            let read = Value::read(&mut Reader(&stored)).unwrap();
            prop_assert_eq!(read.decode::<(String, f64, u128)>("it").unwrap(), value);
        }
    }
}
