//! What the admission and rate limit layers may ask of sessions.

use super::Session;
use crate::{Result, Store};
#[cfg(feature = "admission")]
use crate::{Sessions, session::Digest};

#[cfg(feature = "admission")]
impl Sessions {
    pub(crate) fn store_and_idle_timeout(&self) -> (Store, std::time::Duration) {
        let repository = &self.0.repository;
        (repository.store.clone(), repository.policy.timeouts.idle)
    }
}

#[cfg(feature = "admission")]
impl Session {
    pub(crate) fn claimed_ids(&self) -> impl Iterator<Item = Digest> {
        self.0.visit.claimed()
    }

    /// The id that the client will hold after `response`, if it is known to be a real one.
    pub(crate) fn id_after<B>(
        &self,
        response: &http::Response<B>,
    ) -> impl Future<Output = Result<Option<Digest>>> + use<'_, B> {
        // A failed request's pending changes are dropped, so they lead to no new id.
        let has_failed = crate::response::has_failed(response);
        async move {
            if !has_failed && let Some(id) = self.visit().await?.upcoming().await {
                return Ok(Some(id));
            }
            Ok(self.0.visit.proven().await)
        }
    }
}

#[cfg(feature = "limit")]
impl Session {
    /// Where the session is kept, if the request came with an id.
    pub(crate) fn place(&self) -> Option<(&Store, crate::Key)> {
        Some((&self.0.visit.repository.store, self.0.visit.first_key()?))
    }

    /// Like [`user`](Self::user), but a failure does not make the response a 503.
    pub(crate) async fn try_user(&self) -> Result<Option<String>> {
        self.0.visit.try_user().await
    }
}
