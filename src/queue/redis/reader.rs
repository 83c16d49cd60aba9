//! One blocking read of the streams of one or more queues.

use std::{collections::BTreeMap, time::Duration};

use tokio::time::Instant;

use super::{keys::Keys, reply};
use crate::{
    Key, Result, Store,
    queue::backend::EntryId,
    store::{BlockingReader, Command, Reply},
};

/// How long a read blocks, and a connection may go unused. Some networks forget one after 45 s.
pub(super) const LONGEST_SILENCE: Duration = Duration::from_secs(43);
/// Redis's clock and ours may disagree by this much on when a read's time is up.
const CLOCK_SLACK: Duration = Duration::from_secs(1);

/// How far a worker has read in its queue's two streams.
#[derive(Clone)]
pub(super) struct Position {
    pub(super) keys: Keys,
    pub(super) last_taken: EntryId,
    pub(super) last_wakeup: EntryId,
}

/// What a read means for one worker.
pub(super) enum News {
    Nothing,
    Job,
    Wakeup(EntryId),
    /// The read was cut short, as by a failover, so anything may have happened.
    Unknown,
}

/// The first new entry of each stream that has one.
#[derive(Default)]
pub(super) struct NewEntries(BTreeMap<Key, EntryId>);

impl NewEntries {
    pub(super) fn parse<'a>(streams: &Reply, keys: impl Iterator<Item = &'a Key>) -> Result<Self> {
        let mut new = BTreeMap::new();
        for key in keys {
            let entries = streams.items().iter().find_map(|stream| stream.field(key.as_str()));
            let entry = reply::list(entries.unwrap_or(&Reply::Nil), reply::entry)?.pop();
            new.extend(entry.map(|entry| (key.clone(), entry.id)));
        }
        Ok(Self(new))
    }

    pub(super) fn streams(&self) -> usize {
        self.0.len()
    }

    pub(super) fn news_for(&self, position: &Position) -> News {
        let after = |key, last| self.0.get(key).copied().filter(|id| *id > last);
        let job = after(&position.keys.ready, position.last_taken);
        match (after(&position.keys.wakeup, position.last_wakeup), job) {
            (Some(id), _) => News::Wakeup(id),
            (None, Some(_)) => News::Job,
            (None, None) => News::Nothing,
        }
    }
}

/// Ends `command` with the streams, and the id after which to read in each.
pub(super) fn from_streams(command: Command, streams: &BTreeMap<&Key, EntryId>) -> Command {
    let command = command.arg("COUNT").arg("1").arg("STREAMS");
    let command = streams.keys().map(|key| key.bytes().clone()).fold(command, Command::arg);
    streams.values().map(EntryId::to_string).fold(command, Command::arg)
}

pub(super) struct Reader {
    store: Store,
    /// With the time of its last reply.
    connection: Option<(BlockingReader, Instant)>,
}

impl Reader {
    pub(super) fn new(store: Store) -> Self {
        Self { store, connection: None }
    }

    pub(super) fn close(&mut self) {
        self.connection = None;
    }

    /// Waits for an entry after any of the positions. Gives `None` if the wait was cut short.
    pub(super) async fn read(&mut self, positions: &[Position]) -> Result<Option<NewEntries>> {
        let mut streams = BTreeMap::new();
        for Position { keys, last_taken, last_wakeup } in positions {
            for (key, id) in [(&keys.ready, *last_taken), (&keys.wakeup, *last_wakeup)] {
                streams.entry(key).and_modify(|least| *least = id.min(*least)).or_insert(id);
            }
        }
        let Some(first) = streams.keys().next() else { return Ok(None) };
        let command = Command::new("XREAD").arg("BLOCK").number(LONGEST_SILENCE.as_millis() as u64);

        // A busy worker leaves its connection unused, and a forgotten one would swallow the read.
        let recent = self.connection.take().filter(|(_, used)| used.elapsed() < LONGEST_SILENCE);
        let mut connection =
            recent.map_or_else(|| BlockingReader::new(self.store.clone()), |(recent, _)| recent);
        let sent = Instant::now();
        let reply =
            connection.read(first, from_streams(command, &streams), LONGEST_SILENCE).await?;
        self.connection = Some((connection, Instant::now()));

        if reply.items().is_empty() && sent.elapsed() + CLOCK_SLACK < LONGEST_SILENCE {
            return Ok(None);
        }
        NewEntries::parse(&reply, streams.into_keys()).map(Some)
    }
}
