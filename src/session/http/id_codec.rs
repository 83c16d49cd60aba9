//! A token as text: base64url, and a dot and 22 more characters if it is signed.

use std::sync::Arc;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};

use super::protection::Rollout;
use crate::session::{id::Token, request::Origin};

const TAG_LEN: usize = 16;

pub(in crate::session) trait Signer: Send + Sync {
    fn sign(&self, bytes: &[u8]) -> [u8; TAG_LEN];

    fn has_signed(&self, bytes: &[u8], tag: &[u8]) -> bool;
}

pub(in crate::session) struct IdCodec {
    /// The current key comes first. Empty if ids are not signed.
    ring: Vec<Arc<dyn Signer>>,
    rollout: Rollout,
}

impl IdCodec {
    pub(super) fn new(ring: Vec<Arc<dyn Signer>>, rollout: Rollout) -> Self {
        Self { ring, rollout }
    }

    fn signer(&self) -> Option<&dyn Signer> {
        self.ring.first().filter(|_| self.rollout != Rollout::Reading).map(Arc::as_ref)
    }

    pub(super) fn write(&self, token: Token) -> String {
        let bytes = token.to_bytes();
        let mut text = URL_SAFE_NO_PAD.encode(&bytes);
        if let Some(signer) = self.signer() {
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
            None if self.signer().is_none() => Origin::Current,
            None if self.rollout == Rollout::Writing => Origin::Outdated,
            None => return None,
            Some(tag) => {
                let mut buffer = [0; TAG_LEN];
                let tag = decode(tag, &mut buffer)?;
                let age = self.ring.iter().position(|signer| signer.has_signed(bytes, tag))?;
                if age == 0 && self.signer().is_some() { Origin::Current } else { Origin::Outdated }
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
pub(super) mod signing {
    use std::sync::Arc;

    use hmac::{Hmac, KeyInit, Mac};

    use super::{Signer, TAG_LEN};
    use crate::{Result, Secret};

    impl Signer for Hmac<sha2::Sha256> {
        fn sign(&self, bytes: &[u8]) -> [u8; TAG_LEN] {
            let tag = self.clone().chain_update(bytes).finalize().into_bytes();
            std::array::from_fn(|at| tag[at])
        }

        fn has_signed(&self, bytes: &[u8], tag: &[u8]) -> bool {
            self.clone().chain_update(bytes).verify_truncated_left(tag).is_ok()
        }
    }

    pub(in crate::session) fn ring(secret: &Secret) -> Result<Vec<Arc<dyn Signer>>> {
        // HMAC takes a key of any length.
        let keys = secret.derive("session id")?;
        let signers = keys.iter().flat_map(|key| Hmac::<sha2::Sha256>::new_from_slice(&**key));
        Ok(signers.map(|signer| Arc::new(signer) as _).collect())
    }

    #[cfg(test)]
    mod tests {
        use proptest::prelude::*;

        use super::*;
        use crate::{
            session::{
                http::{id_codec::IdCodec, protection::Rollout},
                id::{SessionId, Token},
            },
            testing::seeded,
        };

        fn signing() -> IdCodec {
            IdCodec::new(ring(&Secret::new([7; 32]).unwrap()).unwrap(), Rollout::Done)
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
}
