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
    use std::time::Duration;

    use super::*;
    use crate::{
        clock::Timestamp,
        code::{
            CodeError,
            record::{NO_CONTEXT, Record, Situation},
        },
        store::{Cell, Change},
    };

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

    /// The first release's login example wrote this, for one send and five wrong guesses.
    #[test]
    fn a_record_of_version_1_keeps_its_budgets_and_is_rewritten_as_version_2() {
        let payload = base64::prelude::BASE64_STANDARD.decode(
            "AQgDe2MThiwOzvVb12mk9TbOcAE/D1GX1sawkfr348oLPEjdgNitvBu8epdqMaYl3nIvbwWGtClKLhm8LoENCmgo\
             46rQXWlNby+TrPU+ecTFg0d/9JDabW8o8V+ikdI3hvgESh0eoP+qWjmxhdiWIpczCMNtXNDxpoOgwxMoaNN9ybmO+UNz",
        );
        let (secret, policy) = (Secret::new([b's'; 32]).unwrap(), Policy::default());
        let records = Records::new(Store::memory(), "code", "login", &secret, policy).unwrap();
        let location = &records.locate("ada@example.com")[0];
        assert_eq!(location.key.as_str(), "code:login:TnhvjOPynrRW8YDEurTRhg");

        let now = Timestamp::from_millis(1_798_896_369_000);
        let deadline = now + Duration::from_secs(60);
        let old = Cell { payload: payload.unwrap().into(), deadline, touched: now };
        let rewrite = |record: &mut Record| {
            record.must_write = true;
            Ok::<_, Error>(())
        };
        let Ok((Change::Put(new), ())) = location.edit(Some(&old), now, rewrite) else { panic!() };
        assert_eq!(new.payload[..2], [2, 1]);

        for cell in [old, new] {
            let record = location.open(Some(&cell), now).unwrap();
            assert_eq!(record.codes[0].value, 1_294_936);
            let at = Situation { policy: &records.policy, now, copies: &[] };
            let refusal = record.admit_send(NO_CONTEXT, at);
            assert!(matches!(refusal, Err(CodeError::TooManyGuesses { .. })));
        }
    }
}
