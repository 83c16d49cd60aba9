//! A waiter's place in a lock's line.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use tokio::time::Instant;

use super::{
    line::{Line, Ticket},
    local::LocalLock,
};
use crate::{
    Result,
    clock::Timestamp,
    store::{Change, Durability},
};

/// It is taken only once the lock proves busy, and is given up when it is dropped.
pub(super) struct Place {
    lock: Arc<LocalLock>,
    pub(super) ticket: Ticket,
    may_be_stored: AtomicBool,
}

impl Place {
    pub(super) fn new(lock: Arc<LocalLock>) -> Self {
        Self { lock, ticket: rand::random(), may_be_stored: AtomicBool::new(false) }
    }

    /// Joins the line, or renews the place, unless `line` shows that there is no need.
    pub(super) async fn keep(&self, line: &Line, deadline: Instant) {
        if !line.keeps(self.ticket, self.lock.store.now()) {
            self.may_be_stored.store(true, Relaxed);
            change(&self.lock, deadline, |line, now| line.join(self.ticket, now)).await;
        }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        if *self.may_be_stored.get_mut() {
            let (lock, ticket) = (self.lock.clone(), self.ticket);
            self.lock.spawn_cleanup(async move {
                change(&lock, lock.store.deadline(), |line, now| line.leave(ticket, now)).await;
            });
        }
    }
}

/// A failure costs only fairness: a waiter with no place still gets a lock that no one waits for.
async fn change(lock: &LocalLock, deadline: Instant, rule: impl Fn(Line, Timestamp) -> Change) {
    let changed: Result<()> = lock
        .store
        .modify(&lock.line_key, Durability::Normal, deadline, |cell, now| {
            Ok((rule(Line::decode(cell, now)?, now), ()))
        })
        .await;
    if let Err(error) = changed {
        tracing::debug!(%error, "could not update the line of a lock's waiters");
    }
}
