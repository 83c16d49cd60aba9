//! Revoking sessions that Redis has left without an index.
//!
//! A signed-in session is checked against its user's index only now and then. If Redis has evicted
//! that index, a revocation cannot find the session. It then puts the user on one short shared
//! list, and sessions of a listed user are checked on every use, which ends them.
//!
//! An instance trusts its copy of the list for a [`LEASE`], and the revocation waits that long. If
//! the list itself is lost, the new one vouches for no check from before it was made.

use std::{
    collections::VecDeque,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};

use crate::{
    Error, Key, Result, Store,
    clock::Timestamp,
    codec::{version, wire::Writer},
    session::{background, id::Digest, record::LONGEST_CHECK_INTERVAL},
    store::{Cell, Change, Durability},
};

const VERSION: u8 = 1;
const LEASE: Duration = Duration::from_millis(100);
/// Another thread or shard may answer a moment later. If it takes longer, a check is quicker.
const ANSWER_DELAY: Duration = Duration::from_millis(2);
/// With more users than this, the list starts anew, and every session is checked once.
const MAX_USERS: usize = 256;

pub(crate) struct RecheckList {
    store: Store,
    key: Key,
    /// An app that signs no one in never reads the list.
    is_needed: AtomicBool,
    /// The newest read that has been answered and those under way, with the time each was sent.
    reads: Mutex<VecDeque<(Instant, Read)>>,
}

type Read = Shared<BoxFuture<'static, Option<Arc<List>>>>;

#[derive(Debug, PartialEq)]
struct List {
    since: Timestamp,
    users: Vec<(Digest, Timestamp)>,
}

impl RecheckList {
    pub(super) fn new(store: Store, key: Key) -> Self {
        Self { store, key, is_needed: AtomicBool::new(false), reads: Mutex::default() }
    }

    /// Has the list read from now on.
    pub(crate) fn start(&self) {
        self.is_needed.store(true, Relaxed);
        self.refresh(Instant::now());
    }

    /// Call it just before reading a session, so that the two reads share a round trip.
    pub(crate) fn refresh(&self, now: Instant) {
        if !self.is_needed.load(Relaxed) {
            return;
        }
        let mut reads = self.reads.lock();
        if reads.back().is_some_and(|(sent, _)| now < *sent + LEASE / 2) {
            return;
        }
        let answered = reads.iter().rposition(|(_, read)| read.peek().is_some());
        reads.drain(..answered.unwrap_or(0));
        let (store, key) = (self.store.clone(), self.key.clone());
        let read = async move { read(&store, &key).await.ok().map(Arc::new) }.boxed().shared();
        reads.push_back((now, read.clone()));
        drop(reads);
        background::start(read.map(drop));
    }

    /// Gives the newest read a moment to be answered.
    pub(crate) async fn await_answer(&self) {
        let newest = self.reads.lock().back().map(|(_, read)| read.clone());
        if let Some(read) = newest {
            let _ = timeout(ANSWER_DELAY, read).await;
        }
    }

    /// Whether a session that was read at `asked` may go on with its check from `checked`.
    pub(crate) fn vouches_for(&self, user: &str, checked: Timestamp, asked: Instant) -> bool {
        if !self.is_needed.load(Relaxed) {
            self.start();
        }
        let reads = self.reads.lock();
        let mut fresh = reads.iter().rev().take_while(|(sent, _)| asked < *sent + LEASE);
        let verdict = fresh.find_map(|(_, read)| match read.peek() {
            Some(list) => Some(list.as_ref()?.vouches_for(user, checked)),
            // The answer may be there, with the read's own task still to wake up.
            None => Some(read.clone().now_or_never()??.vouches_for(user, checked)),
        });
        verdict.unwrap_or(false)
    }

    /// Once this returns, no instance serves a session of `user` without checking it.
    pub(crate) async fn add(&self, user: &str, deadline: Instant) -> Result<()> {
        let user = Digest::of(user.as_bytes());
        let add = |cell: Option<&Cell>, now: Timestamp| {
            let mut list = List::decode(cell, now)?.unwrap_or_else(|| List::new(now));
            list.users.retain(|(other, _)| *other != user);
            if list.users.len() >= MAX_USERS {
                list = List::new(now);
            }
            list.users.push((user, now));
            Ok::<_, Error>((list.store(now), ()))
        };
        self.store.modify(&self.key, Durability::Critical, deadline, add).await?;
        sleep(LEASE).await;
        Ok(())
    }
}

/// Reads the list, and keeps it from expiring while it is in use.
async fn read(store: &Store, key: &Key) -> Result<List> {
    let keep = |cell: Option<&Cell>, now| {
        let is_lasting = |cell: &Cell| cell.deadline.since(now) > LONGEST_CHECK_INTERVAL / 2;
        Ok(match List::decode(cell, now)? {
            Some(list) if cell.is_some_and(is_lasting) => (Change::Keep, list),
            list => {
                let list = list.unwrap_or_else(|| List::new(now));
                (list.store(now), list)
            }
        })
    };
    store.modify(key, Durability::Normal, store.deadline(), keep).await
}

impl List {
    fn new(since: Timestamp) -> Self {
        Self { since, users: Vec::new() }
    }

    fn vouches_for(&self, user: &str, checked: Timestamp) -> bool {
        let is_listed = || {
            let user = Digest::of(user.as_bytes());
            self.users.iter().any(|(listed, _)| *listed == user)
        };
        checked >= self.since && (self.users.is_empty() || !is_listed())
    }

    /// Leaves out users whose sessions are all due for a check anyway.
    fn decode(cell: Option<&Cell>, now: Timestamp) -> Result<Option<Self>> {
        let Some(cell) = cell else { return Ok(None) };
        let fields = version::fields("the list of users to check again", VERSION, &cell.payload)?;
        Ok(fields.and_then(|mut reader| {
            let mut list = Self::new(reader.time()?);
            while !reader.0.is_empty() {
                list.users.push((Digest(reader.array()?), reader.time()?));
            }
            list.users.retain(|(_, at)| now.since(*at) <= LONGEST_CHECK_INTERVAL);
            Some(list)
        }))
    }

    fn store(&self, now: Timestamp) -> Change {
        let mut payload = vec![VERSION];
        payload.time(self.since);
        for (user, at) in &self.users {
            payload.extend_from_slice(&user.0);
            payload.time(*at);
        }
        Change::Put(Cell {
            payload: payload.into(),
            deadline: now + LONGEST_CHECK_INTERVAL,
            touched: now,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_is_pinned() {
        let [since, now] = [5, 9].map(Timestamp::from_millis);
        let list = List { since, users: vec![(Digest(*b"0123456789abcdef"), now)] };
        let Change::Put(cell) = list.store(now) else { panic!("it is not stored") };
        assert_eq!(cell.payload, &b"\x01\0\0\0\0\0\x050123456789abcdef\0\0\0\0\0\x09"[..]);
        assert_eq!(List::decode(Some(&cell), now).unwrap(), Some(list));
    }
}
