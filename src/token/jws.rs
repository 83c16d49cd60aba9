//! The one form of JWT in use: compact, and signed with Ed25519 (RFC 7515, RFC 8037).
//!
//! jsonwebtoken is not used, because it takes its cryptography from a process-wide provider and
//! panics if this crate and the app turn on different ones.

use aws_lc_rs::signature::{ED25519, Ed25519KeyPair, UnparsedPublicKey};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};

/// `{"typ":"JWT","alg":"EdDSA"}`. No other header is accepted, so a token cannot pick its algorithm.
const HEADER: &str = "eyJ0eXAiOiJKV1QiLCJhbGciOiJFZERTQSJ9.";

pub(super) type PublicKey = [u8; 32];

pub(super) fn sign(payload: &[u8], key: &Ed25519KeyPair) -> String {
    let message = format!("{HEADER}{}", URL_SAFE_NO_PAD.encode(payload));
    format!("{message}.{}", URL_SAFE_NO_PAD.encode(key.sign(message.as_bytes())))
}

/// The payload of `token`, if one of `keys` signed it.
pub(super) fn verify(token: &str, keys: &[PublicKey]) -> Option<Vec<u8>> {
    let (message, signature) = token.rsplit_once('.')?;
    let payload = message.strip_prefix(HEADER)?;
    let signature = URL_SAFE_NO_PAD.decode(signature).ok()?;
    let mut keys = keys.iter().map(|key| UnparsedPublicKey::new(&ED25519, key));
    keys.find(|key| key.verify(message.as_bytes(), &signature).is_ok())?;
    URL_SAFE_NO_PAD.decode(payload).ok()
}
