//! Opening the watches of version 1, which name only a device.
//!
//! Each had a *ledger*, `version | name of the cell (16) | time of the newest watch (6) | user`,
//! which was deleted once the session's end was reported.

use tokio::time::Instant;

use super::job::Watch;
use crate::{
    DeviceId, Key, Result, Store,
    clock::Timestamp,
    codec::{version, wire::Reader},
    session::id::Digest,
    store::{Change, Durability},
};

fn key(store: &Store, device: DeviceId) -> Key {
    store.prefix("session", "ledger").key(&device.to_string())
}

/// The watch that an old one stands for, unless it has nothing more to do.
pub(super) async fn upgrade(
    store: &Store,
    device: DeviceId,
    since: Timestamp,
    due: Timestamp,
    deadline: Instant,
) -> Result<Option<Watch>> {
    let Some(cell) = store.read(&key(store, device), deadline).await?.into_cell() else {
        return Ok(None);
    };
    let ledger = version::fields("a session's ledger", 1, &cell.payload)?.and_then(read);
    let ledger = ledger.filter(|(_, newest, _)| *newest <= since);
    Ok(ledger.map(|(cell, _, user)| Watch {
        cell,
        device,
        user,
        number: 0,
        due,
        last_watch: due,
        is_sealed: false,
    }))
}

/// Call it once the upgraded watch has been queued or has run.
pub(super) async fn remove(store: &Store, device: DeviceId) -> Result<()> {
    let delete = |cell: Option<&_>, _| Ok((cell.map_or(Change::Keep, |_| Change::Delete), ()));
    store.modify(&key(store, device), Durability::Normal, store.deadline(), delete).await
}

fn read(mut reader: Reader<'_>) -> Option<(Digest, Timestamp, Option<String>)> {
    let (cell, newest, user) = (Digest(reader.array()?), reader.time()?, reader.text()?);
    Some((cell, newest, (!user.is_empty()).then(|| user.to_owned())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_is_pinned() {
        let ledger = read(Reader(b"0123456789abcdef\0\0\0\0\0\x09\x03ada"));
        assert_eq!(
            ledger,
            Some((Digest(*b"0123456789abcdef"), Timestamp::from_millis(9), Some("ada".into())))
        );
    }
}
