//! The read path: find the row, wait for it, or load it.

use std::time::Duration;

use serde::{Serialize, de::DeserializeOwned};
use tokio::time::{Instant, sleep};

use super::{
    entry::{Entry, Purpose, Row, Token},
    flight::{Outcome, Unclaimed},
    lease::Lease,
    rules::{self, Step},
    shards::Place,
    shared::{Encoded, Shared},
};
use crate::{
    Error, Result,
    load::LoadError,
    outage::{is_outage, probe_by_reading},
};

/// After this many claims ended with no row, because the loader keeps failing or the key keeps
/// changing, a caller stops waiting for claims.
const MAX_WAITS: u32 = 3;
const FIRST_POLL: Duration = Duration::from_millis(2);
const LONGEST_POLL: Duration = Duration::from_millis(100);

/// One call of `get_or_load`.
pub(super) struct Fetch<'a> {
    cache: &'a Shared,
    id: &'a str,
    place: Place,
    /// When the call stops waiting for others.
    deadline: Instant,
    /// A stored row that is not of the caller's type.
    unreadable: Option<Row>,
}

enum Found {
    Row(Row),
    Claimed(Token),
    Lease(Box<Lease>),
    Outage,
}

impl<'a> Fetch<'a> {
    pub(super) fn new(cache: &'a Shared, id: &'a str) -> Self {
        Self {
            cache,
            id,
            place: cache.layout.home(id),
            deadline: cache.patience(),
            unreadable: None,
        }
    }

    pub(super) async fn run<T, E, F>(
        mut self,
        loader: impl FnOnce() -> F,
    ) -> Result<Option<T>, LoadError<E>>
    where
        T: Serialize + DeserializeOwned,
        F: Future<Output = Result<Option<T>, E>>,
    {
        let arrived = self.cache.tick();
        let mut waits = 0;
        // An entry that this instance still has to invalidate is known to be old.
        while !self.cache.backlog.read().owes(self.id) {
            let row = match self.find().await {
                Ok(Found::Row(row)) => row,
                Ok(Found::Lease(lease)) => return self.load(*lease, loader).await,
                Ok(Found::Outage) => break,
                Ok(Found::Claimed(_)) if waits >= MAX_WAITS => break,
                Ok(Found::Claimed(token)) => {
                    waits += 1;
                    match self.cache.wait(self.deadline, self.follow(token)).await? {
                        Some(Outcome::Row(row)) => row,
                        Some(Outcome::Unshareable) => break,
                        None => continue,
                    }
                }
                Err(error) if is_outage(&error) => {
                    self.cache.warn(&error);
                    break;
                }
                Err(error) => return Err(error.into()),
            };
            match row.decode() {
                Ok(value) => return Ok(value),
                Err(error) => self.cache.warn(&error),
            }
            if self.unreadable.replace(row).is_some() {
                break;
            }
        }
        self.load_unclaimed(arrived, loader).await
    }

    async fn find(&self) -> Result<Found> {
        let Self { cache, id, place: Place { store, key }, .. } = self;
        let ticket = cache.ticket(id);
        let read =
            cache.outages.attempt(store, key, store.read(key, store.deadline()), probe_by_reading);
        let Some(known) = read.await? else { return Ok(Found::Outage) };
        let (entry, now) = (Entry::decode(known.cell.as_ref())?, store.now());
        Ok(match rules::judge(&entry, self.unreadable.as_ref(), now) {
            Step::Load if entry.cached.is_none() && !cache.may_exist(id).await => {
                Found::Row(Row::default())
            }
            Step::Load => {
                let mut lease =
                    Lease::new(self.place.clone(), Purpose::Load, cache.limits.lease, known);
                // Boxed, so that a hit does not carry the state of a miss.
                match Box::pin(lease.take(self.unreadable.as_ref())).await? {
                    Step::Load => Found::Lease(Box::new(lease)),
                    Step::Wait(token) => Found::Claimed(token),
                    Step::Serve(cached) => Found::Row(cached.row),
                }
            }
            Step::Wait(token) => Found::Claimed(token),
            Step::Serve(cached) => {
                if let (Some(cell), None) = (&known.cell, entry.claim)
                    && cache.policy.must_prolong(&cached, cell.deadline, now)
                {
                    store.touch(
                        key,
                        &known,
                        (cache.policy.deadline(&cached, now, rand::random()), now),
                        |_, _| false,
                    );
                }
                cache.keep_locally(id, ticket, &cached, now);
                Found::Row(cached.row)
            }
        })
    }

    /// Waits until the claim with `token` ends. Gives its outcome if it was this process's.
    async fn follow(&self, token: Token) -> Option<Outcome> {
        let flight = self.cache.flights.join(token);
        let mut outcome = flight.outcome.subscribe();
        tokio::select! {
            biased;
            Ok(outcome) = outcome.wait_for(Option::is_some) => outcome.clone(),
            _ = flight.ended.get_or_init(|| self.poll(token)) => None,
        }
    }

    async fn poll(&self, token: Token) {
        let Place { store, key } = &self.place;
        let mut pause = FIRST_POLL;
        loop {
            sleep(pause).await;
            pause = (pause * 2).min(LONGEST_POLL);
            let entry = store
                .read(key, store.deadline())
                .await
                .and_then(|known| Entry::decode(known.cell.as_ref()));
            let claim = entry.ok().and_then(|entry| entry.claim);
            if claim.is_none_or(|claim| claim.token != token || claim.until <= store.now()) {
                return;
            }
        }
    }

    async fn load<T, E, F>(
        &self,
        lease: Lease,
        loader: impl FnOnce() -> F,
    ) -> Result<Option<T>, LoadError<E>>
    where
        T: Serialize,
        F: Future<Output = Result<Option<T>, E>>,
    {
        let Self { cache, id, .. } = self;
        let flight = cache.flights.join(lease.token());
        let value = cache.load(self.deadline, loader).await?;
        let encoded = cache.encode(value.as_ref());
        flight.outcome.send_replace(Some(Outcome::from(&encoded)));
        if let Encoded::Storable(row) = encoded {
            let ticket = cache.ticket(id);
            match Box::pin(lease.fill(row, &cache.policy)).await {
                Ok(Some(cached)) => cache.keep_locally(id, ticket, &cached, self.place.store.now()),
                Ok(None) => {}
                Err(error) => cache.warn(&error),
            }
        }
        Ok(value)
    }

    /// Loads without the store. Nothing then tells of a change to the row, so a caller shares only
    /// a load that began after it arrived.
    async fn load_unclaimed<T, E, F>(
        &self,
        arrived: u64,
        loader: impl FnOnce() -> F,
    ) -> Result<Option<T>, LoadError<E>>
    where
        T: Serialize + DeserializeOwned,
        F: Future<Output = Result<Option<T>, E>>,
    {
        // The filter may be in another store, which still answers.
        if !self.cache.may_exist(self.id).await {
            return Ok(None);
        }
        // The store's timeout is not the other loads' fault.
        let (cache, deadline) = (self.cache, self.cache.patience());
        let queue = cache.queues.join(self.id.to_owned());
        let mut last = cache.wait(deadline, queue.lock()).await?;
        if let Some(load) = last.as_ref().filter(|load| load.began > arrived) {
            let outcome = load.outcome.clone().ok_or_else(|| {
                Error::unavailable(format!(
                    "a load of `{}` that this call shared failed",
                    cache.table
                ))
            })?;
            drop(last);
            if let Outcome::Row(row) = outcome
                && let Ok(value) = row.decode()
            {
                return Ok(value);
            }
            return cache.load(deadline, loader).await;
        }
        let began = cache.tick();
        let loaded = cache.load(deadline, loader).await;
        let outcome =
            loaded.as_ref().ok().map(|value| Outcome::from(&cache.encode(value.as_ref())));
        *last = Some(Unclaimed { began, outcome });
        loaded
    }
}

impl From<&Encoded> for Outcome {
    fn from(encoded: &Encoded) -> Self {
        match encoded {
            Encoded::Storable(row) | Encoded::TooLarge(row) => Self::Row(row.clone()),
            Encoded::Refused => Self::Unshareable,
        }
    }
}
