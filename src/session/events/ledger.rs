//! What is kept about a device until its end has been reported.
//!
//! Stored as `version | digest (16) | since (6) | user`.

use crate::{
    Result,
    clock::Timestamp,
    codec::version,
    codec::wire::{Reader, Writer},
    session::Digest,
    store::Cell,
};

const VERSION: u8 = 1;

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Ledger {
    /// The session's current id.
    pub(super) digest: Digest,
    /// The `since` of the newest watch that has run.
    pub(super) since: Timestamp,
    pub(super) user: Option<String>,
}

impl Ledger {
    pub(super) fn decode(cell: Option<&Cell>) -> Result<Option<Self>> {
        let Some(cell) = cell else { return Ok(None) };
        let ledger =
            version::fields("a session's ledger", VERSION, &cell.payload)?.and_then(Self::read);
        if ledger.is_none() {
            tracing::error!("a session's ledger is corrupt and counts as absent");
        }
        Ok(ledger)
    }

    fn read(mut reader: Reader<'_>) -> Option<Self> {
        let (digest, since, user) = (Digest(reader.array()?), reader.time()?, reader.text()?);
        Some(Self { digest, since, user: (!user.is_empty()).then(|| user.to_owned()) })
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        let mut out = [&[VERSION], &self.digest.0[..]].concat();
        out.time(self.since);
        out.bytes(self.user.as_deref().unwrap_or_default().as_bytes());
        out
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_is_pinned() {
        let bytes = b"\x010123456789abcdef\0\0\0\0\0\x09\x03ada";
        let ledger = Ledger {
            digest: Digest(*b"0123456789abcdef"),
            since: Timestamp::from_millis(9),
            user: Some("ada".into()),
        };
        let cell =
            Cell { payload: ledger.encode().into(), deadline: ledger.since, touched: ledger.since };
        assert_eq!(cell.payload, &bytes[..]);
        assert_eq!(Ledger::decode(Some(&cell)).unwrap(), Some(ledger));
    }
}
