//! Walking the keys of every master.

use bytes::Bytes;
use tokio::time::Instant;

use super::{Command, Node, Op, Redis, Reply};
use crate::{Error, Result};

impl Redis {
    /// Gives `visit` each page of the keys that match `pattern`.
    pub(crate) async fn scan(&self, pattern: &str, mut visit: impl FnMut(&[Reply])) -> Result<()> {
        // A cursor means nothing to another server, so a failover is an error, not a retry.
        for master in self.shared.router.masters() {
            let mut cursor = 0;
            loop {
                let scan = Command::new("SCAN").number(cursor).arg("MATCH").arg(pattern.to_owned());
                let reply = self.ask(&master, scan.arg("COUNT").number(1000)).await?;
                let unexpected = || Error::unavailable("Redis gave an unexpected reply to SCAN");
                let [next, keys] = reply.items() else { return Err(unexpected()) };
                visit(keys.items());
                cursor = next.number().ok_or_else(unexpected)?;
                if cursor == 0 {
                    break;
                }
            }
        }
        Ok(())
    }

    /// The bytes that `key` takes, unless it has gone.
    pub(crate) async fn memory_of(&self, key: Bytes) -> Result<Option<u64>> {
        let route = crate::Key::foreign(key.clone());
        let usage = Command::new("MEMORY").arg("USAGE").arg(key);
        Ok(self
            .run(&route, Instant::now() + self.timeout, || Op::Command(usage.clone()))
            .await?
            .number())
    }

    async fn ask(&self, master: &Node, command: Command) -> Result<Reply> {
        let reply = master.submit(Op::Command(command), false, Instant::now() + self.timeout).await;
        reply.map_err(|fault| fault.into_error(master.address()))
    }
}
