//! One address's records, as last seen.

use std::sync::Arc;

use futures_util::future::try_join_all;
use tokio::time::Instant;

use super::location::Location;
use crate::{
    Error, Result, Store,
    code::{
        policy::Policy,
        record::{Entry, Record, Situation},
    },
    store::{Cell, Change, Durability, Snapshot},
};

/// The record of one address under each secret. Outside a rotation there is one.
#[derive(Clone)]
pub(in crate::code) struct Copies {
    pub(in crate::code) store: Store,
    pub(in crate::code) policy: Arc<Policy>,
    locations: Vec<Arc<Location>>,
    snapshots: Vec<Snapshot>,
}

impl Copies {
    pub(super) async fn read(
        store: Store,
        policy: Arc<Policy>,
        locations: Vec<Arc<Location>>,
        deadline: Instant,
    ) -> Result<Self> {
        let mut copies = Self { store, policy, locations, snapshots: Vec::new() };
        copies.reload(deadline).await?;
        Ok(copies)
    }

    pub(in crate::code) async fn reload(&mut self, deadline: Instant) -> Result<()> {
        let reads = self.locations.iter().map(|location| self.store.read(&location.key, deadline));
        self.snapshots = try_join_all(reads).await?;
        Ok(())
    }

    #[cfg(feature = "cli")]
    pub(in crate::code) fn exist(&self) -> bool {
        self.snapshots.iter().any(|snapshot| snapshot.cell().is_some())
    }

    pub(in crate::code) fn records(&self) -> Result<Vec<Record>> {
        let (now, copies) = (self.store.now(), self.locations.iter().zip(&self.snapshots));
        copies.map(|(location, snapshot)| location.open(snapshot.cell(), now)).collect()
    }

    pub(in crate::code) fn codes(&self) -> Result<Vec<Entry>> {
        Ok(self.records()?.into_iter().flat_map(|record| record.codes).collect())
    }

    /// Applies `rule` atomically to each record in turn.
    ///
    /// `rule` is given what it returned for the record before, or `first`. It may run more than
    /// once. A refusal leaves that record and the later ones as they were. A rule that changes
    /// nothing is answered from the last read, with no round trip.
    pub(in crate::code) async fn apply<T: Copy, E: From<Error>>(
        &mut self,
        durability: Durability,
        deadline: Instant,
        first: T,
        rule: impl Fn(&mut Record, T, Situation<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        let copies = if self.locations.len() > 1 { self.records()? } else { Vec::new() };
        let mut so_far = first;
        for (location, snapshot) in self.locations.iter().zip(&mut self.snapshots) {
            let step = |cell: Option<&Cell>, now| {
                let at = Situation { policy: &location.policy, now, copies: &copies };
                location.edit(cell, now, |record| rule(record, so_far, at))
            };
            let mut trial = match step(snapshot.cell(), self.store.now())? {
                (Change::Keep, output) => {
                    so_far = output;
                    continue;
                }
                change => Some(change),
            };
            // Opening and sealing a record is most of the work, so the trial's is not done twice.
            let step = |cell: Option<&Cell>, now| {
                let is_as_tried = cell == snapshot.cell();
                trial.take().filter(|_| is_as_tried).map_or_else(|| step(cell, now), Ok)
            };
            (so_far, *snapshot) =
                self.store.modify_from(&location.key, snapshot, durability, deadline, step).await?;
        }
        Ok(so_far)
    }

    /// Applies a change that cannot be refused.
    pub(in crate::code) async fn edit(
        &mut self,
        durability: Durability,
        deadline: Instant,
        edit: impl Fn(&mut Record),
    ) -> Result<()> {
        let rule = |record: &mut Record, (), _: Situation<'_>| {
            edit(record);
            Ok(())
        };
        self.apply(durability, deadline, (), rule).await
    }

    /// Has the store `end` these codes again if Redis loses writes while one could still work.
    pub(in crate::code) fn replay(&self, codes: &Arc<[Entry]>, end: fn(&mut Record, &[Entry])) {
        let Some(until) = codes.iter().map(|code| code.last_use(&self.policy)).max() else {
            return;
        };
        for location in &self.locations {
            let (place, codes) = (location.clone(), codes.clone());
            self.store.replay_after_data_loss(&location.key, until, move |_, cell, now| {
                let rule = |record: &mut Record| {
                    end(record, &codes);
                    Ok::<_, Error>(())
                };
                Ok(place.edit(cell, now, rule)?.0)
            });
        }
    }
}
