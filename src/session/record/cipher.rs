//! Turning a cell's payload into its contents and back, with encryption if that is on.
//!
//! An encrypted session is [`SEALED`] and then the plain record, sealed with its Redis key as the
//! label so that it opens nowhere else. Tombstones hold nothing private and stay as they are.

use std::sync::Arc;

use bytes::Bytes;

use super::{
    Contents,
    format::{SEALED, encode_record, encode_tombstone},
};
use crate::{Error, ErrorKind, Key, Result, session::http::Rollout};

trait Sealer: Send + Sync {
    fn seal(&self, label: &[u8], plain: &[u8]) -> Result<Vec<u8>>;

    fn open(&self, label: &[u8], sealed: &[u8]) -> Result<Option<Bytes>>;
}

#[derive(Clone, Default)]
pub(crate) struct RecordCipher {
    /// The current cipher comes first. Empty if sessions are stored in the clear.
    ring: Vec<Arc<dyn Sealer>>,
    pub(crate) rollout: Rollout,
}

impl RecordCipher {
    /// Gives `None` for contents that are not stored.
    pub(crate) fn encode(&self, key: &Key, contents: &Contents) -> Result<Option<Bytes>> {
        let plain = match contents {
            Contents::Session(record) => encode_record(record),
            Contents::Tombstone(tombstone) => return Ok(Some(encode_tombstone(*tombstone).into())),
            Contents::Unreadable | Contents::Empty => return Ok(None),
        };
        Ok(Some(match self.seal(key.bytes(), &plain)? {
            Some(sealed) => [&SEALED[..], &sealed].concat().into(),
            None => plain.into(),
        }))
    }

    pub(crate) fn decode(&self, key: &Key, payload: &Bytes) -> Result<Contents> {
        let Some(sealed) = payload.strip_prefix(&SEALED) else {
            return Ok(match Contents::decode(payload)? {
                contents if !self.encrypts() => contents,
                Contents::Session(mut record) if self.rollout == Rollout::Writing => {
                    record.is_outdated = true;
                    Contents::Session(record)
                }
                // Whoever can write to Redis could make up a plain session.
                Contents::Session(_) => Contents::Unreadable,
                contents => contents,
            });
        };
        if self.ring.is_empty() {
            let message = format!("{key} is encrypted, but this instance has no secret for that");
            return Err(Error::new(ErrorKind::NewerFormat, message));
        }
        let Some((age, plain)) = self.open(key.bytes(), sealed)? else {
            return Ok(Contents::Unreadable);
        };
        let mut contents = Contents::decode(&plain)?;
        if let Contents::Session(record) = &mut contents {
            (record.is_outdated, record.was_sealed) = (age > 0 || !self.encrypts(), true);
        }
        Ok(contents)
    }

    pub(crate) fn encrypts(&self) -> bool {
        !self.ring.is_empty() && self.rollout != Rollout::Reading
    }

    /// Gives `None` if encryption is off.
    pub(crate) fn seal(&self, label: &[u8], plain: &[u8]) -> Result<Option<Vec<u8>>> {
        self.ring
            .first()
            .filter(|_| self.encrypts())
            .map(|cipher| cipher.seal(label, plain))
            .transpose()
    }

    /// Also gives the place in the ring of the cipher that opened it.
    pub(crate) fn open(&self, label: &[u8], sealed: &[u8]) -> Result<Option<(usize, Bytes)>> {
        for (age, cipher) in self.ring.iter().enumerate() {
            if let Some(plain) = cipher.open(label, sealed)? {
                return Ok(Some((age, plain)));
            }
        }
        Ok(None)
    }
}

#[cfg(feature = "encryption")]
mod encryption {
    use std::sync::Arc;

    use bytes::Bytes;

    use super::{RecordCipher, Sealer};
    use crate::{Result, Secret, codec::Cipher};

    impl Sealer for Cipher {
        fn seal(&self, label: &[u8], plain: &[u8]) -> Result<Vec<u8>> {
            Cipher::seal(self, label, plain)
        }

        fn open(&self, label: &[u8], sealed: &[u8]) -> Result<Option<Bytes>> {
            Ok(Cipher::open(self, label, sealed)?.map(Bytes::from_owner))
        }
    }

    impl RecordCipher {
        pub(crate) fn with_secret(secret: &Secret) -> Result<Self> {
            let ring = Cipher::ring(secret, "session record")?;
            let ring = ring.into_iter().map(|cipher| Arc::new(cipher) as _).collect();
            Ok(Self { ring, ..Self::default() })
        }
    }

    #[cfg(test)]
    mod tests {
        use super::*;
        use crate::session::record::Contents;

        /// Sealed by libsodium, with a key from Python's `hmac`.
        const VERSION_1: &[u8] = b"\x01\x03\x01a nonce of 24 bytes, yes\
        \x34\xf7\x97\x56\xd8\x4b\x06\x3d\xef\xcf\x5d\x5e\x9a\x94\xce\x74\x06\xab\xf0\xa9\xe7\xbd\
        \x4f\xe8\x25\xa8\x85\xcc\x38\x81\xc5\xf3\x58\x33\x7f\xd2\xad\x2c\xf6\x28\xbd\x87\x0f\x53\
        \x35";

        #[test]
        fn version_1_is_pinned_and_bound_to_its_key() {
            let cipher = RecordCipher::with_secret(&Secret::new([7; 32]).unwrap()).unwrap();
            let open = |condition| {
                cipher
                    .decode(
                        &crate::key::Prefix::new(None, "session", "data").key(condition),
                        &VERSION_1.into(),
                    )
                    .unwrap()
            };
            assert!(matches!(open("a"), Contents::Session(record) if record.belongs_to("ada")));
            assert!(matches!(open("b"), Contents::Unreadable));
        }
    }
}
