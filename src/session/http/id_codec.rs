//! A session id as text: 22 base64url characters, and a dot and 22 more if it is signed.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
#[cfg(feature = "signing")]
use hmac::{Hmac, KeyInit, Mac};

use crate::session::{Origin, PresentedId, SessionId};

#[derive(Default)]
pub(in crate::session) struct IdCodec {
    /// The current key comes first. Empty if ids are not signed.
    #[cfg(feature = "signing")]
    ring: Vec<Hmac<sha2::Sha256>>,
    #[cfg(feature = "signing")]
    accepts_unsigned: bool,
}

impl IdCodec {
    pub(in crate::session) fn write(&self, id: SessionId) -> String {
        let text = URL_SAFE_NO_PAD.encode(id.0);
        #[cfg(feature = "signing")]
        if let Some(mac) = self.ring.first() {
            let tag = mac.clone().chain_update(id.0).finalize().into_bytes();
            return format!("{text}.{}", URL_SAFE_NO_PAD.encode(&tag[..16]));
        }
        text
    }

    pub(in crate::session) fn read(&self, text: &[u8]) -> Option<PresentedId> {
        #[cfg(feature = "signing")]
        if !self.ring.is_empty() {
            return self.verify(text);
        }
        Some(PresentedId::new(SessionId(decode(text)?), Origin::Current))
    }
}

#[cfg(feature = "signing")]
impl IdCodec {
    pub(in crate::session) fn signing(
        secret: &crate::Secret,
        unprotected: crate::session::Unprotected,
    ) -> crate::Result<Self> {
        // HMAC takes a key of any length.
        let ring = secret
            .derive("session id")?
            .iter()
            .flat_map(|key| Hmac::new_from_slice(&**key))
            .collect();
        Ok(Self { ring, accepts_unsigned: unprotected == crate::session::Unprotected::Accepted })
    }

    fn verify(&self, text: &[u8]) -> Option<PresentedId> {
        let (id, signature) = text.split_at_checked(22)?;
        let id = SessionId(decode(id)?);
        if signature.is_empty() && self.accepts_unsigned {
            return Some(PresentedId::new(id, Origin::Outdated));
        }
        let tag = decode(signature.strip_prefix(b".")?)?;
        let age = self
            .ring
            .iter()
            .position(|mac| mac.clone().chain_update(id.0).verify_truncated_left(&tag).is_ok())?;
        Some(PresentedId::new(id, if age == 0 { Origin::Current } else { Origin::Outdated }))
    }
}

fn decode(text: &[u8]) -> Option<[u8; 16]> {
    let mut bytes = [0; 16];
    (text.len() == 22 && URL_SAFE_NO_PAD.decode_slice(text, &mut bytes) == Ok(16)).then_some(bytes)
}

#[cfg(all(test, feature = "signing"))]
mod tests {
    use super::*;
    use crate::{Secret, session::Unprotected};

    #[test]
    fn a_signed_id_is_pinned() {
        let id_codec =
            IdCodec::signing(&Secret::new([7; 32]).unwrap(), Unprotected::Refused).unwrap();
        // Made with Python's `hmac`.
        assert_eq!(
            id_codec.write(SessionId(*b"0123456789abcdef")),
            "MDEyMzQ1Njc4OWFiY2RlZg.FEA6A-33LeG9SJ_0J17QKg"
        );
    }
}
