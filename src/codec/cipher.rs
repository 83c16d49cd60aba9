//! Authenticated encryption with XChaCha20-Poly1305, whose nonces are long enough to be random.
//!
//! ```text
//! version (1) | nonce (24) | ciphertext | tag (16)
//! ```

use chacha20poly1305::{
    KeyInit, XChaCha20Poly1305,
    aead::{Aead, Payload},
};
use zeroize::Zeroizing;

use crate::{Error, ErrorKind, Result, Secret, codec::version};

const VERSION: u8 = 1;

pub(crate) struct Cipher(XChaCha20Poly1305);

impl Cipher {
    /// One cipher for `usage` from each secret of the ring.
    pub(crate) fn ring(secret: &Secret, usage: &str) -> Result<Vec<Self>> {
        let keys = secret.derive(usage)?;
        Ok(keys.iter().map(|key| Self(XChaCha20Poly1305::new((&**key).into()))).collect())
    }

    /// Encrypts `plain` so that it opens only with the same `label`.
    pub(crate) fn seal(&self, label: &[u8], plain: &[u8]) -> Result<Vec<u8>> {
        let nonce: [u8; 24] = rand::random();
        let sealed = (self.0.encrypt(&nonce.into(), Payload { msg: plain, aad: label }))
            .map_err(|_| Error::new(ErrorKind::Value, "the data is too long to encrypt"))?;
        Ok([&[VERSION][..], &nonce, &sealed].concat())
    }

    /// Gives `None` for what was altered, or sealed with another key or label.
    pub(crate) fn open(&self, label: &[u8], sealed: &[u8]) -> Result<Option<Zeroizing<Vec<u8>>>> {
        let fields = version::fields("an encrypted value", VERSION, sealed)?;
        Ok(fields.and_then(|mut fields| {
            let nonce = fields.array::<24>()?;
            self.0
                .decrypt(&nonce.into(), Payload { msg: fields.0, aad: label })
                .ok()
                .map(Zeroizing::new)
        }))
    }
}
