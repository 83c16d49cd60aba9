//! What the clones of a cache share, whatever the type of its values.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
    time::Duration,
};

use parking_lot::RwLock;
use serde::{Serialize, de::DeserializeOwned};
use tokio::{
    sync::Mutex,
    time::{Instant, timeout, timeout_at},
};

use super::{
    entry::{Cached, Token},
    flight::{Flight, Groups},
    generation::Generation,
    local::{Local, Ticket},
    pending::{PendingInvalidations, Target},
    permits::{self, Permit, Permits},
    policy::Policy,
    row::Row,
    shards::Layout,
    unclaimed::Queue,
};
use crate::{
    Error, ErrorKind, Result,
    clock::Timestamp,
    load::LoadError,
    outage::{OutageLog, Outages},
    store::observe::count,
};

pub(super) struct Shared {
    pub(super) table: Arc<str>,
    pub(super) layout: Layout,
    pub(super) policy: Policy,
    pub(super) limits: Limits,
    pub(super) local: Option<Local>,
    #[cfg(feature = "bloom")]
    pub(super) filter: Option<crate::bloom::BloomFilter>,
    pub(super) permits: Permits,
    /// For each key, held by the one caller who waits for a permit to load it.
    pub(super) turns: Groups<String, Mutex<()>>,
    pub(super) flights: Groups<Token, Flight>,
    pub(super) queues: Groups<String, Queue>,
    pub(super) pending: RwLock<PendingInvalidations>,
    pub(super) ticks: AtomicU64,
    pub(super) outages: Arc<Outages>,
    pub(super) log: OutageLog,
    pub(super) stale_log: OutageLog,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Limits {
    pub(super) lease: Duration,
    pub(super) load_timeout: Duration,
    pub(super) max_loads: usize,
    pub(super) max_value_size: usize,
}

impl Shared {
    /// A number that is higher than any given before.
    pub(super) fn tick(&self) -> u64 {
        self.ticks.fetch_add(1, SeqCst)
    }

    /// Logs what the caller is not told.
    pub(super) fn warn(&self, error: &Error) {
        let table = &*self.table;
        self.log
            .failed(|| tracing::warn!(%error, table, "a cache could not use or update an entry"));
    }

    pub(super) fn warn_of_stale_row(&self) {
        let table = &*self.table;
        self.stale_log.failed(|| tracing::warn!(table, "a loader fails, so stale rows are served"));
    }

    pub(super) fn count_hit(&self) {
        count!("cloakroom_cache_hits_total", "table" => self.table.clone());
    }

    pub(super) fn count_miss(&self) {
        count!("cloakroom_cache_misses_total", "table" => self.table.clone());
    }

    pub(super) fn patience(&self) -> Instant {
        Instant::now() + self.limits.load_timeout
    }

    /// Waits for other loads, until `deadline`.
    pub(super) async fn wait<T>(
        &self,
        deadline: Instant,
        on: impl Future<Output = T>,
    ) -> Result<T> {
        timeout_at(deadline, on).await.map_err(|_| self.too_slow("a wait for other loads"))
    }

    pub(super) async fn permit(&self, deadline: Instant) -> Result<Permit> {
        self.wait(deadline, self.permits.acquire()).await
    }

    /// Runs a loader, for whose rows `claims` are held, within `load_timeout`.
    pub(super) async fn load<T, E, F: Future<Output = Result<T, E>>>(
        &self,
        _permit: Permit,
        claims: Vec<Token>,
        loader: impl FnOnce() -> F,
    ) -> Result<T, LoadError<E>> {
        let loaded = timeout(self.limits.load_timeout, permits::call(claims, loader)).await;
        loaded.map_err(|_| self.too_slow("a load"))?.map_err(LoadError::Loader)
    }

    fn too_slow(&self, what: &str) -> Error {
        let (table, limit) = (&self.table, self.limits.load_timeout);
        Error::unavailable(format!("{what} of `{table}` took longer than load_timeout ({limit:?})"))
    }

    /// Also gives the value as a hit would. One that cannot be stored is no error: the caller has
    /// it, and the database is right.
    pub(super) fn encode<T>(&self, value: Option<T>, generation: Generation) -> (Option<T>, Encoded)
    where
        T: Serialize + DeserializeOwned,
    {
        let Some(value) = value else { return (None, Encoded::Storable(Row::absent(generation))) };
        let limit = self.limits.max_value_size;
        match Row::encode(&value, generation) {
            Ok((row, read, size)) if size <= limit => (Some(read), Encoded::Storable(row)),
            Ok((row, read, size)) => {
                let message = format!("a value of {size} bytes is over max_value_size ({limit})");
                self.warn(&Error::new(ErrorKind::TooLarge, message));
                (Some(read), Encoded::TooLarge(row))
            }
            Err(error) => {
                self.warn(&error);
                (Some(value), Encoded::Refused)
            }
        }
    }

    pub(super) fn ticket(&self, id: &str) -> Option<Ticket> {
        self.local.as_ref().map(|local| local.ticket(id))
    }

    pub(super) fn keep_locally(
        &self,
        id: &str,
        ticket: Option<Ticket>,
        cached: &Cached,
        now: Timestamp,
    ) {
        if let Some((local, ticket)) = self.local.as_ref().zip(ticket)
            && now < cached.fresh_until
        {
            local.put(id, ticket, &cached.row, cached.fresh_until.since(now));
        }
    }

    pub(super) fn forget_locally(&self, target: Target<&str>) {
        match (&self.local, target) {
            (Some(local), Target::Key(id)) => local.forget(id),
            (Some(local), Target::Table) => local.forget_all(),
            (None, _) => {}
        }
    }
}

pub(super) enum Encoded {
    Storable(Row),
    TooLarge(Row),
    Refused,
}

impl Encoded {
    pub(super) fn storable(self) -> Option<Row> {
        match self {
            Self::Storable(row) => Some(row),
            Self::TooLarge(_) | Self::Refused => None,
        }
    }
}

#[cfg(feature = "bloom")]
impl Shared {
    pub(super) async fn may_exist(&self, id: &str) -> bool {
        let Some(filter) = &self.filter else { return true };
        filter.may_contain(id).await
    }

    pub(super) async fn admit(&self, target: Target<&str>) -> Result<()> {
        let (Some(filter), Target::Key(id)) = (&self.filter, target) else { return Ok(()) };
        filter.add(id).await
    }
}

#[cfg(not(feature = "bloom"))]
impl Shared {
    pub(super) async fn may_exist(&self, _: &str) -> bool {
        true
    }

    pub(super) async fn admit(&self, _: Target<&str>) -> Result<()> {
        Ok(())
    }
}
