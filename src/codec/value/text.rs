//! Comparing stored JSON with a `serde_json::Value`, without parsing the one or writing the other.
//!
//! Each request that changes a `tower_sessions::Session` does this for every attribute.

use std::io;

use serde::Serialize;
use serde_json::{Map, Value as Json};
use smallvec::SmallVec;

/// Finding a field out of order takes a search, so only a struct's worth of them are tried.
const MAX_UNORDERED: usize = 64;

/// `true` if `text` is `json` as `serde_json` writes it, but for the order of fields.
pub(super) fn is_text_of(text: &[u8], json: &Json) -> bool {
    value(text, json).is_some_and(<[u8]>::is_empty)
}

// Each function below takes one thing off the front of `text`, and gives the rest.

/// Inlined, so that only a list or an object costs a call.
#[inline(always)]
fn value<'a>(text: &'a [u8], json: &Json) -> Option<&'a [u8]> {
    match json {
        Json::String(expected) => string(text, expected),
        Json::Number(number) => match number.as_u64() {
            Some(whole) => digits(text, whole),
            None => written(text, number),
        },
        Json::Array(items) => byte(list(byte(text, b'[')?, items)?, b']'),
        Json::Object(fields) => byte(object(byte(text, b'{')?, fields)?, b'}'),
        other => written(text, other),
    }
}

fn list<'a>(mut text: &'a [u8], items: &[Json]) -> Option<&'a [u8]> {
    for (index, item) in items.iter().enumerate() {
        text = value(comma(text, index)?, item)?;
    }
    Some(text)
}

fn object<'a>(mut text: &'a [u8], fields: &Map<String, Json>) -> Option<&'a [u8]> {
    // A struct is stored in the order of its declaration, and a `Map` is sorted.
    let mut passed = SmallVec::<[(&String, &Json); 8]>::new();
    let mut ahead = fields.iter();
    for index in 0..fields.len() {
        text = comma(text, index)?;
        let named =
            |(at, &(name, json)): (usize, &(&String, _))| Some((at, string(text, name)?, json));
        let (rest, json) = match passed.iter().enumerate().find_map(named) {
            Some((at, rest, json)) => {
                passed.swap_remove(at);
                (rest, json)
            }
            None => loop {
                let (name, json) = ahead.next().filter(|_| passed.len() < MAX_UNORDERED)?;
                match string(text, name) {
                    Some(rest) => break (rest, json),
                    None => passed.push((name, json)),
                }
            },
        };
        text = value(byte(rest, b':')?, json)?;
    }
    Some(text)
}

fn string<'a>(text: &'a [u8], expected: &str) -> Option<&'a [u8]> {
    // With no early exit, the compiler checks many bytes at once.
    let is_escaped = |byte: u8| (byte < b' ') | (byte == b'"') | (byte == b'\\');
    let is_plain = |front: &[u8]| {
        let differs = |(&found, wanted): (&u8, u8)| (found != wanted) | is_escaped(wanted);
        !front.iter().zip(expected.bytes()).fold(false, |any, pair| any | differs(pair))
    };
    let (front, rest) = byte(text, b'"')?.split_at_checked(expected.len())?;
    if is_plain(front) {
        return byte(rest, b'"');
    }
    expected.bytes().any(is_escaped).then(|| written(text, expected))?
}

fn digits(mut text: &[u8], expected: u64) -> Option<&[u8]> {
    let mut found = None;
    while let [digit @ b'0'..=b'9', rest @ ..] = text {
        let tens = found.unwrap_or(0_u64).checked_mul(10)?;
        (found, text) = (Some(tens.checked_add((digit - b'0').into())?), rest);
    }
    (found == Some(expected)).then_some(text)
}

fn comma(text: &[u8], index: usize) -> Option<&[u8]> {
    if index == 0 { Some(text) } else { byte(text, b',') }
}

fn byte(text: &[u8], expected: u8) -> Option<&[u8]> {
    text.split_first().filter(|(first, _)| **first == expected).map(|(_, rest)| rest)
}

#[inline(never)]
fn written<'a>(text: &'a [u8], value: &(impl Serialize + ?Sized)) -> Option<&'a [u8]> {
    let mut rest = Expected(text);
    serde_json::to_writer(&mut rest, value).ok().map(|()| rest.0)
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
    use proptest::{collection::vec, prelude::*};
    use serde_json::json;

    use super::*;
    use crate::testing::seeded;

    #[test]
    fn fields_may_come_in_any_order_but_only_once() {
        let json = json!({ "a": 1, "b": 1, "c": 1 });
        assert!(is_text_of(br#"{"c":1,"a":1,"b":1}"#, &json));
        assert!(!is_text_of(br#"{"c":1,"a":1,"a":1}"#, &json));
        assert!(!is_text_of(br#"{"c":1,"a":1,"b":12}"#, &json));
        assert!(!is_text_of(br#""\n""#, &json!(r"\n")));
    }

    /// From so few pieces that two values are often alike.
    fn any_json() -> impl Strategy<Value = Json> {
        const TEXT: &str = "[n\"\\\\\n,é]{0,2}";
        let scalars = vec![json!(null), json!(true), json!(1), json!(11), json!(1.5)];
        prop_oneof![proptest::sample::select(scalars), TEXT.prop_map(Json::from)].prop_recursive(
            2,
            6,
            3,
            |inner| {
                let object = vec((TEXT, inner.clone()), 0..3).prop_map(Json::from_iter);
                prop_oneof![vec(inner, 0..3).prop_map(Json::from), object]
            },
        )
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn it_agrees_with_equality(values in vec(any_json(), 8)) {
            for a in &values {
                for b in &values {
                    prop_assert_eq!(is_text_of(a.to_string().as_bytes(), b), a == b);
                }
            }
        }
    }
}
