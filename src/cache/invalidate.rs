//! Invalidating: after the database has changed, the old rows go, whatever else happens.

use std::{sync::Arc, time::Duration};

use futures_util::{
    StreamExt,
    future::{join, join_all},
    stream,
};
use tokio::{runtime::Handle, time::sleep};

use super::{
    generation::{self, Generations},
    pending::{PendingInvalidation, Target},
    shards::Place,
    shared::Shared,
};
use crate::{
    Result,
    clock::Timestamp,
    store::{Change, Durability, Snapshot, in_background},
};

const RETRY_PAUSE: Duration = Duration::from_millis(100);
/// Far below what the store lets wait on one connection.
const RETRIES_AT_ONCE: usize = 256;

/// Rows that may have changed. Unless they are settled, dropping this invalidates them in the
/// background.
pub(super) struct Dirty<'a> {
    cache: &'a Arc<Shared>,
    target: Target<&'a str>,
    pub(super) is_settled: bool,
}

impl<'a> Dirty<'a> {
    pub(super) fn new(cache: &'a Arc<Shared>, target: Target<&'a str>) -> Self {
        Self { cache, target, is_settled: false }
    }

    /// Settles the rows if `removal` takes them out of the store.
    pub(super) async fn settle(mut self, removal: impl Future<Output = Result<()>>) -> Result<()> {
        let (admitted, removed) = join(self.cache.admit(self.target), removal).await;
        // The filter sends a failed add again by itself.
        self.is_settled = removed.is_ok();
        removed.and(admitted)
    }
}

impl Drop for Dirty<'_> {
    fn drop(&mut self) {
        if !self.is_settled {
            self.cache.invalidate_later(self.target);
        }
        self.cache.forget_locally(self.target);
    }
}

impl Shared {
    pub(super) async fn invalidate(self: &Arc<Self>, target: Target<&str>) -> Result<()> {
        Dirty::new(self, target).settle(self.remove(target)).await
    }

    async fn remove(&self, target: Target<&str>) -> Result<()> {
        let Target::Key(id) = target else {
            let clears = self.layout.generations().into_iter().map(|table| self.clear(table));
            let cleared = join_all(clears).await;
            sleep(generation::TRUSTED_FOR).await;
            return cleared.into_iter().collect();
        };
        self.erase(self.layout.places(id)).await
    }

    async fn clear(&self, table: &Generations) -> Result<()> {
        let generation = table.advance().await?;
        let until = self.old_rows_end(table.store.now());
        table.store.replay_if_room(&table.key, until, move |_, cell, now| {
            generation::raise(cell, generation, now)
        });
        Ok(())
    }

    /// Deletes the entries, in any format, and with them the claim of every load under way.
    pub(super) async fn erase(&self, places: Vec<Place>) -> Result<()> {
        let erase = async |place: Place| -> Result<()> {
            let (Place { store, key, .. }, unknown) = (&place, Snapshot::default());
            let delete = |_: Option<&_>, _| Result::<_>::Ok((Change::Delete, ()));
            store
                .modify_from(key, &unknown, Durability::Critical, store.deadline(), delete)
                .await?;
            self.keep_erased(&place);
            Ok(())
        };
        join_all(places.into_iter().map(erase)).await.into_iter().collect()
    }

    /// Deletes the entry again if Redis goes back to an earlier state.
    pub(super) fn keep_erased(&self, Place { store, key, .. }: &Place) {
        store.replay_if_room(key, self.old_rows_end(store.now()), |_, cell, _| {
            Ok(if cell.is_some() { Change::Delete } else { Change::Keep })
        });
    }

    /// When each row from before `now` has expired, even one whose load is still running.
    fn old_rows_end(&self, now: Timestamp) -> Timestamp {
        now + self.policy.longest_life() + self.limits.load_timeout
    }

    fn invalidate_later(self: &Arc<Self>, target: Target<&str>) {
        let Ok(runtime) = Handle::try_current() else { return };
        let needless_at = self.old_rows_end(self.layout.now());
        let mut pending = self.pending.write();
        pending.insert(target, PendingInvalidation { tick: self.tick(), needless_at });
        if !std::mem::replace(&mut pending.is_retrying, true) {
            drop(pending);
            runtime.spawn(in_background(self.clone().retry_all()));
        }
    }

    /// Repeats the pending invalidations until there are none.
    async fn retry_all(self: Arc<Self>) {
        loop {
            let list = {
                let mut pending = self.pending.write();
                let list = pending.list();
                pending.is_retrying = !list.is_empty();
                list
            };
            if list.is_empty() {
                return;
            }
            // So that a long list does not keep a core busy through an outage.
            let pause = RETRY_PAUSE + Duration::from_micros(20 * list.len() as u64);
            let retry = |(target, pending)| self.retry(target, pending);
            stream::iter(list).for_each_concurrent(RETRIES_AT_ONCE, retry).await;
            sleep(pause).await;
        }
    }

    async fn retry(&self, target: Target<String>, pending: PendingInvalidation) {
        let target = target.borrowed();
        if self.layout.now() >= pending.needless_at || self.remove(target).await.is_ok() {
            // A write that was cancelled has not told the filter yet.
            let _ = self.admit(target).await;
            self.forget_locally(target);
            self.pending.write().remove(target, pending);
        }
    }
}
