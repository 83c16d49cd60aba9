//! A session as its user and an operator see it.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use time::OffsetDateTime;

use super::record::{Details, Record, decode_attribute};
use crate::{Error, ErrorKind, Result, clock::Timestamp};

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

/// One of a user's sessions, as [`Sessions::list`](crate::Sessions::list) gives it.
///
/// It serializes with its times in RFC 3339, so a handler can answer with it as it is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Device {
    /// What [`Sessions::revoke`](crate::Sessions::revoke) takes.
    pub id: DeviceId,
    /// When the user last signed in on it.
    #[serde(with = "time::serde::rfc3339")]
    pub created: OffsetDateTime,
    /// When it was last used, to within 30 seconds.
    #[serde(with = "time::serde::rfc3339")]
    pub last_seen: OffsetDateTime,
    /// What [`Session::set_label`](crate::Session::set_label) stored. Escape it like any input.
    pub label: Option<String>,
    /// Whether it is the session that asked, through [`SignedIn::devices`](crate::SignedIn::devices).
    pub current: bool,
    details: Option<serde_json::Value>,
}

impl Device {
    pub(super) fn new(record: &Record, last_seen: Timestamp) -> Self {
        let started = record.lifetime.started;
        Self {
            id: record.device,
            created: started.into(),
            last_seen: last_seen.max(started).into(),
            label: record.label.clone(),
            current: false,
            details: record.details.as_ref().and_then(Details::json),
        }
    }

    /// What [`Session::set_details`](crate::Session::set_details) stored. It fails if that is not
    /// a `T`.
    pub fn details<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        // serde's own message may quote the value.
        self.details.as_ref().map(T::deserialize).transpose().map_err(|_| {
            let name = std::any::type_name::<T>();
            Error::new(ErrorKind::Value, format!("a device's details cannot be read as `{name}`"))
        })
    }
}

/// A stored session, as [`Sessions::revoke_where`](crate::Sessions::revoke_where) shows it to its
/// test.
pub struct SessionView<'a> {
    pub(super) record: &'a Record,
    pub(super) last_seen: Timestamp,
    pub(super) now: Timestamp,
}

impl SessionView<'_> {
    /// Who is signed in.
    pub fn user(&self) -> Option<&str> {
        self.record.user.as_deref()
    }

    /// Its id, times, label and details.
    pub fn device(&self) -> Device {
        Device::new(self.record, self.last_seen)
    }

    /// Reads an attribute. It fails if that is not a `T`.
    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let attribute = self.record.attributes.get(key);
        decode_attribute(key, attribute.filter(|attribute| attribute.is_live(self.now)))
    }
}

impl fmt::Debug for SessionView<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SessionView").field("device", &self.record.device).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_device_id_is_read_as_people_paste_it() {
        let device = DeviceId([0, 1, 2, 3, 0xab, 0xcd, 0xef, 7]);
        assert_eq!(device.to_string(), "00010203abcdef07");
        assert_eq!(" 00010203ABCDEF07\n".parse::<DeviceId>().unwrap(), device);
        assert!("10203abcdef07".parse::<DeviceId>().is_err());
    }
}
