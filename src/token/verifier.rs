//! Checking tokens, with no store and no secret.

use std::{fmt, sync::Arc, time::UNIX_EPOCH};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};

use super::{
    Claims, TokenError,
    claims::Payload,
    jws::{self, PublicKey},
};
use crate::{Error, Result, settings};

/// Above the longest token that can be minted, with every byte of user and audience escaped.
const MAX_LEN: usize = 16 << 10;

/// Checks the access tokens of one audience. It cannot mint any. Clones are cheap.
#[derive(Clone)]
pub struct Verifier {
    audience: Arc<str>,
    keys: Arc<[PublicKey]>,
}

impl Verifier {
    /// Accepts tokens for `audience` that match one of the issuer's
    /// [`public_keys`](super::Issuer::public_keys). It fails if there is none or one is malformed.
    pub fn new(audience: &str, public_keys: impl IntoIterator<Item: AsRef<str>>) -> Result<Self> {
        settings::name("the tokens' audience", audience)?;
        let keys = public_keys.into_iter().map(|key| {
            let bytes = URL_SAFE_NO_PAD.decode(key.as_ref().trim()).ok()?;
            PublicKey::try_from(bytes).ok()
        });
        let keys = keys.collect::<Option<Vec<_>>>().filter(|keys| !keys.is_empty());
        let keys = keys.ok_or_else(|| {
            Error::config("give the verifier `Issuer::public_keys`, each of 43 characters")
        })?;
        Ok(Self { audience: audience.into(), keys: keys.into() })
    }

    /// Checks signature, audience and expiry, the last by this machine's clock with no leeway.
    pub fn verify(&self, token: &str) -> Result<Claims, TokenError> {
        if token.len() > MAX_LEN {
            return Err(TokenError::Invalid);
        }
        let payload = jws::verify(token.trim(), &self.keys)
            .and_then(|payload| serde_json::from_slice::<Payload>(&payload).ok())
            .filter(|payload| payload.aud == *self.audience)
            .ok_or(TokenError::Invalid)?;
        if UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() >= payload.exp {
            return Err(TokenError::Expired);
        }
        Ok(Claims(payload))
    }
}

impl fmt::Debug for Verifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Verifier").field("audience", &self.audience).finish_non_exhaustive()
    }
}
