//! One blocking read for all the idle workers of a store.
//!
//! Each blocked connection needs a command every 43 s, so idle workers cost less on one than on
//! many. It has no task: one of the waiting workers reads for all, and when it leaves another does.

use std::{
    collections::BTreeMap,
    convert::Infallible,
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    sync::{Notify, oneshot},
    time::{Instant, sleep},
};

use super::reader::{NewEntries, News, Position, Reader, from_streams};
use crate::{
    Store,
    queue::backend::EntryId,
    store::{Command, in_background},
};

/// A worker that joins restarts the read on a new connection, so those that come together wait
/// for each other this long.
const GATHERING: Duration = Duration::from_millis(25);
/// How long workers read by themselves after Redis could not read their streams together.
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_secs(3600);

/// By the address of the store's client, which each of them keeps in use.
static ALL: Mutex<BTreeMap<usize, Weak<SharedRead>>> = Mutex::new(BTreeMap::new());

pub(super) struct SharedRead {
    store: Store,
    reader: tokio::sync::Mutex<Reader>,
    waiters: Mutex<Vec<Waiter>>,
    joined: Notify,
    refused_at: Mutex<Option<Instant>>,
}

struct Waiter {
    position: Position,
    until: Instant,
    news: oneshot::Sender<News>,
}

impl SharedRead {
    pub(super) fn of(store: &Store) -> Option<Arc<Self>> {
        let address = std::ptr::from_ref(store.redis().ok()?).addr();
        let mut all = ALL.lock();
        all.retain(|_, shared| shared.strong_count() > 0);
        all.get(&address).and_then(Weak::upgrade).or_else(|| {
            let shared = Arc::new(Self {
                store: store.clone(),
                reader: Reader::new(store.clone()).into(),
                waiters: Mutex::default(),
                joined: Notify::new(),
                refused_at: Mutex::default(),
            });
            all.insert(address, Arc::downgrade(&shared));
            Some(shared)
        })
    }

    /// Whether there is another worker to share with, and Redis has not refused lately.
    pub(super) fn is_useful(self: &Arc<Self>) -> bool {
        Arc::strong_count(self) > 1
            && self.refused_at.lock().is_none_or(|at| at.elapsed() > PAUSE_AFTER_REFUSAL)
    }

    /// Waits for news, or until the first read that ends after `until`.
    pub(super) async fn wait(&self, position: Position, until: Instant) -> News {
        let (sender, news) = oneshot::channel();
        self.waiters.lock().push(Waiter { position, until, news: sender });
        self.joined.notify_waiters();
        tokio::select! {
            biased;
            news = news => news.unwrap_or(News::Unknown),
            never = self.read_for_all() => match never {},
        }
    }

    async fn read_for_all(&self) -> Infallible {
        let mut reader = self.reader.lock().await;
        loop {
            sleep(GATHERING).await;
            // Made before the list, so that a worker that joins right after it is not missed.
            let joined = self.joined.notified();
            let positions = self.positions();
            tokio::select! {
                () = joined => {}
                () = self.read_until_one_leaves(&mut reader, &positions) => {}
            }
        }
    }

    fn positions(&self) -> Vec<Position> {
        let mut waiters = self.waiters.lock();
        waiters.retain(|waiter| !waiter.news.is_closed());
        waiters.iter().map(|waiter| waiter.position.clone()).collect()
    }

    async fn read_until_one_leaves(&self, reader: &mut Reader, positions: &[Position]) {
        if self.reaches_all(positions).await {
            while let Ok(Some(new)) = reader.read(positions).await {
                // An entry that no one wants is for a worker that has stopped.
                if self.deliver(&new) > 0 || new.streams() > 0 {
                    return;
                }
            }
        } else {
            *self.refused_at.lock() = Some(Instant::now());
        }
        // Each worker goes back to a read of its own, which reports the trouble if it lasts.
        self.waiters.lock().clear();
    }

    /// Cluster refuses to read several slots, and a proxy might silently read only one shard.
    /// Every wakeup stream has an entry, so a read from the start must find them all.
    async fn reaches_all(&self, positions: &[Position]) -> bool {
        let from_start = positions.iter().map(|at| (&at.keys.wakeup, EntryId::default()));
        let streams = BTreeMap::from_iter(from_start);
        let Some(first) = streams.keys().next().filter(|_| streams.len() > 1) else { return true };
        let command = from_streams(Command::new("XREAD"), &streams);
        let reply = in_background(self.store.command(first, command, self.store.deadline())).await;
        let found = reply.and_then(|reply| NewEntries::parse(&reply, streams.keys().copied()));
        found.is_ok_and(|found| found.streams() == streams.len())
    }

    /// Gives how many workers' waits it ended.
    fn deliver(&self, new: &NewEntries) -> usize {
        let (mut waiters, mut ended) = (self.waiters.lock(), 0);
        for waiter in std::mem::take(&mut *waiters) {
            match new.news_for(&waiter.position) {
                News::Nothing if Instant::now() < waiter.until => waiters.push(waiter),
                news => {
                    ended += 1;
                    let _ = waiter.news.send(news);
                }
            }
        }
        ended
    }
}
