//! Waiting for jobs: on a connection of the worker's own, or with the others once it is idle.

use std::{slice, sync::Arc, time::Duration};

use async_trait::async_trait;
use tokio::time::Instant;

use super::{
    keys::Keys,
    reader::{LONGEST_SILENCE, News, Position, Reader},
    shared_read::SharedRead,
};
use crate::{
    Result, Store,
    queue::backend::{EntryId, Listener, Wakeup},
};

/// A wait ends after this long, in case a stream was made again with ids that the read passes over.
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

pub(super) struct StreamListener {
    own: Reader,
    shared: Option<Arc<SharedRead>>,
    keys: Keys,
    last_wakeup: Option<EntryId>,
    last_news: Option<Instant>,
}

impl StreamListener {
    pub(super) fn new(store: Store, keys: Keys) -> Self {
        let shared = SharedRead::of(&store);
        Self { own: Reader::new(store), shared, keys, last_wakeup: None, last_news: None }
    }

    async fn read(&mut self, position: Position, until: Instant) -> Result<News> {
        // Joining the shared read restarts it, which a worker with steady work would do too often.
        let is_idle = self.last_news.is_none_or(|at| at.elapsed() >= LONGEST_SILENCE);
        let may_share = is_idle && position.last_wakeup != EntryId::default();
        if let Some(shared) = self.shared.as_ref().filter(|shared| may_share && shared.is_useful())
        {
            self.own.close();
            return Ok(shared.wait(position, until).await);
        }
        let new = self.own.read(slice::from_ref(&position)).await?;
        Ok(new.map_or(News::Unknown, |new| new.news_for(&position)))
    }
}

#[async_trait]
impl Listener for StreamListener {
    async fn wait(&mut self, last_taken: EntryId) -> Result<Wakeup> {
        // After a failure the stream may be a new one, on another server, so the id is forgotten.
        let known = self.last_wakeup.take();
        let position = Position {
            keys: self.keys.clone(),
            last_taken,
            last_wakeup: known.unwrap_or_default(),
        };
        let until = Instant::now() + LONGEST_WAIT;
        let (wakeup, last_wakeup) = loop {
            match self.read(position.clone(), until).await? {
                News::Nothing if Instant::now() < until => {}
                News::Nothing => break (Wakeup::Routine, known),
                News::Job => break (Wakeup::Waiting, known),
                News::Wakeup(id) => break (Wakeup::WaitingAndDelayed, Some(id)),
                News::Unknown => break (Wakeup::WaitingAndDelayed, None),
            }
        };
        // The first wakeup that a worker reads is an old one.
        if wakeup != Wakeup::Routine && known.is_some() {
            self.last_news = Some(Instant::now());
        }
        self.last_wakeup = last_wakeup;
        Ok(wakeup)
    }
}
