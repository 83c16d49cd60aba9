//! Asking the store whether a session still stands, whatever its request has read before.

use super::{DeviceId, Digest, SessionRepository, repository::Found};
use crate::{Result, clock::Timestamp};

impl SessionRepository {
    /// The absolute limit of the session at `digest`, if it is live and still on `device`.
    pub(crate) async fn confirm(
        &self,
        digest: Digest,
        device: DeviceId,
    ) -> Result<Option<Timestamp>> {
        let Found::Live(loaded) = self.read(digest).await? else { return Ok(None) };
        // A revocation reaches the user's index before it reaches the session.
        Ok(match self.check(loaded).await? {
            Found::Live(loaded) if loaded.record.device == device => {
                Some(loaded.record.lifetime.limit)
            }
            _ => None,
        })
    }
}
