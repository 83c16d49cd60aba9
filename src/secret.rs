//! The app's secret, and the keys derived from it.

use std::fmt;

use hkdf::Hkdf;
use sha2::Sha256;
use zeroize::Zeroizing;

use crate::{Error, Result};

const MIN_LEN: usize = 32;

/// A secret that all instances share: at least 32 random bytes, as from `openssl rand -hex 32`.
///
/// Each use derives a key of its own, so one secret can serve them all.
///
/// To rotate it in a rolling deploy, roll out three times: `old.also_accept(new)`, then
/// `new.also_accept(old)`, and `new` alone once everything made with `old` has expired.
///
/// ```
/// use cloakroom::Secret;
///
/// fn from_environment() -> Result<Secret, Box<dyn std::error::Error>> {
///     let secret = Secret::new(std::env::var("SECRET")?)?;
///     Ok(match std::env::var("OTHER_SECRET") {
///         Ok(other) => secret.also_accept(Secret::new(other)?),
///         Err(_) => secret,
///     })
/// }
/// ```
#[derive(Clone)]
pub struct Secret {
    /// The one that new values are made with comes first.
    ring: Vec<Zeroizing<Vec<u8>>>,
}

impl Secret {
    /// Fails if `bytes` is empty. The `build()` that is given a short secret fails too.
    pub fn new(bytes: impl AsRef<[u8]>) -> Result<Self> {
        match bytes.as_ref() {
            [] => Err(Error::config("the secret is empty; make one with `openssl rand -hex 32`")),
            bytes => Ok(Self { ring: vec![bytes.to_vec().into()] }),
        }
    }

    /// Also accepts what was made with `other`. New values are still made with this secret.
    #[must_use]
    pub fn also_accept(mut self, other: Self) -> Self {
        for secret in other.ring {
            if !self.ring.contains(&secret) {
                self.ring.push(secret);
            }
        }
        self
    }

    /// One key for `purpose` from each secret of the ring, the current one first.
    #[allow(dead_code, reason = "only optional features need keys")]
    pub(crate) fn derive(&self, purpose: &str) -> Result<Vec<Zeroizing<[u8; 32]>>> {
        let derive = |secret: &Zeroizing<Vec<u8>>| {
            let mut key = Zeroizing::new([0; 32]);
            let hkdf = Hkdf::<Sha256>::new(Some(b"cloakroom"), secret);
            if secret.len() < MIN_LEN || hkdf.expand(purpose.as_bytes(), &mut *key).is_err() {
                return Err(Error::config(format!(
                    "the secret is shorter than {MIN_LEN} bytes; make one with `openssl rand -hex 32`"
                )));
            }
            Ok(key)
        };
        self.ring.iter().map(derive).collect()
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ErrorKind;

    fn secret(byte: u8) -> Secret {
        Secret::new([byte; MIN_LEN]).unwrap()
    }

    fn keys(secret: &Secret, purpose: &str) -> Vec<[u8; 32]> {
        secret.derive(purpose).unwrap().iter().map(|key| **key).collect()
    }

    /// The expected key is RFC 5869's, computed with Python's `hmac`.
    #[test]
    fn the_derivation_is_pinned() {
        let secret = Secret::new("0123456789abcdef0123456789abcdef").unwrap();
        let hex = keys(&secret, "purpose")[0].map(|byte| format!("{byte:02x}")).concat();
        assert_eq!(hex, "dd50ad6073cab022b60b636329d373eb45e840ec689537753c571ef33ef4161c");
    }

    #[test]
    fn each_purpose_has_its_own_key() {
        assert_ne!(keys(&secret(1), "a"), keys(&secret(1), "b"));
    }

    #[test]
    fn the_ring_starts_with_the_current_secret_and_holds_none_twice() {
        let ring = secret(2).also_accept(secret(1).also_accept(secret(2)));
        assert_eq!(keys(&ring, "a"), [keys(&secret(2), "a"), keys(&secret(1), "a")].concat());
    }

    #[test]
    fn a_short_secret_is_refused_anywhere_in_the_ring() {
        assert_eq!(Secret::new("").unwrap_err().kind(), ErrorKind::Config);
        let short = Secret::new([1; MIN_LEN - 1]).unwrap();
        for ring in [short.clone(), secret(2).also_accept(short)] {
            assert!(ring.derive("a").unwrap_err().to_string().contains("openssl rand"));
        }
    }

    #[test]
    fn debug_hides_the_bytes() {
        assert_eq!(format!("{:?}", secret(1)), "Secret(..)");
    }
}
