//! A code in the form of a link.
//!
//! ```text
//! base64url of the encrypted:  expires (6) | context (16) | digits | address
//! ```

use std::fmt;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use zeroize::Zeroizing;

use super::{Code, Recipient, record::Context, typed};
use crate::{
    Result,
    clock::Timestamp,
    codec::{
        Cipher,
        wire::{Reader, Writer},
    },
};

/// Mail programs leave a final `-` or `_` out of a link, so a token ends in this.
const END: char = 'x';

/// The secret part of a sign-in link, from [`Codes::link`](super::Codes::link).
///
/// It holds only letters, digits, `-` and `_`, shows neither the code nor the address, and prints
/// as `LinkToken(..)`.
///
/// ```
/// use cloakroom::{Secret, Store, code::{Codes, Recipient}};
///
/// # #[tokio::main] async fn main() -> Result<(), cloakroom::code::CodeError> {
/// let secret = Secret::new(rand::random::<[u8; 32]>())?;
/// let codes = Codes::builder(Store::memory(), "login", secret).build()?;
/// let ada = Recipient::parse("ada@example.com")?;
/// let token = codes.link(&codes.issue(&ada).await?)?;
///
/// assert_eq!(codes.peek_link(token.as_str())?, ada); // on GET, which spends nothing
/// assert_eq!(codes.verify_link(token.as_str()).await?, ada); // on POST
/// assert!(codes.verify_link(token.as_str()).await.is_err());
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct LinkToken(Zeroizing<String>);

impl LinkToken {
    /// The text to put in a URL. It needs no escaping.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub(super) fn new(code: &Code, cipher: &Cipher) -> Result<Self> {
        let mut plain = Zeroizing::new(Vec::new());
        plain.time(code.expires);
        plain.extend(code.context);
        plain.bytes(code.digits.as_bytes());
        plain.bytes(code.recipient.as_str().as_bytes());
        let mut token = URL_SAFE_NO_PAD.encode(cipher.seal(b"", &plain)?);
        token.push(END);
        Ok(Self(token.into()))
    }
}

impl fmt::Debug for LinkToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("LinkToken(..)")
    }
}

/// Why a sign-in link was refused. Its message can be shown to the visitor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum LinkError {
    /// It was cut or altered, or made for another purpose or with an unknown secret.
    #[error("That link is incomplete. Copy the whole link, or ask for a new one.")]
    Damaged,
    /// Its code expired, was used or was cancelled.
    #[error("That link has expired or was already used. Ask for a new one.")]
    Expired,
    /// It was issued in another context. It still works there.
    #[error("Open that link in the browser where you asked for it.")]
    OtherContext,
}

/// What a token holds.
pub(super) struct Link {
    pub(super) expires: Timestamp,
    pub(super) context: Context,
    pub(super) value: u64,
    pub(super) recipient: Recipient,
}

impl Link {
    /// Reads a token, with whatever line breaks or closing punctuation were copied along.
    pub(super) fn open(token: &str, ring: &[Cipher]) -> Option<Self> {
        if token.len() > typed::MAX_INPUT_LEN {
            return None;
        }
        let token = token.replace(typed::is_blank, "");
        let token = token.trim_end_matches(|c: char| !c.is_alphanumeric()).strip_suffix(END)?;
        let sealed = URL_SAFE_NO_PAD.decode(token).ok()?;
        // The text is a visitor's, so an unknown version is damage and no sign of a newer release.
        let plain = ring.iter().find_map(|cipher| cipher.open(b"", &sealed).ok()?)?;

        let mut reader = Reader(&plain);
        let (expires, context, digits) = (reader.time()?, reader.array()?, reader.text()?);
        let value = typed::value_of(digits, digits.len() as u32)?;
        Some(Self { expires, context, value, recipient: Recipient(reader.text()?.into()) })
    }
}
