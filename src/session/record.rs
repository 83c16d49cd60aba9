//! What a session's cell holds: the session, or a marker of what became of it.
//!
//! ```text
//! live:    version | 0 | device (8) | lifetime | user | label | attributes
//! rotated: version | 1 | digest of the new id (16)
//! ended:   version | 2 | reason (1) | time (6)
//! ```

use std::fmt;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{Attributes, DeviceId, Digest, Expiry, Timeouts, lifetime::Lifetime};
use crate::{
    Result,
    clock::Timestamp,
    codec::version,
    codec::wire::{Reader, Writer},
};

const VERSION: u8 = 1;
/// What an encrypted record starts with.
pub(super) const SEALED: [u8; 2] = [VERSION, 3];

/// Why a session ended. `Display` gives a phrase for its user.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum EndReason {
    /// [`Session::logout`](crate::Session::logout) was called.
    LoggedOut = 1,
    /// It was revoked, or the store lost the index of its user's sessions.
    Revoked = 2,
    /// A newer login took its place under [`max_per_user`](crate::SessionsBuilder::max_per_user).
    SignedInElsewhere = 3,
    /// Another user signed in on the same client. An open connection is also told this when its
    /// own user signs in again.
    Replaced = 4,
    /// Its idle or absolute timeout passed, or the store lost it.
    Expired = 5,
}

impl EndReason {
    pub(super) fn from_byte(byte: u8) -> Option<Self> {
        [Self::LoggedOut, Self::Revoked, Self::SignedInElsewhere, Self::Replaced, Self::Expired]
            .into_iter()
            .find(|reason| *reason as u8 == byte)
    }

    /// Whether the client ended the session itself, and so was told to drop the id.
    pub(super) fn client_knows(self) -> bool {
        matches!(self, Self::LoggedOut | Self::Replaced)
    }
}

impl fmt::Display for EndReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::LoggedOut => "signed out",
            Self::Revoked => "revoked",
            Self::SignedInElsewhere => "signed in elsewhere",
            Self::Replaced => "replaced by another sign-in",
            Self::Expired => "expired",
        })
    }
}

#[derive(Clone)]
pub(super) struct Record {
    pub(super) device: DeviceId,
    pub(super) lifetime: Lifetime,
    pub(super) user: Option<String>,
    pub(super) label: Option<String>,
    pub(super) attributes: Attributes,
    /// Whether it was read without the current encryption, and so should be written again.
    pub(super) is_outdated: bool,
}

/// Left in place of a session, to tell a late request from a stranger.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Tombstone {
    Rotated { to: Digest },
    Ended { reason: EndReason, at: Timestamp },
}

#[derive(Clone)]
pub(super) enum Stored {
    Live(Record),
    Gone(Tombstone),
    Absent,
}

impl Stored {
    /// Gives `None` for bytes that are corrupt.
    pub(super) fn decode(payload: &Bytes) -> Result<Option<Self>> {
        let fields = version::fields("the session", VERSION, payload)?;
        Ok(fields.and_then(|fields| Self::read(payload, fields)))
    }

    fn read(payload: &Bytes, mut reader: Reader<'_>) -> Option<Self> {
        let marker = match reader.byte()? {
            0 => {
                let (device, lifetime) = (DeviceId(reader.array()?), Lifetime::read(&mut reader)?);
                let mut optional =
                    || reader.text().map(|text| (!text.is_empty()).then(|| text.to_owned()));
                let (user, label) = (optional()?, optional()?);
                let attributes = Attributes::read(payload.slice_ref(reader.0))?;
                return Some(Self::Live(Record {
                    device,
                    lifetime,
                    user,
                    label,
                    attributes,
                    is_outdated: false,
                }));
            }
            1 => Tombstone::Rotated { to: Digest(reader.array()?) },
            2 => Tombstone::Ended {
                reason: EndReason::from_byte(reader.byte()?)?,
                at: reader.time()?,
            },
            _ => return None,
        };
        Some(Self::Gone(marker))
    }
}

impl Record {
    /// An anonymous session with nothing in it.
    pub(super) fn new(now: Timestamp, expiry: Expiry, timeouts: &Timeouts) -> Self {
        Self {
            device: DeviceId::random(),
            lifetime: Lifetime::new(now, expiry, timeouts),
            user: None,
            label: None,
            attributes: Attributes::default(),
            is_outdated: false,
        }
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        let texts = [&self.user, &self.label].map(|text| text.as_deref().unwrap_or_default());
        let mut out =
            Vec::with_capacity(48 + texts[0].len() + texts[1].len() + self.attributes.stored_len());
        out.extend_from_slice(&[VERSION, 0]);
        out.extend_from_slice(&self.device.0);
        self.lifetime.write(&mut out);
        texts.iter().for_each(|text| out.bytes(text.as_bytes()));
        self.attributes.write(&mut out);
        out
    }
}

impl Tombstone {
    pub(super) fn encode(self) -> Vec<u8> {
        match self {
            Self::Rotated { to } => [&[VERSION, 1], &to.0[..]].concat(),
            Self::Ended { reason, at } => {
                [&[VERSION, 2, reason as u8], &at.to_bytes()[..]].concat()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use proptest::prelude::*;

    use super::*;
    use crate::{ErrorKind, testing::seeded};

    /// A version 1 session with `expiry` in the place of its expiry.
    fn live(expiry: &[u8]) -> Vec<u8> {
        let before = b"\x01\x00deviceid\0\0\0\0\0\x01\0\0\0\0\0\x02";
        let after = b"\x03ada\x05phone\x02\x01a\x01\x017\x04name\x05\x05\"Ada\"";
        [before, expiry, after].concat()
    }

    fn decode(bytes: &[u8]) -> Result<Option<Stored>> {
        Stored::decode(&Bytes::copy_from_slice(bytes))
    }

    #[test]
    fn version_1_sessions_are_pinned() {
        let expiries: [(&[u8], _); 4] = [
            (b"\x00", Expiry::Default),
            (b"\x01", Expiry::Remembered),
            (b"\x02\xe8\x07", Expiry::Idle(Duration::from_secs(1))),
            (b"\x03\0\0\0\0\0\x09", Expiry::At(Timestamp::from_millis(9))),
        ];
        for (bytes, expiry) in expiries {
            let Ok(Some(Stored::Live(record))) = decode(&live(bytes)) else { panic!("unreadable") };
            let [started, limit] = [1, 2].map(Timestamp::from_millis);
            assert_eq!(record.lifetime, Lifetime { started, limit, expiry });
            assert_eq!(record.device, DeviceId(*b"deviceid"));
            assert_eq!(
                (record.user.as_deref(), record.label.as_deref()),
                (Some("ada"), Some("phone"))
            );
            assert_eq!(record.attributes.get("a").unwrap().decode::<u8>("it").unwrap(), 7);
            assert_eq!(
                record.attributes.get("name").unwrap().decode::<String>("it").unwrap(),
                "Ada"
            );
            assert_eq!(record.encode(), live(bytes));
        }
    }

    #[test]
    fn version_1_markers_are_pinned() {
        let ended = |reason| Tombstone::Ended { reason, at: Timestamp::from_millis(9) };
        let markers: [(&[u8], _); 6] = [
            (b"\x01\x010123456789abcdef", Tombstone::Rotated { to: Digest(*b"0123456789abcdef") }),
            (b"\x01\x02\x01\0\0\0\0\0\x09", ended(EndReason::LoggedOut)),
            (b"\x01\x02\x02\0\0\0\0\0\x09", ended(EndReason::Revoked)),
            (b"\x01\x02\x03\0\0\0\0\0\x09", ended(EndReason::SignedInElsewhere)),
            (b"\x01\x02\x04\0\0\0\0\0\x09", ended(EndReason::Replaced)),
            (b"\x01\x02\x05\0\0\0\0\0\x09", ended(EndReason::Expired)),
        ];
        for (bytes, marker) in markers {
            assert!(matches!(decode(bytes), Ok(Some(Stored::Gone(read))) if read == marker));
            assert_eq!(marker.encode(), bytes);
        }
    }

    #[test]
    fn a_cut_record_is_corrupt_and_a_newer_one_an_error() {
        let whole = live(b"\x00");
        assert!((0..whole.len()).all(|length| matches!(decode(&whole[..length]), Ok(None))));
        assert_eq!(
            decode(b"\x02\x00").err().map(|error| error.kind()),
            Some(ErrorKind::NewerFormat)
        );
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_damaged_record_is_refused_or_stays_readable(damage in proptest::collection::vec(any::<(usize, u8)>(), 1..4)) {
            let mut bytes = live(b"\x00");
            for (index, byte) in damage {
                let index = index % bytes.len();
                bytes[index] = byte;
            }
            if let Ok(Some(Stored::Live(record))) = decode(&bytes) {
                prop_assert!(record.attributes.iter().all(|(name, value)| record.attributes.get(name) == Some(value)));
                prop_assert!(matches!(decode(&record.encode()), Ok(Some(Stored::Live(_)))));
            }
        }
    }
}
