//! Keys of the form `type:table:condition`.

use std::{borrow::Cow, fmt};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use bytes::Bytes;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use smallvec::SmallVec;

/// Everything is escaped but characters that mean nothing to Redis, a glob or a terminal.
const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'@').remove(b'=').remove(b'+');

/// The types of this crate's own keys. The last is for any that it comes to need.
const OUR_KINDS: [&str; 9] =
    ["admission", "bloom", "cache", "code", "limit", "lock", "queue", "session", "cloakroom"];

/// A Redis key: `type:table:condition`, behind the store's namespace if it has one.
///
/// Each part is percent-encoded, so different parts never give the same key, and no input can
/// become a separator, a glob or a Cluster hash tag. A type that cloakroom uses itself gets `app.`
/// in front, so that your keys never collide with its own.
///
/// ```
/// use cloakroom::Key;
///
/// assert_eq!(Key::new("draft", "orders", 42).as_str(), "draft:orders:42");
/// assert_eq!(Key::new("draft", "users", "a:b*").as_str(), "draft:users:a%3Ab%2A");
/// assert_eq!(Key::new("cache", "orders", 42).as_str(), "app.cache:orders:42");
/// ```
///
/// [`Store::key`](crate::Store::key) makes a key inside a store's namespace, and a
/// [`Table`](crate::Table) keeps values under such keys.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key(Bytes);

impl Key {
    /// Makes a key with no namespace.
    pub fn new(kind: &str, table: &str, condition: impl fmt::Display) -> Self {
        Prefix::new(None, &app_kind(kind), table).key(&condition.to_string())
    }

    /// The key as Redis sees it. It is always printable ASCII.
    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.0).unwrap_or_default()
    }

    /// A key of any form, such as one that was found in Redis. Nothing is escaped.
    pub(crate) fn foreign(bytes: Bytes) -> Self {
        Self(bytes)
    }

    pub(crate) fn bytes(&self) -> &Bytes {
        &self.0
    }
}

impl AsRef<str> for Key {
    fn as_ref(&self) -> &str {
        self.as_str()
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Key({self})")
    }
}

/// The type under which the app's keys of `kind` are stored.
pub(crate) fn app_kind(kind: &str) -> Cow<'_, str> {
    // `app.cache` moves too, or it would meet the app's `cache`.
    match OUR_KINDS.contains(&kind.trim_start_matches("app.")) {
        true => format!("app.{kind}").into(),
        false => kind.into(),
    }
}

/// The `namespace:type:table:` that a family of keys shares, escaped once.
#[derive(Clone, Debug)]
pub(crate) struct Prefix(String);

impl Prefix {
    pub(crate) fn new(namespace: Option<&str>, kind: &str, table: &str) -> Self {
        let mut prefix = String::new();
        for part in namespace.into_iter().chain([kind, table]) {
            prefix.extend(utf8_percent_encode(part, ESCAPED));
            prefix.push(':');
        }
        Self(prefix)
    }

    pub(crate) fn key(&self, condition: &str) -> Key {
        // A usual key then takes one allocation, however often it is cloned.
        let mut key = SmallVec::<[u8; 64]>::from_slice(self.0.as_bytes());
        utf8_percent_encode(condition, ESCAPED)
            .for_each(|part| key.extend_from_slice(part.as_bytes()));
        Key(Bytes::from_owner(key))
    }

    /// The key whose condition is `bytes` in base64url, which needs no escaping.
    pub(crate) fn base64_key(&self, bytes: &[u8; 16]) -> Key {
        let mut key = SmallVec::<[u8; 64]>::from_slice(self.0.as_bytes());
        key.extend_from_slice(&[0; 22]);
        let _ = URL_SAFE_NO_PAD.encode_slice(bytes, &mut key[self.0.len()..]);
        Key(Bytes::from_owner(key))
    }

    /// A key that no condition gives, since a condition's `#` is escaped. `name` must be inert.
    #[cfg(feature = "cache")]
    pub(crate) fn reserved_key(&self, name: &str) -> Key {
        Key(format!("{}#{name}", self.0).into())
    }

    /// A key in the Cluster hash slot that all such keys of this table share.
    ///
    /// The tag is a hash of the table's prefix: no one's text, and different for each table.
    #[cfg(feature = "queue")]
    pub(crate) fn colocated_key(&self, condition: &str) -> Key {
        let tag = xxhash_rust::xxh3::xxh3_64(self.0.as_bytes()) as u32;
        Key(format!("{}{{{tag:08x}}}", self.key(condition)).into())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    const PART: &str = "[a:{}*?\\[\\]%3Aé\u{0}\u{301} ]{0,4}";

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn an_apps_types_stay_apart_from_ours_and_from_each_other(
            a in "(app\\.){0,2}(cache|draft)", b in "(app\\.){0,2}(cache|draft)",
        ) {
            prop_assert!(!OUR_KINDS.contains(&&*app_kind(&a)));
            prop_assert_eq!(app_kind(&a) == app_kind(&b), a == b);
        }

        /// A key that can be taken apart again cannot stand for two inputs.
        #[test]
        fn parts_can_be_recovered_from_the_key(
            namespace in proptest::option::of(PART), kind in PART, table in PART, condition in PART,
        ) {
            let key = Prefix::new(namespace.as_deref(), &kind, &table).key(&condition);
            let recovered: Vec<_> = key
                .as_str()
                .split(':')
                .map(|part| percent_encoding::percent_decode_str(part).decode_utf8().unwrap())
                .collect();
            let parts: Vec<_> = namespace.into_iter().chain([kind, table, condition]).collect();
            prop_assert_eq!(recovered, parts);
            let is_inert = |byte: u8| byte.is_ascii_graphic() && !b"{}*?[]\\".contains(&byte);
            prop_assert!(key.as_str().bytes().all(is_inert));
        }

        #[cfg(feature = "queue")]
        #[test]
        fn colocated_keys_share_a_tag_that_is_no_ones_text(table in PART, a in PART, b in PART) {
            let table = Prefix::new(None, "queue", &table);
            let tag = |condition: &str| {
                let key = table.colocated_key(condition);
                let (plain, tag) = key.as_str().split_once('{').unwrap();
                assert_eq!(plain, table.key(condition).as_str());
                u32::from_str_radix(tag.strip_suffix('}').unwrap(), 16).unwrap()
            };
            prop_assert_eq!(tag(&a), tag(&b));
        }
    }
}
