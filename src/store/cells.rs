//! The store's single operations on cells.

use bytes::Bytes;
use futures_util::{FutureExt, future::Either};
use tokio::time::Instant;

use super::{
    Cell, Durability, Snapshot, Store, Written,
    cell::{HEADER_LEN, Write},
    handle::check_length,
    replay::{Checkpoint, Replayer},
};
use crate::{Key, Result};

impl Store {
    /// Reads `key` as it is at some moment during the call. Concurrent reads share a command.
    pub(crate) async fn read(&self, key: &Key, deadline: Instant) -> Result<Snapshot> {
        check_length(key)?;
        let checkpoint = self.checkpoint();
        let value = match &self.0.redis {
            Some(redis) => redis.get(key, deadline).await?,
            None => self.0.backend.read(key, deadline).await?,
        };
        let found = Snapshot::decode(key, value)?;
        match self.replay_due(key, checkpoint) {
            None => Ok(found),
            Some(replayer) => Box::pin(replayer.repair(key, found, deadline)).await,
        }
    }

    /// Reads the cell at `key` with its payload cut to `length` bytes. The rest is not sent.
    pub(crate) async fn read_head(
        &self,
        key: &Key,
        length: usize,
        deadline: Instant,
    ) -> Result<Option<Cell>> {
        check_length(key)?;
        if let Some(redis) = &self.0.redis {
            let checkpoint = self.checkpoint();
            let head = redis.get_head(key, HEADER_LEN + length, deadline).await?;
            if self.replay_due(key, checkpoint).is_none() {
                return Ok(Snapshot::decode(key, head)?.into_cell());
            }
        }
        let mut cell = Box::pin(self.read(key, deadline)).await?.into_cell();
        cell.iter_mut().for_each(|cell| cell.payload.truncate(length));
        Ok(cell)
    }

    /// Reads `key` only if it is no longer as `known`, so that watching a large cell is cheap.
    pub(crate) async fn read_if_changed(
        &self,
        key: &Key,
        known: &Snapshot,
        deadline: Instant,
    ) -> Result<Option<Snapshot>> {
        let checkpoint = self.checkpoint();
        let changed = self.apply(known.check(key), deadline).await?;
        let changed = changed.map(|value| Snapshot::decode(key, value)).transpose()?;
        let Some(replayer) = self.replay_due(key, checkpoint) else { return Ok(changed) };
        let found = changed.unwrap_or_else(|| known.clone());
        let current = Box::pin(replayer.repair(key, found, deadline)).await?;
        Ok((!current.is_same_as(known)).then_some(current))
    }

    /// Stores `cell`, or deletes on `None`, if `key` is still as `expected`.
    pub(crate) async fn write(
        &self,
        key: &Key,
        expected: &Snapshot,
        cell: Option<Cell>,
        durability: Durability,
        deadline: Instant,
    ) -> Result<Written> {
        let checkpoint = self.checkpoint();
        if self.replay_due(key, checkpoint).is_some() {
            // What the caller read long ago may be just what has come back.
            Box::pin(self.read(key, deadline)).await?;
        }
        let (write, after) = expected.replace(key, cell, durability);
        let Some(current) = self.apply(write, deadline).await? else {
            return Ok(Written::Done(after));
        };
        let current = Snapshot::decode(key, current)?;
        Ok(Written::Conflict(match self.replay_due(key, checkpoint) {
            None => current,
            Some(replayer) => Box::pin(replayer.repair(key, current, deadline)).await?,
        }))
    }

    /// Gives the key's value if it is not the expected one.
    pub(super) fn apply(
        &self,
        write: Write,
        deadline: Instant,
    ) -> impl Future<Output = Result<Option<Bytes>>> {
        match (check_length(&write.key), &self.0.redis) {
            (Ok(()), Some(redis)) => Either::Left(redis.apply(write, deadline)),
            (Ok(()), None) => Either::Right(self.0.backend.write(write, deadline)),
            (Err(error), _) => Either::Right(std::future::ready(Err(error)).boxed()),
        }
    }

    fn checkpoint(&self) -> Option<Checkpoint> {
        self.0.replayer.as_deref().map(Replayer::checkpoint)
    }

    /// The replayer, if `key` may have shown a state since `checkpoint` that this instance undid.
    fn replay_due(&self, key: &Key, checkpoint: Option<Checkpoint>) -> Option<&Replayer> {
        let (replayer, checkpoint) = self.0.replayer.as_deref().zip(checkpoint)?;
        (!replayer.has_held_since(checkpoint) && replayer.has_rules(key)).then_some(replayer)
    }
}
