//! A lock's state, its rules and its stored form.
//!
//! ```text
//! version (1) | owner (16) | fence (8) | end of the lease (6)
//! ```

use std::time::Duration;

use crate::{
    Result,
    clock::Timestamp,
    codec::{
        version,
        wire::{Reader, Writer},
    },
    store::Cell,
};

const VERSION: u8 = 1;

/// How long a record outlives its lease. By then the clock is well past its fence and can take
/// over, even on another server whose clock is somewhat behind.
const LINGER: Duration = Duration::from_secs(60);

/// Random, and new for each attempt to acquire.
pub(super) type Owner = [u8; 16];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Record {
    owner: Owner,
    pub(super) fence: u64,
    /// Zero once released, which no instance's clock can take for the future.
    until: Timestamp,
}

impl Record {
    /// The record that gives the lock to `owner`, if it is free. `micros` is the store's clock.
    pub(super) fn acquire(
        last: Option<Self>,
        owner: Owner,
        micros: u64,
        now: Timestamp,
        lease: Duration,
    ) -> Option<Self> {
        let fence = match last {
            Some(last) if now < last.until => return None,
            Some(last) => micros.max(last.fence.saturating_add(1)),
            None => micros,
        };
        Some(Self { owner, fence, until: now + lease })
    }

    pub(super) fn renew(self, owner: Owner, now: Timestamp, lease: Duration) -> Option<Self> {
        (self.owner == owner && now < self.until).then_some(Self { until: now + lease, ..self })
    }

    pub(super) fn release(self, owner: Owner) -> Option<Self> {
        (self.owner == owner).then_some(Self { until: Timestamp::default(), ..self })
    }

    pub(super) fn encode(self, now: Timestamp) -> Cell {
        let mut payload = [&[VERSION][..], &self.owner, &self.fence.to_be_bytes()].concat();
        payload.time(self.until);
        // After the clock fell, the fence is ahead of it and must be kept until it is passed.
        let needed = self.until.max(now).max(Timestamp::from_millis(self.fence / 1000));
        Cell { payload: payload.into(), deadline: needed + LINGER, touched: now }
    }

    pub(super) fn decode(cell: Option<&Cell>) -> Result<Option<Self>> {
        let Some(cell) = cell else { return Ok(None) };
        let record = version::fields("a lock", VERSION, &cell.payload)?.and_then(Self::read);
        if record.is_none() {
            tracing::error!("a stored lock is corrupt and counts as free");
        }
        Ok(record)
    }

    fn read(mut reader: Reader<'_>) -> Option<Self> {
        let (owner, fence) = (reader.array()?, u64::from_be_bytes(reader.array()?));
        Some(Self { owner, fence, until: reader.time()? })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::{ErrorKind, testing::seeded};

    const VERSION_1: &[u8] = b"\x01sixteen byte id.\0\0\0\0\0\0\x01\x02\x01\x02\x03\x04\x05\x06";
    const LEASE: Duration = Duration::from_secs(30);

    fn decode(payload: &[u8]) -> Result<Option<Record>> {
        let time = Timestamp::default();
        let cell = Cell { payload: payload.to_vec().into(), deadline: time, touched: time };
        Record::decode(Some(&cell))
    }

    #[test]
    fn version_1_is_pinned() {
        let until = Timestamp::from_millis(0x0102_0304_0506);
        let record = Record { owner: *b"sixteen byte id.", fence: 258, until };
        assert_eq!(record.encode(until).payload, VERSION_1);
        assert!(decode(VERSION_1).unwrap() == Some(record));
    }

    #[test]
    fn a_cut_record_counts_as_absent_and_a_newer_one_is_an_error() {
        for length in 0..VERSION_1.len() {
            assert!(decode(&VERSION_1[..length]).unwrap().is_none());
        }
        assert_eq!(decode(b"\x02").err().map(|error| error.kind()), Some(ErrorKind::NewerFormat));
    }

    proptest! {
        #![proptest_config(seeded())]

        /// The clock stands still, jumps ahead and falls back, and records expire.
        #[test]
        fn leases_never_overlap_and_fences_only_rise(
            steps in prop::collection::vec(
                (0..3_u8, 0..3_u8, prop::sample::select(&[0, 0, 1, 11_000, 95_000, -20_000_i64][..])),
                0..100,
            ),
        ) {
            let (mut millis, mut latest, mut highest) = (1_000_000_u64, 0, 0);
            let (mut cell, mut holder) = (None::<Cell>, None::<(u8, Timestamp)>);
            for (action, who, pause) in steps {
                millis = millis.saturating_add_signed(pause).max(latest - latest.min(50_000));
                latest = latest.max(millis);
                let (now, owner) = (Timestamp::from_millis(millis), [who; 16]);
                cell.take_if(|cell| cell.deadline <= now);
                let last = Record::decode(cell.as_ref()).unwrap();
                let next = match action {
                    0 => Record::acquire(last, owner, millis * 1000, now, LEASE),
                    1 => last.and_then(|last| last.renew(owner, now, LEASE)),
                    _ => last.and_then(|last| last.release(owner)),
                };
                let Some(next) = next else { continue };
                if action == 0 {
                    prop_assert!(holder.is_none_or(|(_, until)| until <= now));
                    prop_assert!(next.fence > highest);
                    highest = next.fence;
                } else {
                    prop_assert_eq!(holder.map(|(who, _)| who), Some(who));
                }
                holder = Some((who, if action == 2 { Timestamp::default() } else { now + LEASE }));
                cell = Some(next.encode(now));
            }
        }
    }
}
