//! What the crate's other layers and extractors ask of a request's session.

use super::Session;
use crate::{
    Result,
    session::{id::Digest, request::RequestSession},
};

/// What the token issuer asks.
#[cfg(feature = "token")]
impl Session {
    /// Who is signed in and the session's absolute limit, once the store has said again that the
    /// session stands.
    pub(crate) async fn confirm(
        &self,
    ) -> Result<Option<(crate::SignedIn, crate::clock::Timestamp)>> {
        let Some(loaded) = self.request().await?.live().await? else { return Ok(None) };
        let confirmed =
            crate::session::lookup::check_now(&self.0.request.sessions, &loaded).await?;
        Ok(confirmed.live().and_then(|now| {
            Some((crate::SignedIn::of(now, &self.0.sessions)?, now.record.lifetime.limit))
        }))
    }
}

/// What the admission layer asks.
#[allow(dead_code, reason = "that layer is a feature")]
impl Session {
    /// The ids that the request claims to have. Nothing says that they were ever issued.
    pub(crate) fn claimed_ids(&self) -> impl Iterator<Item = Digest> {
        self.0.request.presented.iter().map(|presented| presented.id.digest)
    }

    /// The id that the client will hold after `response`, if it is known to be a real one.
    pub(crate) fn id_after<B>(
        &self,
        response: &http::Response<B>,
    ) -> impl Future<Output = Result<Option<Digest>>> + use<'_, B> {
        // A failed request's pending changes are dropped, so they lead to no new id.
        let has_failed = crate::response::has_failed(response);
        async move {
            if !has_failed && self.request().await?.will_have_id() {
                return Ok(Some(self.0.request.final_id()));
            }
            Ok(self.0.request.known().map(|loaded| loaded.id().digest))
        }
    }
}

/// What the rate limit's layer asks.
#[allow(dead_code, reason = "that layer is a feature")]
impl Session {
    /// Where the session is kept, if the request came with an id.
    pub(crate) fn place(&self) -> Option<(&crate::Store, crate::Key)> {
        let RequestSession { sessions, presented, .. } = &self.0.request;
        Some((&sessions.store, sessions.cell(presented.first()?.id.cell).key))
    }

    /// Like [`user`](Self::user), but a failure does not make the response a 503.
    pub(crate) async fn try_user(&self) -> Result<Option<String>> {
        Ok(self.0.request.try_live().await?.and_then(|loaded| loaded.record.user.clone()))
    }
}
