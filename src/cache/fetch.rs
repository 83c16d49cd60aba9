//! The read path: find the row, wait for it, or load it.

use futures_util::future::join;
use serde::{Serialize, de::DeserializeOwned};
use tokio::time::Instant;

use super::{
    entry::{Entry, Purpose, Token},
    flight::Outcome,
    generation::Generation,
    lease::Lease,
    local::Ticket,
    permits::{self, Permit},
    row::Row,
    rules::{self, Step, Usable},
    shards::Place,
    shared::Shared,
};
use crate::{
    Result,
    load::LoadError,
    outage::{is_outage, probe_by_reading},
    store::Snapshot,
};

/// After this many waits ended with no row, because the loader keeps failing or the key keeps
/// changing, a caller stops waiting.
const MAX_WAITS: u32 = 3;

/// One call of `get_or_load`.
pub(super) struct Fetch<'a> {
    cache: &'a Shared,
    id: &'a str,
    place: Place,
    /// When the call stops waiting for others.
    deadline: Instant,
    usable: Usable,
    /// From before the generation in `usable` was read.
    ticket: Option<Ticket>,
    waits_for_claims: u32,
    waits_for_turns: u32,
}

/// What the caller does next.
enum Next {
    Serve(Row),
    /// Wait for whoever holds this claim.
    Follow(Token),
    /// Nobody is loading the key. The row is one that may still be served stale.
    Claim(Snapshot, Option<Row>),
    Load(Box<Lease>, Permit),
    LoadUnclaimed,
    LookAgain,
}

impl<'a> Fetch<'a> {
    pub(super) fn new(cache: &'a Shared, id: &'a str) -> Self {
        Self {
            cache,
            id,
            place: cache.layout.home(id),
            deadline: cache.patience(),
            usable: Usable::default(),
            ticket: None,
            waits_for_claims: 0,
            waits_for_turns: 0,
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
        let mut next = self.find().await?;
        if let Next::Serve(row) = next {
            if let Some(value) = self.decode(row) {
                self.cache.count_hit();
                return Ok(value);
            }
            next = Next::LookAgain;
        }
        self.cache.count_miss();
        // Boxed, so that a hit does not carry the state of a miss.
        Box::pin(self.miss(next, arrived, loader)).await
    }

    async fn miss<T, E, F>(
        &mut self,
        mut next: Next,
        arrived: u64,
        loader: impl FnOnce() -> F,
    ) -> Result<Option<T>, LoadError<E>>
    where
        T: Serialize + DeserializeOwned,
        F: Future<Output = Result<Option<T>, E>>,
    {
        loop {
            next = match next {
                Next::Serve(row) => {
                    let is_second = self.usable.unreadable.is_some();
                    match self.decode(row) {
                        Some(value) => return Ok(value),
                        // Another build keeps storing its own type.
                        None if is_second => break,
                        None => Next::LookAgain,
                    }
                }
                Next::Follow(token) => self.follow(token).await?,
                Next::Claim(known, stale) => self.claim(known, stale).await?,
                Next::Load(lease, permit) => return self.load(*lease, permit, loader).await,
                Next::LoadUnclaimed => break,
                Next::LookAgain => self.find().await?,
            };
        }
        self.cache.load_unclaimed(self.id, arrived, loader).await
    }

    fn decode<T: Serialize + DeserializeOwned>(&mut self, row: Row) -> Option<Option<T>> {
        let decoded = row.decode().inspect_err(|error| self.cache.warn(error)).ok();
        if decoded.is_none() {
            self.usable.unreadable = Some(row);
        }
        decoded
    }

    async fn find(&mut self) -> Result<Next> {
        let (cache, id) = (self.cache, self.id);
        // An entry that this instance has yet to invalidate is known to be old.
        if cache.pending.read().covers(id) {
            return Ok(Next::LoadUnclaimed);
        }
        self.ticket = cache.ticket(id);
        let Some((known, generation)) = self.read().await? else { return Ok(Next::LoadUnclaimed) };
        self.usable.generation = generation;
        let Place { store, key, .. } = &self.place;
        let (entry, now) = (Entry::decode(known.cell())?, store.now());
        Ok(match rules::judge(&entry, &self.usable, now) {
            Step::Load if entry.cached.is_none() && !Box::pin(cache.may_exist(id)).await => {
                Next::Serve(Row::default())
            }
            Step::Load => Next::Claim(known, rules::stale_row(entry, &self.usable, now)),
            Step::Wait(token) => Next::Follow(token),
            Step::Serve(cached) => {
                if let (Some(cell), None) = (known.cell(), entry.claim)
                    && cache.policy.must_prolong(&cached, cell.deadline, now)
                {
                    let deadline = cache.policy.deadline(&cached, now, rand::random());
                    store.touch(key, &known, (deadline, now), |_, _| false);
                }
                cache.keep_locally(id, self.ticket, &cached, now);
                Next::Serve(cached.row)
            }
        })
    }

    /// Reads the entry and the table's generation in one round trip. Gives `None` in an outage.
    async fn read(&self) -> Result<Option<(Snapshot, Generation)>> {
        let (outages, Place { store, key, generations }) = (&self.cache.outages, &self.place);
        let entry =
            outages.attempt(store, key, store.read(key, store.deadline()), probe_by_reading);
        if let Some(generation) = generations.trusted() {
            return Ok(entry.await?.zip(Some(generation)));
        }
        let current = generations.current();
        let generation = outages.attempt(store, &generations.key, current, probe_by_reading);
        let (entry, generation) = Box::pin(join(entry, generation)).await;
        Ok(entry?.zip(generation?))
    }

    /// Gets a permit, and then claims the key unless another caller has been faster.
    async fn claim(&mut self, known: Snapshot, stale: Option<Row>) -> Result<Next> {
        let cache = self.cache;
        let (turns, _turn);
        let permit = match (cache.permits.try_acquire(), stale) {
            (Some(permit), _) => permit,
            (None, Some(stale)) => return Ok(Next::Serve(stale)),
            (None, None) if permits::is_nested() => cache.permit(self.deadline).await?,
            (None, None) if self.waits_for_turns >= MAX_WAITS => return Ok(Next::LoadUnclaimed),
            // One caller queues for a permit, and the others for that caller's claim.
            (None, None) => {
                turns = cache.turns.join(self.id.to_owned());
                let Ok(turn) = turns.try_lock() else {
                    self.waits_for_turns += 1;
                    return cache.wait(self.deadline, turns.lock()).await.map(|_| Next::LookAgain);
                };
                _turn = turn;
                cache.permit(self.deadline).await?
            }
        };
        let mut lease = Lease::new(self.place.clone(), Purpose::Load, cache.limits.lease, known);
        match lease.take(&self.usable).await {
            Ok(Step::Load) => Ok(Next::Load(Box::new(lease), permit)),
            Ok(Step::Serve(cached)) => Ok(Next::Serve(cached.row)),
            Ok(Step::Wait(token)) => Ok(Next::Follow(token)),
            Err(error) if is_outage(&error) => {
                cache.warn(&error);
                Ok(Next::LoadUnclaimed)
            }
            Err(error) => Err(error),
        }
    }

    /// Waits until the claim with `token` ends.
    async fn follow(&mut self, token: Token) -> Result<Next> {
        if self.waits_for_claims >= MAX_WAITS || permits::is_callers(token) {
            return Ok(Next::LoadUnclaimed);
        }
        self.waits_for_claims += 1;
        let (cache, flight) = (self.cache, self.cache.flights.join(token));
        let ended = flight.end(&self.place, token);
        let outcome = if permits::is_nested() {
            // The claim's holder may be waiting for this caller's own loader.
            let ended = tokio::time::timeout(cache.limits.load_timeout / 4, ended);
            ended.await.unwrap_or(Some(Outcome::Unshareable))
        } else {
            cache.wait(self.deadline, ended).await?
        };
        Ok(match outcome {
            Some(Outcome::Row(row)) if self.usable.allows(&row) => Next::Serve(row),
            Some(Outcome::Unshareable) => Next::LoadUnclaimed,
            _ => Next::LookAgain,
        })
    }

    async fn load<T, E, F>(
        &self,
        lease: Lease,
        permit: Permit,
        loader: impl FnOnce() -> F,
    ) -> Result<Option<T>, LoadError<E>>
    where
        T: Serialize + DeserializeOwned,
        F: Future<Output = Result<Option<T>, E>>,
    {
        let Self { cache, id, place, usable, ticket, .. } = self;
        let flight = cache.flights.join(lease.token());
        let (value, encoded) = match cache.load(permit, vec![lease.token()], loader).await {
            Ok(value) => cache.encode(value, usable.generation),
            Err(error) if cache.policy.stale_for.is_zero() => return Err(error),
            Err(error) => {
                let stale = lease.release(usable).await.and_then(|row| row.decode().ok());
                return stale.inspect(|_| cache.warn_of_stale_row()).ok_or(error);
            }
        };
        flight.share(Outcome::from(&encoded));
        if let Some(row) = encoded.storable() {
            match lease.fill(row, &cache.policy).await {
                Ok(Some(cached)) => cache.keep_locally(id, *ticket, &cached, place.store.now()),
                Ok(None) => {}
                Err(error) => cache.warn(&error),
            }
        }
        Ok(value)
    }
}
