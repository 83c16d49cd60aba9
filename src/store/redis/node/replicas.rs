//! How many replicas must confirm a write. These are the rules; [`wait`](super::wait) asks.
//!
//! A replica is waited for from when the server lists it as having confirmed anything, however far
//! away it is. One that then misses a write is left out, until a probe shows that it keeps up.

use std::time::Duration;

use tokio::time::Instant;

use crate::store::redis::{
    address::Address,
    info::{Replica, Replication},
};

/// More replicas than there can be.
pub(super) const ALL: u32 = 1000;
/// How long a replica that has gone is still waited for. It may have been promoted, and every
/// instance needs time to learn of that. After this, the master must serve without it.
const GRACE: Duration = Duration::from_secs(4);
/// A replica reports each second, so one that has not for longer is frozen or cut off.
const LONGEST_SILENCE: Duration = Duration::from_secs(2);
/// How often replicas are counted by a probe while some lag, and where the server lists none.
const LAGGING_PROBE_INTERVAL: Duration = Duration::from_secs(1);
const UNLISTED_PROBE_INTERVAL: Duration = Duration::from_secs(10);
/// How long the server is watched for a failover after a write that a replica lacks.
const AT_RISK: Duration = Duration::from_secs(600);

/// Counts of the replicas that the server lists.
#[derive(Clone, Copy, Default)]
pub(super) struct Listing {
    /// Those that can be promoted. Some may still be loading.
    online: u32,
    /// Those of them that have confirmed something.
    loaded: u32,
    /// Those of them that have done so lately.
    responsive: u32,
    unpromotable: u32,
}

impl Listing {
    pub(super) fn of(info: &Replication, unpromotable: &[Address]) -> Self {
        let online = || promotable(info, unpromotable);
        let loaded = || online().filter(|replica| replica.offset != Some(0));
        Self {
            online: online().count() as u32,
            loaded: loaded().count() as u32,
            responsive: loaded().filter(|replica| replica.silent_for <= LONGEST_SILENCE).count()
                as u32,
            unpromotable: (info.replicas.len() - online().count()) as u32,
        }
    }
}

pub(super) fn promotable<'a>(
    info: &'a Replication,
    unpromotable: &'a [Address],
) -> impl Iterator<Item = &'a Replica> {
    let is_promotable = |address: &Address| !unpromotable.contains(address);
    info.replicas.iter().filter(move |replica| replica.address.as_ref().is_some_and(is_promotable))
}

#[derive(Default)]
pub(super) struct Replicas {
    /// Sentinel promotes one replica while the others still follow the old master.
    has_sentinel: bool,
    /// `None` until the server has listed them or they have been counted.
    expected: Option<u32>,
    listing: Option<Listing>,
    missing_since: Option<Instant>,
    ever_had_any: bool,
    last_probe: Option<Instant>,
    last_write: Option<Instant>,
    last_unconfirmed_write: Option<Instant>,
}

impl Replicas {
    pub(super) fn new(has_sentinel: bool) -> Self {
        Self { has_sentinel, ..Self::default() }
    }

    pub(super) fn forget(&mut self) {
        *self = Self { ever_had_any: self.ever_had_any, ..Self::new(self.has_sentinel) };
    }

    /// How many a write should ask for.
    pub(super) fn expected(&self) -> u32 {
        self.expected.unwrap_or(ALL)
    }

    /// Whether `WAIT` may count replicas that do not matter.
    pub(super) fn has_unpromotable(&self) -> bool {
        self.listing.is_some_and(|listing| listing.unpromotable > 0)
    }

    pub(super) fn observe(&mut self, listing: Listing, now: Instant) {
        let expected = self.expected.unwrap_or(0);
        let expected = match self.listing.replace(listing) {
            None => expected.max(listing.responsive),
            Some(before) => {
                let added = listing.loaded.saturating_sub(before.loaded);
                (expected + added).min(expected.max(listing.loaded))
            }
        };
        self.expected = Some(expected);
        self.ever_had_any |= listing.online > 0;
        if listing.loaded >= expected {
            self.missing_since = None;
        } else if listing.loaded + listing.unpromotable >= expected
            || !self.is_in_grace(listing.loaded, now)
        {
            self.expect(listing.loaded);
        }
    }

    /// Takes in how many confirmed a write in the time allowed. Gives whether that is enough.
    pub(super) fn judge(&mut self, confirmed: u32, now: Instant) -> bool {
        let expected = self.expected.unwrap_or(0);
        let is_only_slow = self.listing.is_some_and(|listing| listing.loaded >= expected);
        if confirmed < expected && !is_only_slow && self.is_in_grace(confirmed, now) {
            return false;
        }
        self.expect(if self.expected.is_some() { expected.min(confirmed) } else { confirmed });
        self.last_write = Some(now);
        if confirmed < self.online().max(self.ever_had_any.into()) {
            self.last_unconfirmed_write = Some(now);
        }
        // A failover picks the replica that has the most, so one that has the write is enough.
        confirmed > 0 || expected == 0 || !is_only_slow
    }

    /// How many replicas a probe should ask for, if one is due.
    pub(super) fn probe(&mut self, now: Instant) -> Option<u32> {
        let (wanted, interval) = match self.listing {
            Some(listing) if listing.online <= self.expected() => return None,
            Some(listing) => (listing.online, LAGGING_PROBE_INTERVAL),
            None if self.expected.is_some() && self.last_write <= self.last_probe => return None,
            None => (ALL, UNLISTED_PROBE_INTERVAL),
        };
        self.last_probe.is_none_or(|last| now - last >= interval).then(|| {
            self.last_probe = Some(now);
            wanted
        })
    }

    /// Takes in how many confirmed a probe.
    pub(super) fn readmit(&mut self, confirmed: u32) {
        if self.expected.is_none_or(|expected| expected < confirmed) {
            self.expect(confirmed);
            // The listing may be from before they had confirmed anything.
            self.listing
                .iter_mut()
                .for_each(|listing| listing.loaded = listing.loaded.max(confirmed));
        }
    }

    /// Whether a failover could undo a recent write.
    pub(super) fn is_at_risk(&self, now: Instant) -> bool {
        self.last_unconfirmed_write.is_some_and(|at| now - at < AT_RISK)
    }

    fn online(&self) -> u32 {
        self.listing.map_or(0, |listing| listing.online)
    }

    fn expect(&mut self, count: u32) {
        (self.expected, self.missing_since) = (Some(count), None);
        self.ever_had_any |= count > 0;
    }

    fn is_in_grace(&mut self, left: u32, now: Instant) -> bool {
        (left == 0 || self.has_sentinel) && now - *self.missing_since.get_or_insert(now) < GRACE
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn listing(online: u32, loaded: u32) -> Listing {
        Listing { online, loaded, responsive: loaded, unpromotable: 0 }
    }

    fn replicas(online: u32, loaded: u32) -> (Replicas, Instant) {
        let (mut replicas, now) = (Replicas::default(), Instant::now());
        replicas.observe(listing(online, loaded), now);
        (replicas, now)
    }

    #[test]
    fn a_replica_is_expected_once_it_has_loaded() {
        let (mut replicas, now) = replicas(2, 1);
        assert_eq!(replicas.expected(), 1);
        replicas.observe(listing(2, 2), now);
        assert_eq!(replicas.expected(), 2);
    }

    #[test]
    fn a_lagging_replica_is_left_out_until_it_confirms_a_probe() {
        let (mut replicas, now) = replicas(2, 2);
        assert!(replicas.judge(1, now));
        replicas.observe(listing(2, 2), now + GRACE * 100);
        assert_eq!((replicas.expected(), replicas.probe(now)), (1, Some(2)));
        replicas.readmit(2);
        assert_eq!((replicas.expected(), replicas.probe(now + GRACE)), (2, None));
    }

    #[test]
    fn the_only_replica_fails_one_write_when_it_lags() {
        let (mut replicas, now) = replicas(1, 1);
        assert!(!replicas.judge(0, now));
        assert!(replicas.judge(0, now) && replicas.is_at_risk(now));
    }

    #[test]
    fn the_last_replica_is_expected_for_a_while_after_it_has_gone() {
        let (mut replicas, now) = replicas(1, 1);
        replicas.observe(listing(0, 0), now);
        assert!(!replicas.judge(0, now + GRACE / 2));
        assert!(replicas.judge(0, now + GRACE));
        assert_eq!(replicas.expected(), 0);
    }
}
