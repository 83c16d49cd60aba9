//! Minting tokens.

use std::{fmt, sync::Arc, time::Duration};

use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use serde::Serialize;

use super::{TokenError, claims::Payload, jws};
use crate::{Error, Result, Secret, Session, settings};

/// Mints the access tokens of one audience. Clones are cheap.
#[derive(Clone)]
pub struct Issuer(Arc<Shared>);

struct Shared {
    audience: String,
    lifetime: Duration,
    key: Ed25519KeyPair,
    public_keys: Vec<String>,
}

/// Configures an [`Issuer`]. Start with [`Issuer::builder`].
#[derive(Clone, Debug)]
#[must_use]
pub struct IssuerBuilder {
    audience: String,
    secret: Secret,
    lifetime: Duration,
}

/// A minted token. It serializes as an OAuth 2.0 token response.
#[derive(Clone, Serialize)]
pub struct AccessToken {
    access_token: String,
    token_type: &'static str,
    expires_in: u64,
}

impl IssuerBuilder {
    /// How long a token works, even if its session ends: 2 seconds to 1 hour. Default: 5 minutes.
    pub fn lifetime(mut self, lifetime: Duration) -> Self {
        self.lifetime = lifetime;
        self
    }

    /// Checks the settings and the length of the secret.
    pub fn build(self) -> Result<Issuer> {
        let Self { audience, secret, lifetime } = self;
        settings::name("the tokens' audience", &audience)?;
        settings::within("lifetime", lifetime, Duration::from_secs(2)..=Duration::from_secs(3600))?;
        let seeds = secret.derive("access token")?;
        let pair = |seed: &[u8]| {
            Ed25519KeyPair::from_seed_unchecked(seed)
                .map_err(|error| Error::config("cannot make a signing key").caused_by(error))
        };
        let public_key = |seed| Ok(URL_SAFE_NO_PAD.encode(pair(seed)?.public_key()));
        let public_keys = seeds.iter().map(|seed| public_key(&**seed)).collect::<Result<_>>()?;
        let key = pair(&*seeds[0])?;
        Ok(Issuer(Arc::new(Shared { audience, lifetime, key, public_keys })))
    }
}

impl Issuer {
    /// Starts the tokens for the service named `audience`.
    pub fn builder(audience: impl Into<String>, secret: Secret) -> IssuerBuilder {
        IssuerBuilder { audience: audience.into(), secret, lifetime: Duration::from_secs(300) }
    }

    /// What a [`Verifier`](super::Verifier) needs: a key for each secret, the current one first.
    pub fn public_keys(&self) -> &[String] {
        &self.0.public_keys
    }

    pub(crate) async fn mint_for(&self, session: &Session) -> Result<AccessToken, TokenError> {
        // Counted from before the store is asked, so a slow answer cannot lengthen the delay.
        let asked = session.now();
        let (me, limit) = session.confirm().await?.ok_or(TokenError::SignedOut)?;
        let exp = (asked + self.0.lifetime).min(limit).as_millis() / 1000;
        let left = (exp * 1000).checked_sub(session.now().as_millis());
        let expires_in = left.ok_or(TokenError::SignedOut)? / 1000;
        let payload = Payload {
            sub: me.user().to_owned(),
            sid: me.device(),
            aud: self.0.audience.clone(),
            exp,
        };
        Ok(AccessToken { access_token: self.sign(&payload)?, token_type: "Bearer", expires_in })
    }

    fn sign(&self, payload: &Payload) -> Result<String> {
        let payload = serde_json::to_vec(payload)
            .map_err(|error| Error::config("cannot encode a token").caused_by(error))?;
        Ok(jws::sign(&payload, &self.0.key))
    }
}

impl AccessToken {
    /// The JWT.
    pub fn as_str(&self) -> &str {
        &self.access_token
    }

    /// The whole seconds that it had left when it was minted.
    pub fn expires_in(&self) -> Duration {
        Duration::from_secs(self.expires_in)
    }
}

impl fmt::Debug for AccessToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("AccessToken(..)")
    }
}

impl fmt::Debug for Issuer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Issuer").field("audience", &self.0.audience).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::token::Verifier;

    // Derived with Python's `hmac`, and signed by OpenSSL.
    const PUBLIC_KEY: &str = "fQ2ZBZuRFx2N1BNHpRJZgprcdyI9rNE9hOTwraiR_00";
    const TOKEN: &str = "eyJ0eXAiOiJKV1QiLCJhbGciOiJFZERTQSJ9.\
        eyJzdWIiOiJhZGEiLCJzaWQiOiIwMDAxMDIwM2FiY2RlZjA3\
        IiwiYXVkIjoicmVwb3J0cyIsImV4cCI6MzI1MDM2ODAwMDB9.\
        OQkc8b3SfUqv0RG5hYDuPgnjQk9Lu6wyYzGoyYtvAksF6F-K7LJdfhagMggMniTMUqMOqBlnnz7ooKpPAGfPDQ";

    #[test]
    fn the_key_and_the_token_are_pinned() {
        let issuer = Issuer::builder("reports", Secret::new([7; 32]).unwrap()).build().unwrap();
        assert_eq!(issuer.public_keys(), [PUBLIC_KEY]);

        let sid = "00010203abcdef07".parse().unwrap();
        let payload =
            Payload { sub: "ada".into(), sid, aud: "reports".into(), exp: 32_503_680_000 };
        assert_eq!(issuer.sign(&payload).unwrap(), TOKEN);

        let claims = Verifier::new("reports", [PUBLIC_KEY]).unwrap().verify(TOKEN).unwrap();
        assert_eq!((claims.user(), claims.device()), ("ada", sid));
    }
}
