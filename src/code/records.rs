//! Finds, decrypts and changes a recipient's records.
//!
//! A record's key depends on the secret, so during a rotation a recipient has one under each.
//! An instance cannot tell which of its secrets the others know. It applies every rule to all its
//! records, and stops at the first refusal. The record that all instances share then sees every
//! call, and alone is enough to keep a code single-use and a budget whole.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use zeroize::Zeroizing;

use super::{
    Recipient,
    policy::Policy,
    record::{Record, Situation},
};
use crate::{
    Error, Key, Result, Secret, Store,
    clock::Timestamp,
    codec::Cipher,
    key::Prefix,
    store::{Cell, Change, Durability},
};

pub(super) struct Records {
    pub(super) store: Store,
    pub(super) policy: Policy,
    table: Prefix,
    /// For each secret, what names a record and what encrypts it.
    ring: Vec<(Hmac<Sha256>, Cipher)>,
}

/// Where a recipient's record is under one secret.
struct Place<'a> {
    key: Key,
    name: String,
    cipher: &'a Cipher,
}

impl Records {
    pub(super) fn new(
        store: Store,
        purpose: &str,
        secret: &Secret,
        policy: Policy,
    ) -> Result<Self> {
        let mut keys: Vec<_> = (secret.derive(&format!("code name {purpose}"))?.into_iter())
            .zip(Cipher::ring(secret, &format!("code record {purpose}"))?)
            .collect();
        // One order on all instances. Otherwise two calls could each win one record and both lose.
        keys.sort_by(|(a, _), (b, _)| a.as_slice().cmp(b.as_slice()));
        let ring = keys
            .into_iter()
            .map(|(key, cipher)| Hmac::new_from_slice(&*key).map(|mac| (mac, cipher)))
            .collect::<Result<_, _>>()
            .map_err(|error| Error::config(error.to_string()))?;
        Ok(Self { table: store.prefix("code", purpose), store, policy, ring })
    }

    /// Applies `rule` atomically to each of the recipient's records in turn, within one timeout.
    ///
    /// `rule` is given what it returned for the record before, or `first`. It may run again after
    /// a conflict. A refusal leaves that record and the later ones as they were.
    pub(super) async fn apply<T: Copy, E: From<Error>>(
        &self,
        recipient: &Recipient,
        durability: Durability,
        first: T,
        rule: impl Fn(&mut Record, T, Situation<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        let (places, deadline) = (self.places(recipient), self.store.deadline());
        let mut copies = Vec::new();
        if places.len() > 1 {
            for place in &places {
                let cell = self.store.read(&place.key, deadline).await?.cell;
                copies.push(self.open(place, cell.as_ref(), self.store.now())?);
            }
        }
        let mut so_far = first;
        for place in &places {
            let step = |cell: Option<&Cell>, now| {
                let before = self.open(place, cell, now)?;
                let mut record = before.clone();
                let at = Situation { policy: &self.policy, now, copies: &copies };
                let output = rule(&mut record, so_far, at)?;
                let change =
                    if record == before { Change::Keep } else { self.save(place, &record, now)? };
                Ok::<_, E>((change, output))
            };
            so_far = self.store.modify(&place.key, durability, deadline, step).await?;
        }
        Ok(so_far)
    }

    fn places(&self, recipient: &Recipient) -> Vec<Place<'_>> {
        let mut places = Vec::with_capacity(self.ring.len());
        for (mac, cipher) in &self.ring {
            let digest = mac.clone().chain_update(recipient.as_str()).finalize().into_bytes();
            let name = URL_SAFE_NO_PAD.encode(&digest[..16]);
            places.push(Place { key: self.table.key(&name), name, cipher });
        }
        places
    }

    fn open(&self, place: &Place<'_>, cell: Option<&Cell>, now: Timestamp) -> Result<Record> {
        let Some(cell) = cell else { return Ok(Record::default()) };
        let plain = place.cipher.open(place.name.as_bytes(), &cell.payload)?;
        let mut record = plain.and_then(|plain| Record::decode(&plain)).unwrap_or_else(|| {
            tracing::error!(key = %place.key, "the stored record is corrupt and counts as absent");
            Record::default()
        });
        record.prune(&self.policy, now);
        Ok(record)
    }

    fn save(&self, place: &Place<'_>, record: &Record, now: Timestamp) -> Result<Change> {
        let deadline = record.deadline(&self.policy);
        if deadline <= now {
            return Ok(Change::Delete);
        }
        let payload = place.cipher.seal(place.name.as_bytes(), &Zeroizing::new(record.encode()))?;
        Ok(Change::Put(Cell { payload: payload.into(), deadline, touched: now }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The expected values were computed with Python's `hmac` and libsodium.
    #[test]
    fn the_key_and_the_encryption_are_pinned() {
        let secret = Secret::new([7; 32]).unwrap();
        let records = Records::new(Store::memory(), "login", &secret, Policy::default()).unwrap();
        let place = &records.places(&Recipient::parse("ada@example.com").unwrap())[0];
        assert_eq!(place.key.as_str(), "code:login:MzC-OmINdHWPA_GCeeWukw");

        let stored = URL_SAFE_NO_PAD
            .decode("AQABAgMEBQYHCAkKCwwNDg8QERITFBUWF5tcl7_RyE8JXP0gyaIg-UfBDqQsJyg")
            .unwrap();
        let open = |label: &str| place.cipher.open(label.as_bytes(), &stored).unwrap();
        assert_eq!(*open(&place.name).unwrap(), b"record");
        assert!(open("another recipient").is_none());
    }
}
