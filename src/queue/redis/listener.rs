//! Waiting for jobs, on a connection of the worker's own.

use std::time::Duration;

use async_trait::async_trait;

use super::{keys::Keys, reply};
use crate::{
    Result, Store,
    queue::backend::{EntryId, Listener, Wakeup},
    store::{BlockingReader, Command, Reply},
};

/// The longest that a worker goes without looking for waiting and for delayed jobs.
pub(super) const POLL: Duration = Duration::from_secs(5);

pub(super) struct StreamListener {
    reader: BlockingReader,
    keys: Keys,
    last_wakeup: EntryId,
}

impl StreamListener {
    pub(super) fn new(store: Store, keys: Keys) -> Self {
        Self { reader: BlockingReader::new(store), keys, last_wakeup: EntryId::default() }
    }
}

#[async_trait]
impl Listener for StreamListener {
    async fn wait(&mut self, last_taken: EntryId) -> Result<Wakeup> {
        let Keys { ready, wakeup, .. } = &self.keys;
        // After a failure the stream may be a new one, on another server, so the id is forgotten.
        let last_wakeup = std::mem::take(&mut self.last_wakeup);
        let command = Command::new("XREAD").arg("COUNT").arg("1");
        let command = command.arg("BLOCK").number(POLL.as_millis() as u64);
        let command = command.arg("STREAMS").arg(ready.bytes().clone()).arg(wakeup.bytes().clone());
        let command = command.arg(last_taken.to_string()).arg(last_wakeup.to_string());
        let streams = self.reader.read(ready, command, POLL).await?;

        let wakeups = streams.items().iter().find_map(|stream| stream.field(wakeup.as_str()));
        let new = reply::list(wakeups.unwrap_or(&Reply::Nil), reply::entry)?.pop();
        self.last_wakeup = new.as_ref().map_or(last_wakeup, |entry| entry.id);
        Ok(if new.is_some() { Wakeup::WaitingAndDelayed } else { Wakeup::Waiting })
    }
}
