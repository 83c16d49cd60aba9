//! The three names of a session: its secret id, that id's hash, and its public device id.

use std::{fmt, str::FromStr};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use crate::{Error, ErrorKind, Key, key::Prefix};

/// What the client holds: 128 random bits. It has no `Debug` or `Display`, so it cannot be logged.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct SessionId(pub(crate) [u8; 16]);

impl SessionId {
    /// From rand's thread-local generator, a CSPRNG seeded by the operating system.
    pub(crate) fn random() -> Self {
        Self(rand::random())
    }

    pub(crate) fn digest(&self) -> Digest {
        Digest::of(&self.0)
    }
}

/// The first half of a SHA-256 hash. Redis sees ids only in this form, which opens no session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Digest(pub(crate) [u8; 16]);

impl Digest {
    pub(crate) fn of(bytes: &[u8]) -> Self {
        let hash = Sha256::digest(bytes);
        Self(std::array::from_fn(|index| hash[index]))
    }

    pub(super) fn key(&self, table: &Prefix) -> Key {
        let mut text = [0; 22];
        let length = URL_SAFE_NO_PAD.encode_slice(self.0, &mut text).unwrap_or_default();
        table.key(str::from_utf8(&text[..length]).unwrap_or_default())
    }
}

/// Names a session in device lists. It stays the same when the session's id is rotated.
///
/// It is not a credential, so it can go in pages and logs. As text it is 16 hex digits.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct DeviceId(pub(crate) [u8; 8]);

impl DeviceId {
    pub(crate) fn random() -> Self {
        Self(rand::random())
    }
}

impl fmt::Display for DeviceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", u64::from_be_bytes(self.0))
    }
}

impl fmt::Debug for DeviceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DeviceId({self})")
    }
}

impl FromStr for DeviceId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Some(text.trim())
            .filter(|text| text.len() == 16 && !text.starts_with('+'))
            .and_then(|text| u64::from_str_radix(text, 16).ok())
            .map(|number| Self(number.to_be_bytes()))
            .ok_or_else(|| Error::new(ErrorKind::InvalidInput, "a device id is 16 hex digits"))
    }
}

impl TryFrom<String> for DeviceId {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}

impl From<DeviceId> for String {
    fn from(device: DeviceId) -> Self {
        device.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_key_of_an_id_is_pinned() {
        let key =
            SessionId(*b"0123456789abcdef").digest().key(&Prefix::new(None, "session", "data"));
        assert_eq!(key.as_str(), "session:data:n59REfeyengfHx3d5evC3Q");
    }

    #[test]
    fn a_device_id_is_read_as_people_paste_it() {
        let device = DeviceId([0, 1, 2, 3, 0xab, 0xcd, 0xef, 7]);
        assert_eq!(device.to_string(), "00010203abcdef07");
        assert_eq!(" 00010203ABCDEF07\n".parse::<DeviceId>().unwrap(), device);
        assert!("10203abcdef07".parse::<DeviceId>().is_err());
    }
}
