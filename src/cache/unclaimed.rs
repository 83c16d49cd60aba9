//! Loading without the store, as in an outage.
//!
//! Nothing then tells of a change to the row, so a caller shares only a load that began after it
//! arrived.

use serde::{Serialize, de::DeserializeOwned};

use super::{flight::Outcome, generation::Generation, permits, shared::Shared};
use crate::{Error, Result, load::LoadError};

/// The callers who load one key with no claim, one at a time. Holds the last load.
pub(super) type Queue = tokio::sync::Mutex<Option<Load>>;

pub(super) struct Load {
    /// It may be shared only with callers who arrived before this tick.
    began: u64,
    /// `None` if the load failed.
    outcome: Option<Outcome>,
}

impl Shared {
    pub(super) async fn load_unclaimed<T, E, F>(
        &self,
        id: &str,
        arrived: u64,
        loader: impl FnOnce() -> F,
    ) -> Result<Option<T>, LoadError<E>>
    where
        T: Serialize + DeserializeOwned,
        F: Future<Output = Result<Option<T>, E>>,
    {
        // The filter may be in another store, which still answers.
        if !self.may_exist(id).await {
            return Ok(None);
        }
        // A new deadline, since the store's timeout is not the other loads' fault.
        let deadline = self.patience();
        let load = async move {
            let value = self.load(self.permit(deadline).await?, Vec::new(), loader).await?;
            Ok(self.encode(value, Generation::default()))
        };
        // The head of the queue may be waiting for the permit of this caller's own loader.
        if permits::is_nested() {
            return load.await.map(|(value, _)| value);
        }
        let queue = self.queues.join(id.to_owned());
        let mut last = self.wait(deadline, queue.lock()).await?;
        if let Some(shared) = last.as_ref().filter(|load| load.began > arrived) {
            let outcome = shared.outcome.clone().ok_or_else(|| {
                let table = &self.table;
                Error::unavailable(format!("a load of `{table}` that this call shared failed"))
            })?;
            drop(last);
            if let Outcome::Row(row) = outcome
                && let Ok(value) = row.decode()
            {
                return Ok(value);
            }
            return load.await.map(|(value, _)| value);
        }
        let began = self.tick();
        let loaded = load.await;
        let outcome = loaded.as_ref().ok().map(|(_, encoded)| Outcome::from(encoded));
        *last = Some(Load { began, outcome });
        loaded.map(|(value, _)| value)
    }
}
