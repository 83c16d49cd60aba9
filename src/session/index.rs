//! The list of one user's sessions, which is the authority on who is signed in.
//!
//! An entry is added only once its session exists, and dropped only once its session is gone. To
//! end a session, its entry is first *revoking*: from then on it cannot be rotated, so it cannot
//! slip away between the two steps, and whoever finds the entry can finish the job.
//!
//! Stored as a version, then for each entry, oldest first:
//! `device (8) | digest (16) | expires (6) | reason it is revoking, or 0 (1)`.

use std::collections::HashSet;

use super::{DeviceId, Digest, EndReason};
use crate::{
    Result,
    clock::Timestamp,
    codec::version,
    codec::wire::{Reader, Writer},
    store::{Cell, Change},
};

const VERSION: u8 = 1;
const ENTRY_LEN: usize = 31;

/// What a login does when its user has [`max_per_user`](crate::SessionsBuilder::max_per_user)
/// sessions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum WhenFull {
    /// End the session that signed in first, as [`EndReason::SignedInElsewhere`].
    #[default]
    EvictOldest,
    /// Fail with [`ErrorKind::TooManySessions`](crate::ErrorKind::TooManySessions).
    RefuseNewest,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Entry {
    pub(super) device: DeviceId,
    pub(super) digest: Digest,
    /// The session's absolute limit.
    pub(super) expires: Timestamp,
    pub(super) revoking: Option<EndReason>,
}

/// A device has two entries while its id is being rotated.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Index(pub(super) Vec<Entry>);

impl Index {
    /// Leaves out what has expired. A corrupt index counts as lost, which signs its user out.
    pub(super) fn decode(cell: Option<&Cell>, now: Timestamp) -> Result<Self> {
        let Some(cell) = cell else { return Ok(Self::default()) };
        let fields = version::fields("a user's index", VERSION, &cell.payload)?;
        let entries =
            fields.and_then(|fields| fields.0.chunks(ENTRY_LEN).map(Entry::read).collect());
        let mut entries: Vec<Entry> = entries.unwrap_or_else(|| {
            tracing::error!("a user's index is corrupt and counts as absent");
            Vec::new()
        });
        entries.retain(|entry| entry.expires >= now);
        Ok(Self(entries))
    }

    /// The change that stores this index for as long as its last entry can live.
    pub(super) fn store(&self, now: Timestamp) -> Change {
        let Some(deadline) = self.0.iter().map(|entry| entry.expires).max() else {
            return Change::Delete;
        };
        let mut payload = Vec::with_capacity(1 + ENTRY_LEN * self.0.len());
        payload.push(VERSION);
        self.0.iter().for_each(|entry| entry.write(&mut payload));
        Change::Put(Cell { payload: payload.into(), deadline, touched: now })
    }

    pub(super) fn standing(&self) -> impl Iterator<Item = &Entry> {
        self.0.iter().filter(|entry| entry.revoking.is_none())
    }

    pub(super) fn revoking(&self) -> Vec<Entry> {
        self.0.iter().filter(|entry| entry.revoking.is_some()).copied().collect()
    }

    /// The place of a session that may go on, or why it may not.
    pub(super) fn position(&self, digest: Digest) -> Result<usize, EndReason> {
        let position =
            self.0.iter().position(|entry| entry.digest == digest).ok_or(EndReason::Revoked)?;
        self.0[position].revoking.map_or(Ok(position), Err)
    }

    /// The devices that must go, oldest first, for `device` to be one of at most `max`.
    pub(super) fn surplus(&self, device: DeviceId, max: usize) -> HashSet<DeviceId> {
        let mut seen = HashSet::from([device]);
        let others: Vec<_> =
            self.standing().map(|entry| entry.device).filter(|other| seen.insert(*other)).collect();
        others[..(others.len() + 1).saturating_sub(max)].iter().copied().collect()
    }

    pub(super) fn condemn(&mut self, reason: EndReason, which: impl Fn(DeviceId) -> bool) {
        for entry in self.0.iter_mut().filter(|entry| which(entry.device)) {
            entry.revoking.get_or_insert(reason);
        }
    }

    pub(super) fn drop_all(&mut self, gone: &HashSet<Digest>) {
        self.0.retain(|entry| !gone.contains(&entry.digest));
    }
}

impl Entry {
    fn read(bytes: &[u8]) -> Option<Self> {
        let mut reader = Reader(bytes);
        Some(Self {
            device: DeviceId(reader.array()?),
            digest: Digest(reader.array()?),
            expires: reader.time()?,
            revoking: match reader.byte()? {
                0 => None,
                reason => Some(EndReason::from_byte(reason)?),
            },
        })
    }

    fn write(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.device.0);
        out.extend_from_slice(&self.digest.0);
        out.time(self.expires);
        out.push(self.revoking.map_or(0, |reason| reason as u8));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    const VERSION_1: &[u8] =
        b"\x01device-10123456789abcdef\0\0\0\0\0\x05\x00device-2fedcba9876543210\0\0\0\0\0\x09\x03";

    fn decode(payload: &'static [u8], now: u64) -> Result<Index> {
        let cell = Cell {
            payload: payload.into(),
            deadline: Timestamp::default(),
            touched: Timestamp::default(),
        };
        Index::decode(Some(&cell), Timestamp::from_millis(now))
    }

    #[test]
    fn version_1_is_pinned() {
        let index = decode(VERSION_1, 0).unwrap();
        assert_eq!(index.position(Digest(*b"0123456789abcdef")), Ok(0));
        assert_eq!(index.position(Digest(*b"fedcba9876543210")), Err(EndReason::SignedInElsewhere));
        assert_eq!(index.0[1].device, DeviceId(*b"device-2"));
        let Change::Put(cell) = index.store(Timestamp::default()) else { panic!("not stored") };
        assert_eq!((&cell.payload[..], cell.deadline.as_millis()), (VERSION_1, 9));
    }

    #[test]
    fn expired_and_corrupt_entries_are_not_read() {
        assert_eq!(decode(VERSION_1, 6).unwrap().0.len(), 1);
        assert_eq!(decode(&VERSION_1[..40], 0).unwrap(), Index::default());
        assert!(decode(b"\x02", 0).is_err());
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn eviction_leaves_exactly_the_newest_devices(logins in proptest::collection::vec(0..9_u8, 1..30), max in 1..5_usize) {
            let (mut index, mut model) = (Index::default(), Vec::new());
            for (count, device) in logins.into_iter().enumerate() {
                let device = DeviceId([device; 8]);
                let surplus = index.surplus(device, max);
                index.condemn(EndReason::SignedInElsewhere, |device| surplus.contains(&device));
                index.0.push(Entry { device, digest: Digest([count as u8; 16]), expires: Timestamp::default(), revoking: None });

                if !model.contains(&device) {
                    model.push(device);
                    model.drain(..model.len().saturating_sub(max));
                }
                let standing: HashSet<_> = index.standing().map(|entry| entry.device).collect();
                prop_assert_eq!(standing, model.iter().copied().collect());
            }
        }
    }
}
