//! Reads that block their connection, and so must stay off the store's shared ones.

use std::time::Duration;

use super::{Command, Reply, Store, redis::BlockingConnection};
use crate::{Key, Result};

/// Sends blocking reads over a connection that opens on first use and closes on drop.
pub(crate) struct BlockingReader(Store, BlockingConnection);

impl BlockingReader {
    pub(crate) fn new(store: Store) -> Self {
        Self(store, BlockingConnection::default())
    }

    /// Sends `command`, which blocks for at most `wait`, to the master of `key`.
    ///
    /// If the key gets another master meanwhile, the reply is `Nil`, as if the time had run out.
    /// The command must change nothing, since its reply may be dropped. Cancelling the call closes
    /// the connection.
    pub(crate) async fn read(
        &mut self,
        key: &Key,
        command: Command,
        wait: Duration,
    ) -> Result<Reply> {
        self.1.read(self.0.redis()?, key, command, wait + self.0.timeout()).await
    }
}
