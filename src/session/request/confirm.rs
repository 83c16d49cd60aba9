//! Who is signed in now, rather than when the request began.

use super::{RequestSession, access::Identity};
use crate::{Result, clock::Timestamp};

impl RequestSession {
    /// The session's identity and absolute limit, once the store has said again that it stands.
    pub(crate) async fn confirm(&self) -> Result<Option<(Identity, Timestamp)>> {
        let Some(identity) = self.identity().await? else { return Ok(None) };
        let Some(digest) = self.state.lock().await.loaded().map(|loaded| loaded.digest) else {
            return Ok(None);
        };
        Ok(self.repository.confirm(digest, identity.device).await?.map(|limit| (identity, limit)))
    }
}
