//! Running the app's write to the database, with its entry marked meanwhile.

use std::sync::Arc;

use futures_util::future::join;
use tokio::{
    runtime::Handle,
    time::{Instant, sleep_until},
};

use super::{
    entry::Purpose, generation::Generation, invalidate::Dirty, lease::Lease, pending::Target,
    permits, row::Row, rules::Usable, shared::Shared,
};
use crate::{Result, load::LoadError, outage::is_outage, store::Snapshot};

/// A statement whose writer failed or was dropped may still commit, after a reader has cached the
/// old row anew. While that is possible, dropping this invalidates the key again later.
struct LateCommit<'a> {
    cache: &'a Arc<Shared>,
    id: &'a str,
    is_possible: bool,
}

impl Drop for LateCommit<'_> {
    fn drop(&mut self) {
        if self.is_possible
            && let Ok(runtime) = Handle::try_current()
        {
            let (cache, id, now) = (self.cache.clone(), self.id.to_owned(), Instant::now());
            let mut delays = [cache.limits.lease, cache.limits.load_timeout];
            delays.sort();
            runtime.spawn(async move {
                for delay in delays {
                    sleep_until(now + delay).await;
                    // One that fails is repeated in the background.
                    drop(cache.invalidate(Target::Key(&id)).await);
                }
            });
        }
    }
}

impl Shared {
    /// Runs `writer`, then stores the row that `to_row` makes of its output, or else invalidates.
    pub(super) async fn write<R, E, F: Future<Output = Result<R, E>>>(
        self: &Arc<Self>,
        id: &str,
        writer: impl FnOnce() -> F,
        to_row: impl FnOnce(R, Generation) -> (R, Option<Row>),
    ) -> Result<R, LoadError<E>> {
        let mut dirty = Dirty::new(self, Target::Key(id));
        let claim = match self.claim_to_write(id).await {
            Ok(claim) => Some(claim),
            Err(error) if is_outage(&error) => None,
            Err(error) => {
                dirty.is_settled = true;
                return Err(error.into());
            }
        };
        let (lease, generation) = claim.unzip();

        let mut late = LateCommit { cache: self, id, is_possible: true };
        let written = permits::call(lease.iter().map(Lease::token).collect(), writer).await;
        late.is_possible = written.is_err();
        let (written, row) = match written.map(|it| to_row(it, generation.unwrap_or_default())) {
            Ok((output, row)) => (Ok(output), row),
            Err(error) => (Err(LoadError::Loader(error)), None),
        };
        let removal = async {
            let mut places = self.layout.places(id);
            if let Some((lease, row)) = lease.zip(row) {
                lease.fill(row, &self.policy).await?;
                self.keep_erased(&places.remove(0));
            }
            self.erase(places).await
        };
        if let Err(error) = dirty.settle(removal).await {
            self.warn(&error);
        }
        written
    }

    async fn claim_to_write(&self, id: &str) -> Result<(Lease, Generation)> {
        let (place, any) = (self.layout.home(id), Usable::default());
        let generations = place.generations.clone();
        let mut lease = Lease::new(place, Purpose::Write, self.limits.lease, Snapshot::default());
        let (taken, generation) = join(lease.take(&any), generations.current()).await;
        Ok((lease, taken.and(generation)?))
    }
}
