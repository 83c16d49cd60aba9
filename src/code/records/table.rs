//! The records of one kind and purpose.

use std::sync::Arc;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use tokio::time::Instant;

use super::{Copies, location::Location};
use crate::{Error, Result, Secret, Store, code::policy::Policy, codec::Cipher, key::Prefix};

pub(in crate::code) struct Records {
    pub(in crate::code) store: Store,
    pub(in crate::code) policy: Arc<Policy>,
    prefix: Prefix,
    /// For each secret, what names a record and what encrypts it.
    ring: Vec<(Hmac<Sha256>, Arc<Cipher>)>,
}

impl Records {
    pub(in crate::code) fn new(
        store: Store,
        kind: &str,
        purpose: &str,
        secret: &Secret,
        policy: Policy,
    ) -> Result<Self> {
        let mut keys: Vec<_> = (secret.derive(&format!("{kind} name {purpose}"))?.into_iter())
            .zip(Cipher::ring(secret, &format!("{kind} record {purpose}"))?)
            .collect();
        // One order on all instances. Otherwise two calls could each win one record and both lose.
        keys.sort_by(|(a, _), (b, _)| a.as_slice().cmp(b.as_slice()));
        let ring = keys
            .into_iter()
            .map(|(key, cipher)| Hmac::new_from_slice(&*key).map(|mac| (mac, Arc::new(cipher))))
            .collect::<Result<_, _>>()
            .map_err(|error| Error::config("the secret gives no HMAC key").caused_by(error))?;
        Ok(Self { prefix: store.prefix(kind, purpose), store, policy: Arc::new(policy), ring })
    }

    /// Reads the record of `address` under every secret, in one round trip.
    pub(in crate::code) async fn load(&self, address: &str, deadline: Instant) -> Result<Copies> {
        Copies::read(self.store.clone(), self.policy.clone(), self.locate(address), deadline).await
    }

    fn locate(&self, address: &str) -> Vec<Arc<Location>> {
        let locate = |(mac, cipher): &(Hmac<Sha256>, Arc<Cipher>)| {
            let digest = mac.clone().chain_update(address).finalize().into_bytes();
            let name = URL_SAFE_NO_PAD.encode(&digest[..16]);
            let (cipher, policy) = (cipher.clone(), self.policy.clone());
            Arc::new(Location { key: self.prefix.key(&name), name, cipher, policy })
        };
        self.ring.iter().map(locate).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The expected values were computed with Python's `hmac` and libsodium.
    #[test]
    fn the_key_and_the_encryption_are_pinned() {
        let secret = Secret::new([7; 32]).unwrap();
        let records = Records::new(Store::memory(), "code", "login", &secret, Policy::default());
        let location = &records.unwrap().locate("ada@example.com")[0];
        assert_eq!(location.key.as_str(), "code:login:MzC-OmINdHWPA_GCeeWukw");

        let stored = URL_SAFE_NO_PAD
            .decode("AQABAgMEBQYHCAkKCwwNDg8QERITFBUWF5tcl7_RyE8JXP0gyaIg-UfBDqQsJyg")
            .unwrap();
        let open = |label: &str| location.cipher.open(label.as_bytes(), &stored).unwrap();
        assert_eq!(*open(&location.name).unwrap(), b"record");
        assert!(open("another recipient").is_none());
    }
}
