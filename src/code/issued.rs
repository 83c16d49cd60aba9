//! A code on its way to the recipient, readable or sealed.

use std::{fmt, time::Duration};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use super::{
    Recipient,
    record::{Context, SendId},
};
use crate::{
    Error, ErrorKind, Result,
    clock::Timestamp,
    codec::Cipher,
    codec::wire::{Reader, Writer},
};

/// A code that was issued, and where to deliver it. It prints as `Code(..)`.
#[derive(Clone)]
pub struct Code {
    pub(super) digits: Zeroizing<String>,
    pub(super) recipient: Recipient,
    pub(super) context: Context,
    pub(super) send: SendId,
    pub(super) expires: Timestamp,
    pub(super) expires_in: Duration,
}

impl Code {
    /// The digits, with any leading zeros.
    pub fn as_str(&self) -> &str {
        &self.digits
    }

    /// The address that the code belongs to. Deliver it there, not to the text that was typed.
    pub fn recipient(&self) -> &Recipient {
        &self.recipient
    }

    /// How long the code had to live when it was issued or opened.
    pub fn expires_in(&self) -> Duration {
        self.expires_in
    }

    /// `send id (4) | expires (6) | digits | address | context (16)`, the texts behind their
    /// lengths. The first release wrote no context, and ignores it.
    fn encode(&self) -> Zeroizing<Vec<u8>> {
        let mut out = Zeroizing::new(self.send.to_vec());
        out.time(self.expires);
        out.bytes(self.digits.as_bytes());
        out.bytes(self.recipient.as_str().as_bytes());
        out.extend(self.context);
        out
    }

    fn decode(bytes: &[u8], now: Timestamp) -> Option<Self> {
        let mut reader = Reader(bytes);
        let (send, expires) = (reader.array()?, reader.time()?);
        let digits = reader.text()?.to_owned().into();
        let recipient = Recipient(reader.text()?.into());
        let context = reader.array().unwrap_or_default();
        Some(Self { digits, recipient, context, send, expires, expires_in: expires.since(now) })
    }
}

impl fmt::Debug for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Code(..)")
    }
}

/// A [`Code`] and its recipient, encrypted so that a job queue can carry them.
///
/// [`Codes::seal`](super::Codes::seal) makes one, and [`Codes::open`](super::Codes::open) opens it.
/// It serializes as a string. For a link in a message, use a [`LinkToken`](super::LinkToken).
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct SealedCode(String);

impl SealedCode {
    /// Holds a copy for each secret, so a worker at any stage of a rotation can open it.
    pub(super) fn new(code: &Code, ring: &[Cipher]) -> Result<Self> {
        let plain = code.encode();
        let seal = |cipher: &Cipher| Ok(URL_SAFE_NO_PAD.encode(cipher.seal(b"", &plain)?));
        Ok(Self(ring.iter().map(seal).collect::<Result<Vec<_>>>()?.join(".")))
    }

    pub(super) fn open(&self, ring: &[Cipher], now: Timestamp) -> Result<Code> {
        for copy in self.0.split('.').filter_map(|copy| URL_SAFE_NO_PAD.decode(copy).ok()) {
            for cipher in ring {
                if let Some(code) = cipher.open(b"", &copy)?.and_then(|p| Code::decode(&p, now)) {
                    return Ok(code);
                }
            }
        }
        Err(Error::new(
            ErrorKind::InvalidInput,
            "the sealed code is damaged, or was made for another purpose or secret",
        ))
    }
}

impl fmt::Debug for SealedCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SealedCode(..)")
    }
}
