//! A token as text: base64url, and a dot and 22 more characters if it is signed.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};

use crate::session::{id::Token, request::Origin};

const TAG_LEN: usize = 16;

#[derive(Default)]
pub(in crate::session) struct IdCodec {
    /// The current key comes first. Empty if ids are not signed.
    ring: Vec<Signer>,
    accepts_unsigned: bool,
}

impl IdCodec {
    pub(super) fn write(&self, token: Token) -> String {
        let bytes = token.to_bytes();
        let mut text = URL_SAFE_NO_PAD.encode(&bytes);
        if let Some(signer) = self.ring.first() {
            text.push('.');
            URL_SAFE_NO_PAD.encode_string(signer.sign(&bytes), &mut text);
        }
        text
    }

    pub(super) fn read(&self, text: &[u8]) -> Option<(Token, Origin)> {
        let (text, tag) = match text.len().checked_sub(23).map(|dot| text.split_at(dot)) {
            Some((text, [b'.', tag @ ..])) => (text, Some(tag)),
            _ => (text, None),
        };
        let mut buffer = [0; Token::MAX_LEN];
        let bytes = decode(text, &mut buffer)?;
        let origin = match tag {
            None if self.ring.is_empty() => Origin::Current,
            None if self.accepts_unsigned => Origin::Outdated,
            None => return None,
            Some(tag) => {
                let mut buffer = [0; TAG_LEN];
                let tag = decode(tag, &mut buffer)?;
                let age = self.ring.iter().position(|signer| signer.verify(bytes, tag))?;
                if age == 0 { Origin::Current } else { Origin::Outdated }
            }
        };
        Some((Token::from_bytes(bytes)?, origin))
    }
}

fn decode<'a>(text: &[u8], buffer: &'a mut [u8]) -> Option<&'a [u8]> {
    let length = URL_SAFE_NO_PAD.decode_slice(text, buffer).ok()?;
    buffer.get(..length)
}

#[cfg(feature = "signing")]
use self::signing::Signer;

#[cfg(feature = "signing")]
mod signing {
    use hmac::{Hmac, KeyInit, Mac};

    use super::{IdCodec, TAG_LEN};
    use crate::{Result, Secret, session::policy::Unprotected};

    pub(super) struct Signer(Hmac<sha2::Sha256>);

    impl Signer {
        pub(super) fn sign(&self, bytes: &[u8]) -> [u8; TAG_LEN] {
            let tag = self.0.clone().chain_update(bytes).finalize().into_bytes();
            std::array::from_fn(|at| tag[at])
        }

        pub(super) fn verify(&self, bytes: &[u8], tag: &[u8]) -> bool {
            self.0.clone().chain_update(bytes).verify_truncated_left(tag).is_ok()
        }
    }

    impl IdCodec {
        pub(in crate::session) fn signing(
            secret: &Secret,
            unprotected: Unprotected,
        ) -> Result<Self> {
            // HMAC takes a key of any length.
            let keys = secret.derive("session id")?;
            let ring =
                keys.iter().flat_map(|key| Hmac::new_from_slice(&**key)).map(Signer).collect();
            Ok(Self { ring, accepts_unsigned: unprotected == Unprotected::Accepted })
        }
    }
}

/// Without the feature there can be no signer, so the ring is always empty.
#[cfg(not(feature = "signing"))]
enum Signer {}

#[cfg(not(feature = "signing"))]
impl Signer {
    fn sign(&self, _: &[u8]) -> [u8; TAG_LEN] {
        match *self {}
    }

    fn verify(&self, _: &[u8], _: &[u8]) -> bool {
        match *self {}
    }
}

#[cfg(all(test, feature = "signing"))]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::{
        Secret,
        session::{id::SessionId, policy::Unprotected},
        testing::seeded,
    };

    fn signing() -> IdCodec {
        IdCodec::signing(&Secret::new([7; 32]).unwrap(), Unprotected::Refused).unwrap()
    }

    /// Made with Python's `hmac`.
    #[test]
    fn a_signed_id_is_pinned() {
        let token = Token { id: SessionId::first(*b"0123456789abcdef"), or_else: None };
        assert_eq!(signing().write(token), "MDEyMzQ1Njc4OWFiY2RlZg.FEA6A-33LeG9SJ_0J17QKg");
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 5000, ..seeded() })]

        #[test]
        fn a_signed_token_comes_back_and_a_changed_one_does_not(
            bytes: [[u8; 16]; 3], parts in 1..=3_usize, at: usize, byte: u8, keep in 0..100_usize,
        ) {
            let (codec, token) = (signing(), Token::from_bytes(&bytes[..parts].concat()).unwrap());
            let text = codec.write(token).into_bytes();
            prop_assert!(codec.read(&text).is_some_and(|(read, _)| read == token));
            let mut changed = text.clone();
            changed[at % text.len()] = byte;
            changed.truncate(keep);
            prop_assert!(changed == text || codec.read(&changed).is_none());
        }
    }
}
