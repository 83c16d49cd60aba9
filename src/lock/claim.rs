//! One owner's dealings with the store, for one lock.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

use super::{
    fence,
    line::Line,
    local::LocalLock,
    place::Place,
    record::{Owner, Record},
};
use crate::{
    Error, Result,
    clock::Timestamp,
    store::{Cell, Change, Durability, Snapshot, Written},
};

/// A failover must not undo what a holder was told, and a full Redis must not keep a lock held.
const DURABILITY: Durability = Durability::Critical;

pub(super) struct Claim {
    pub(super) lock: Arc<LocalLock>,
    owner: Owner,
    pub(super) lease: Duration,
    /// The lock as this owner last wrote it, which spares the next change a read.
    written: Mutex<Snapshot>,
}

pub(super) enum Outcome<T> {
    Won(T),
    /// The lock is held, or it is another waiter's turn.
    Busy {
        last_fence: Option<u64>,
    },
}

impl Claim {
    pub(super) fn new(lock: Arc<LocalLock>, lease: Duration) -> Self {
        Self { lock, owner: rand::random(), lease, written: Mutex::default() }
    }

    /// Takes the lock and gives its fence. If it is busy, the caller keeps its `place` in the line.
    pub(super) async fn acquire(
        &self,
        place: Option<&Place>,
        deadline: Instant,
    ) -> Result<Outcome<u64>> {
        let LocalLock { store, key, line_key, .. } = &*self.lock;
        let (known, line, micros) = tokio::join!(
            store.read(key, deadline),
            store.read(line_key, deadline),
            fence::micros(store, key, deadline),
        );
        let (mut known, line, micros) = (known?, line?, micros?);
        let line = Line::decode(line.cell(), store.now())?;
        let mut last = Record::decode(known.cell())?;
        let last_fence = last.map(|last| last.fence);

        // Not `Store::modify`, which would race a quicker holder until the deadline. If someone has
        // had the lock since the read, it was busy, and the line is the way to get it.
        while line.lets_in(place.map(|place| place.ticket))
            && last.is_none_or(|last| Some(last.fence) == last_fence)
            && let Some(record) = Record::acquire(last, self.owner, micros, store.now(), self.lease)
        {
            let cell = Some(record.encode(store.now()));
            match store.write(key, &known, cell, DURABILITY, deadline).await? {
                Written::Done(written) => {
                    *self.written.lock() = written;
                    return Ok(Outcome::Won(record.fence));
                }
                Written::Conflict(current) => known = current,
            }
            last = Record::decode(known.cell())?;
        }
        if let Some(place) = place {
            place.keep(&line, deadline).await;
        }
        Ok(Outcome::Busy { last_fence })
    }

    /// Tells whether the lock was still this owner's.
    pub(super) async fn renew(&self) -> Result<bool> {
        self.change(|last, now| last?.renew(self.owner, now, self.lease)).await
    }

    /// Tells whether the lock was still this owner's.
    pub(super) async fn release(&self) -> Result<bool> {
        self.change(|last, _| last?.release(self.owner)).await
    }

    async fn change(
        &self,
        rule: impl Fn(Option<Record>, Timestamp) -> Option<Record>,
    ) -> Result<bool> {
        let LocalLock { store, key, .. } = &*self.lock;
        let rule = |cell: Option<&Cell>, now| {
            Ok::<_, Error>(match rule(Record::decode(cell)?, now) {
                Some(next) => (Change::Put(next.encode(now)), true),
                None => (Change::Keep, false),
            })
        };
        let known = self.written.lock().clone();
        let (is_changed, written) =
            store.modify_from(key, &known, DURABILITY, store.deadline(), rule).await?;
        *self.written.lock() = written;
        Ok(is_changed)
    }
}
