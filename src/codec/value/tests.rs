use std::{
    collections::{BTreeMap, HashMap, HashSet},
    fmt::Debug,
};

use proptest::prelude::*;
use serde::{Deserialize, Deserializer, Serialize, de::DeserializeOwned};
use serde_json::json;

use super::Value;
use crate::{codec::wire::Reader, testing::seeded};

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
    let nest = |depth| (0..depth).fold(serde_json::json!(1), |inner, _| serde_json::json!([inner]));
    let deepest = Value::encode(&nest(100), "it").unwrap();
    assert_eq!(deepest.borrowed().decode::<serde_json::Value>("it").unwrap(), nest(100));
    assert!(refusal(&nest(101)).contains("nested"));
}

#[test]
fn a_decoding_error_does_not_quote_the_value() {
    let error = Value::encode("hunter2", "it").unwrap().borrowed().decode::<u8>("it").unwrap_err();
    assert_eq!(error.to_string(), "it cannot be read as `u8`");
}

#[test]
fn a_stored_lz4_block_is_pinned() {
    let stored = b"\xae\x02\x0e\x2f\"a\x01\x00\xff\x14\x60aaaaa\"";
    let value = Value::read(&mut Reader(stored)).unwrap();
    assert_eq!(value.decode::<String>("it").unwrap(), "a".repeat(300));
}

fn is_accepted<T: Serialize + DeserializeOwned + PartialEq + Debug>(value: T) -> bool {
    let Ok((encoded, read)) = Value::encode_exact(&value, "it") else { return false };
    assert_eq!(read, value);
    assert_eq!(encoded.borrowed().decode_lossless::<T>("it").unwrap(), value);
    assert!(Value::encode(&value, "it").is_ok());
    true
}

fn some<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Option<u8>>, D::Error> {
    Option::deserialize(from).map(Some)
}

#[derive(Serialize, Deserialize, PartialEq, Debug)]
struct Patch {
    #[serde(default, deserialize_with = "some", skip_serializing_if = "Option::is_none")]
    helped: Option<Option<u8>>,
    plain: Option<Option<u8>>,
}

#[derive(Serialize, Deserialize, PartialEq, Debug)]
struct Flat<T> {
    #[serde(flatten)]
    inner: T,
}

#[derive(Serialize, Deserialize, PartialEq, Eq, Hash, Debug, Clone)]
#[serde(untagged)]
enum Untagged {
    Small(u8),
    Large(u64),
    Name { name: String },
    Person { name: String, age: u8 },
}

#[test]
fn a_null_in_some_is_refused_where_no_reader_could_tell() {
    assert!(refusal(&Some(None::<u8>)).contains("changed"));
    assert!(refusal(&vec![Some(())]).contains("changed"));
    assert!(refusal(&BTreeMap::from([(1, Some(json!(null)))])).contains("changed"));
}

#[test]
fn a_value_that_would_come_back_changed_or_not_at_all_is_refused() {
    assert!(!is_accepted(Some(None::<u8>)));
    assert!(!is_accepted(Some(())));
    assert!(!is_accepted(Patch { helped: None, plain: Some(None) }));
    assert!(!is_accepted(Untagged::Large(5)));
    assert!(!is_accepted(Untagged::Person { name: "Ada".into(), age: 36 }));
    // serde reads neither numbers as keys nor a `u128` from its buffer.
    assert!(!is_accepted(Flat { inner: BTreeMap::from([(1, 2)]) }));
    assert!(!is_accepted(Flat { inner: BTreeMap::from([("a".to_owned(), u128::MAX)]) }));
}

#[test]
fn a_value_that_comes_back_is_accepted() {
    assert!(is_accepted(Patch { helped: Some(None), plain: Some(Some(1)) }));
    assert!(is_accepted(Flat { inner: Patch { helped: Some(None), plain: None } }));
    assert!(is_accepted(Untagged::Large(500)));
    assert!(is_accepted(json!({ "a": [null, -0.0, 1, "b"] })));
    assert!(is_accepted(std::net::Ipv6Addr::LOCALHOST));
    assert!(is_accepted((0..99).map(|n| (n, HashSet::from([n, 1, 2]))).collect::<HashMap<_, _>>()));
}

#[test]
fn a_skipped_field_is_given_as_it_will_be_read() {
    #[derive(Serialize, Deserialize)]
    struct User {
        #[serde(skip)]
        password: String,
    }
    let (_, read) = Value::encode_exact(&User { password: "hunter2".into() }, "it").unwrap();
    assert_eq!(read.password, "");
}

#[test]
fn a_stored_field_is_never_dropped_but_may_be_missing_or_renamed() {
    #[derive(Serialize, Deserialize)]
    #[serde(tag = "type")]
    enum Job {
        Mail {
            #[serde(alias = "recipient")]
            to: Option<String>,
            #[serde(default, skip_serializing_if = "Vec::is_empty")]
            patches: Vec<Flat<Patch>>,
        },
    }
    let is_read = |mut json: serde_json::Value| {
        json["type"] = "Mail".into();
        Value::encode(&json, "it").unwrap().borrowed().decode_lossless::<Job>("it").is_ok()
    };
    assert!(is_read(json!({})));
    assert!(is_read(json!({ "recipient": null, "patches": [] })));
    assert!(is_read(json!({ "recipient": "ada", "patches": [{ "plain": 1 }] })));
    assert!(!is_read(json!({ "to": "ada", "cc": "bob" })));
    assert!(!is_read(json!({ "recipient": "ada", "patches": [{}, { "new": 1 }] })));
}

fn untagged() -> impl Strategy<Value = Untagged> {
    prop_oneof![
        any::<u8>().prop_map(Untagged::Small),
        (200..2000_u64).prop_map(Untagged::Large),
        ".{0,3}".prop_map(|name| Untagged::Name { name }),
    ]
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn exactly_the_values_that_come_back_equal_are_accepted(
        set in proptest::collection::hash_set(untagged(), 0..6),
        options: [Option<Option<bool>>; 2],
    ) {
        let value = (set, options);
        let read = serde_json::from_value(serde_json::to_value(&value).unwrap()).unwrap();
        prop_assert_eq!(value == read, is_accepted(value));
    }

    #[test]
    fn values_come_back_exactly(text in ".{0,20}", times in 0..200_usize, float in proptest::num::f64::NORMAL, big: u128) {
        let value = (text.repeat(times), float, big);
        let mut stored = Vec::new();
        Value::encode(&value, "it").unwrap().borrowed().write(&mut stored);
        let read = Value::read(&mut Reader(&stored)).unwrap();
        prop_assert_eq!(read.decode::<(String, f64, u128)>("it").unwrap(), value);
    }
}
