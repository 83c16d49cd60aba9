//! Optional encryption of stored sessions.
//!
//! An encrypted session is [`SEALED`] and then the plain record, sealed with its Redis key as the
//! label so that it opens nowhere else. Markers hold nothing private and stay as they are.

use bytes::Bytes;

use super::record::{Record, SEALED, Stored};
use crate::{Error, ErrorKind, Key, Result};
#[cfg(feature = "encryption")]
use crate::{Secret, codec::Cipher};

#[derive(Default)]
pub(crate) struct RecordCipher {
    /// The current cipher comes first. Empty if sessions are stored in the clear.
    #[cfg(feature = "encryption")]
    ring: Vec<Cipher>,
    #[cfg(feature = "encryption")]
    accepts_plain: bool,
}

impl RecordCipher {
    pub(super) fn seal(&self, key: &Key, record: &Record) -> Result<Bytes> {
        #[cfg(feature = "encryption")]
        if let Some(cipher) = self.ring.first() {
            return Ok([&SEALED[..], &cipher.seal(key.bytes(), &record.encode())?].concat().into());
        }
        let _ = key;
        Ok(record.encode().into())
    }

    /// Gives `None` for a payload that is corrupt, forged, or sealed with a key that is gone.
    pub(super) fn open(&self, key: &Key, payload: &Bytes) -> Result<Option<Stored>> {
        #[cfg(feature = "encryption")]
        if !self.ring.is_empty() {
            return self.decrypt(key, payload);
        }
        if payload.starts_with(&SEALED) {
            let message = format!(
                "{key} is encrypted, but this instance has no secret to encrypt sessions with"
            );
            return Err(Error::new(ErrorKind::NewerFormat, message));
        }
        Stored::decode(payload)
    }
}

#[cfg(feature = "encryption")]
impl RecordCipher {
    pub(crate) fn encrypting(secret: &Secret, unprotected: super::Unprotected) -> Result<Self> {
        let accepts_plain = unprotected == super::Unprotected::Accepted;
        Ok(Self { ring: Cipher::ring(secret, "session record")?, accepts_plain })
    }

    fn decrypt(&self, key: &Key, payload: &Bytes) -> Result<Option<Stored>> {
        let outdated = |stored| match stored {
            Stored::Live(record) => Stored::Live(Record { is_outdated: true, ..record }),
            other => other,
        };
        let Some(sealed) = payload.strip_prefix(&SEALED) else {
            // Whoever can write to Redis could make up a plain session.
            let is_allowed =
                |stored: &Stored| self.accepts_plain || !matches!(stored, Stored::Live(_));
            return Ok(Stored::decode(payload)?.filter(is_allowed).map(outdated));
        };
        for (age, cipher) in self.ring.iter().enumerate() {
            if let Some(plain) = cipher.open(key.bytes(), sealed)? {
                let stored = Stored::decode(&Bytes::from_owner(plain))?;
                return Ok(if age == 0 { stored } else { stored.map(outdated) });
            }
        }
        Ok(None)
    }
}

#[cfg(all(test, feature = "encryption"))]
mod tests {
    use super::*;
    use crate::session::Unprotected;

    /// Sealed by libsodium, with a key from Python's `hmac`.
    const VERSION_1: &[u8] = b"\x01\x03\x01a nonce of 24 bytes, yes\
        \x34\xf7\x97\x56\xd8\x4b\x06\x3d\xef\xcf\x5d\x5e\x9a\x94\xce\x74\x06\xab\xf0\xa9\xe7\xbd\
        \x4f\xe8\x25\xa8\x85\xcc\x38\x81\xc5\xf3\x58\x33\x7f\xd2\xad\x2c\xf6\x28\xbd\x87\x0f\x53\
        \x35";

    #[test]
    fn version_1_is_pinned_and_bound_to_its_key() {
        let cipher =
            RecordCipher::encrypting(&Secret::new([7; 32]).unwrap(), Unprotected::Refused).unwrap();
        let open = |condition| {
            cipher.open(&Key::new("session", "data", condition), &VERSION_1.into()).unwrap()
        };
        assert!(
            matches!(open("a"), Some(Stored::Live(record)) if record.user.as_deref() == Some("ada"))
        );
        assert!(open("b").is_none());
    }
}
