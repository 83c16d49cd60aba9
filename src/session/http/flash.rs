//! Messages that are shown once.

use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::Session;
use crate::{Result, session::RequestSession};

const KEY: &str = "cloakroom.flash";
/// Past this the oldest are dropped, so that messages that are never shown cannot fill a session.
const MAX_MESSAGES: usize = 100;

impl Session {
    /// Queues a message for a later request: text, or any type of the app's own. At most 100 wait.
    pub async fn flash(&self, message: impl Serialize) -> Result<()> {
        let message: Value =
            RequestSession::encode(KEY, &message)?.borrowed().decode("the message")?;
        let push = |queued: Option<Vec<Value>>| {
            let mut queued = queued.unwrap_or_default();
            queued.push(message.clone());
            queued.split_off(queued.len().saturating_sub(MAX_MESSAGES))
        };
        self.update(KEY, push).await.map(drop)
    }

    /// Takes the queued messages, oldest first. Of parallel requests, only one gets each.
    pub async fn take_flashes<T: DeserializeOwned>(&self) -> Result<Vec<T>> {
        Ok(self.take(KEY).await?.unwrap_or_default())
    }
}
