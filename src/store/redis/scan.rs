//! Walking the keys of every master.

use bytes::Bytes;
use futures_util::{Stream, stream::try_unfold};
use tokio::time::Instant;

use super::{
    Redis,
    command::{Command, Reply},
    fault::Fault,
    operation::{Attempt, Operation},
};
use crate::{Key, Result};

/// How many keys Redis looks at for one page, which keeps it busy for about a millisecond.
const PAGE: u64 = 1000;

impl Redis {
    /// The keys that match `pattern`, a page for each command. A key may come more than once.
    ///
    /// A cursor means nothing to another server, so a failover is an error and not a retry.
    pub(in crate::store) fn pages(
        &self,
        pattern: String,
    ) -> impl Stream<Item = Result<Vec<Bytes>>> + Send + use<> {
        let (pattern, timeout) = (Bytes::from(pattern), self.timeout);
        try_unfold((self.tracker.router.masters(), 0), move |(mut masters, cursor)| {
            let scan = Command::new("SCAN").number(cursor).arg("MATCH").arg(pattern.clone());
            let scan = Operation::Command(scan.arg("COUNT").number(PAGE));
            async move {
                let Some(master) = masters.last() else { return Ok(None) };
                let page = master.submit(scan, Attempt::First, Instant::now() + timeout).await;
                let (cursor, keys) = page
                    .and_then(|page| parse(&page).ok_or(Fault::Unexpected))
                    .map_err(|fault| fault.into_error(master.address()))?;
                if cursor == 0 {
                    masters.pop();
                }
                Ok(Some((keys, (masters, cursor))))
            }
        })
    }

    /// Gives `visit` each page of the keys that match `pattern`.
    pub(crate) async fn scan(&self, pattern: &str, mut visit: impl FnMut(&[Reply])) -> Result<()> {
        use futures_util::TryStreamExt;
        let mut pages = std::pin::pin!(self.pages(pattern.to_owned()));
        while let Some(keys) = pages.try_next().await? {
            visit(&keys.into_iter().map(Reply::Bytes).collect::<Vec<_>>());
        }
        Ok(())
    }

    /// The bytes that `key` takes, unless it has gone.
    pub(crate) async fn memory_of(&self, key: Bytes) -> Result<Option<u64>> {
        let usage = Command::new("MEMORY").arg("USAGE").arg(key.clone());
        let deadline = Instant::now() + self.timeout;
        Ok(self.command(&Key::foreign(key), usage, deadline).await?.number())
    }
}

fn parse(page: &Reply) -> Option<(u64, Vec<Bytes>)> {
    let [cursor, Reply::Array(keys)] = page.items() else { return None };
    Some((cursor.number()?, keys.iter().cloned().map(Reply::into_bytes).collect::<Option<_>>()?))
}
