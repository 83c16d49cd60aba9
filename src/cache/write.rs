//! The write path: after the database has changed, the old row goes, whatever else happens.

use std::{iter, sync::Arc, time::Duration};

use futures_util::{
    StreamExt,
    future::{join, join_all},
    stream,
};
use serde::Serialize;
use tokio::{runtime::Handle, time::sleep};

use super::{
    backlog::Debt,
    entry::Purpose,
    lease::Lease,
    shards::Place,
    shared::{Encoded, Shared},
};
use crate::{
    Error, ErrorKind, Result,
    load::LoadError,
    outage::is_outage,
    store::{Change, Durability, Snapshot},
};

const RETRY_PAUSE: Duration = Duration::from_millis(100);
/// Far below what the store lets wait on one connection.
const RETRIES_AT_ONCE: usize = 256;

/// A key whose row may have changed. Unless it is settled, dropping it invalidates the key in the
/// background.
struct Dirty<'a> {
    cache: &'a Arc<Shared>,
    id: &'a str,
    settled: bool,
}

impl Dirty<'_> {
    /// Settles the key if `removal` takes its old row out of the store.
    async fn settle(mut self, removal: impl Future<Output = Result<()>>) -> Result<()> {
        let (admitted, removed) = join(self.cache.admit(self.id), removal).await;
        // A key that is too long has no entry, and the filter sends a failed add again by itself.
        self.settled =
            removed.as_ref().err().is_none_or(|error| error.kind() == ErrorKind::InvalidInput);
        removed.and(admitted)
    }
}

impl Drop for Dirty<'_> {
    fn drop(&mut self) {
        if !self.settled {
            self.cache.owe(self.id);
        }
        self.cache.forget_locally(self.id);
    }
}

/// A statement whose writer failed or was dropped may still commit, after a reader has cached the
/// old row anew. While that is possible, dropping this invalidates the key again a lease later.
struct Straggler<'a> {
    cache: &'a Arc<Shared>,
    id: &'a str,
    possible: bool,
}

impl Drop for Straggler<'_> {
    fn drop(&mut self) {
        if self.possible
            && let Ok(runtime) = Handle::try_current()
        {
            let (cache, id) = (self.cache.clone(), self.id.to_owned());
            runtime.spawn(async move {
                sleep(cache.limits.lease).await;
                // A failure goes to the backlog.
                drop(cache.invalidate(&id).await);
            });
        }
    }
}

/// Deletes the entries, in any format, and with them the claim of every load under way.
async fn erase(places: impl Iterator<Item = Place>) -> Result<()> {
    let erase = |Place { store, key }| async move {
        let delete = |_: Option<&_>, _| Ok((Change::Delete, ()));
        store
            .modify_from(&key, &Snapshot::default(), Durability::Critical, store.deadline(), delete)
            .await
            .map(drop)
    };
    join_all(places.map(erase)).await.into_iter().collect()
}

impl Shared {
    fn places(&self, id: &str) -> impl Iterator<Item = Place> + use<> {
        let others: Vec<_> = self.layout.others(id).collect();
        iter::once(self.layout.home(id)).chain(others)
    }

    pub(super) async fn invalidate(self: &Arc<Self>, id: &str) -> Result<()> {
        Dirty { cache: self, id, settled: false }.settle(erase(self.places(id))).await
    }

    pub(super) async fn write<T: Serialize, E, F: Future<Output = Result<Option<T>, E>>>(
        self: &Arc<Self>,
        id: &str,
        writer: impl FnOnce() -> F,
    ) -> Result<Option<T>, LoadError<E>> {
        let place = self.layout.home(id);
        let mut lease = Lease::new(place, Purpose::Write, self.limits.lease, Snapshot::default());
        let mut dirty = Dirty { cache: self, id, settled: false };
        let lease = match lease.take(None).await {
            Ok(_) => Some(lease),
            Err(error) if is_outage(&error) => None,
            Err(error) => {
                dirty.settled = true;
                return Err(error.into());
            }
        };

        let mut straggler = Straggler { cache: self, id, possible: true };
        let written = writer().await;
        straggler.possible = written.is_err();
        let row = match written.as_ref().map(|value| self.encode(value.as_ref())) {
            Ok(Encoded::Storable(row)) => Some(row),
            _ => None,
        };
        let removal = async {
            let Some((lease, row)) = lease.zip(row) else { return erase(self.places(id)).await };
            lease.fill(row, &self.policy).await?;
            erase(self.places(id).skip(1)).await
        };
        if let Err(error) = dirty.settle(removal).await {
            self.warn(&error);
        }
        written.map_err(LoadError::Loader)
    }

    fn owe(self: &Arc<Self>, id: &str) {
        let Ok(runtime) = Handle::try_current() else { return };
        // A load that began before the change may still store its row.
        let life = self.policy.longest_life() + self.limits.load_timeout;
        let debt = Debt { tick: self.tick(), moot_at: self.layout.home(id).store.now() + life };
        let mut backlog = self.backlog.write();
        if !backlog.owe(id, debt) {
            self.warn(&Error::unavailable(
                "too many invalidations wait; old rows are left to their TTL",
            ));
        }
        if !std::mem::replace(&mut backlog.collecting, true) {
            drop(backlog);
            runtime.spawn(self.clone().collect());
        }
    }

    /// Repeats the invalidations in the backlog until there are none.
    async fn collect(self: Arc<Self>) {
        loop {
            let debts = {
                let mut backlog = self.backlog.write();
                let debts = backlog.debts();
                backlog.collecting = !debts.is_empty();
                debts
            };
            if debts.is_empty() {
                return;
            }
            // So that a long backlog does not keep a core busy through an outage.
            let pause = RETRY_PAUSE + Duration::from_micros(20 * debts.len() as u64);
            let pay = |(id, debt)| self.pay(id, debt);
            stream::iter(debts).for_each_concurrent(RETRIES_AT_ONCE, pay).await;
            sleep(pause).await;
        }
    }

    async fn pay(&self, id: String, debt: Debt) {
        let is_moot = self.layout.home(&id).store.now() >= debt.moot_at;
        if is_moot || erase(self.places(&id)).await.is_ok() {
            // A write that was cancelled has not told the filter yet.
            let _ = self.admit(&id).await;
            self.forget_locally(&id);
            self.backlog.write().settle(&id, debt);
        }
    }
}
