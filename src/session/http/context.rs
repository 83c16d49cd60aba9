//! Everything about one request's session.

use std::sync::Arc;

use http::{HeaderMap, Method};

use super::{Sessions, cookie::values_of, transport::Channel};
use crate::{
    Error, Result,
    session::{
        compat::tower_sessions::Bridge,
        id::Digest,
        record::{Expiry, Scope},
        repository::SessionRepository,
        request::{Delivery, Origin, PresentedId, PresentedIds, RequestSession},
    },
};

/// What the layer, the extractors and the tower session of one request share.
pub(in crate::session) struct Context {
    pub(in crate::session) request: RequestSession,
    pub(in crate::session) bridge: Bridge,
    pub(super) sessions: Sessions,
    pub(super) channel: Channel,
    pub(super) is_head: bool,
    /// The session that an outer layer gave the request.
    pub(super) outer: Option<Arc<Context>>,
}

impl Context {
    /// The context of a request, and its tower session.
    pub(super) fn new(
        sessions: Sessions,
        method: &Method,
        headers: &HeaderMap,
        outer: Option<Arc<Self>>,
    ) -> (Arc<Self>, tower_sessions::Session) {
        let (channel, mut presented) = sessions.0.transport.read(headers);
        if let (Channel::Cookie, Some(import)) = (channel, &sessions.0.repository.import) {
            presented.extend(
                values_of(&import.cookie_name, headers).find_map(|value| import.read(value)),
            );
        }
        let context = Arc::new(Self {
            request: request_session(&sessions, presented, Delivery::WithResponse),
            bridge: Bridge::default(),
            sessions,
            channel,
            is_head: method == Method::HEAD,
            outer,
        });
        let tower = Bridge::attach(&context, || claimed_id(&context.request.presented));
        (context, tower)
    }

    /// A context that belongs to no request.
    pub(super) fn alone(sessions: Sessions, presented: PresentedIds, delivery: Delivery) -> Self {
        Self {
            request: request_session(&sessions, presented, delivery),
            bridge: Bridge::default(),
            sessions,
            channel: Channel::Cookie,
            is_head: false,
            outer: None,
        }
    }

    /// Stores what is pending in any interface.
    pub(in crate::session) async fn save(&self) -> Result<()> {
        self.bridge.pull().await?;
        self.request.writer().await.save().await
    }

    pub(in crate::session) async fn logout(&self) -> Result<()> {
        // Nothing that is wrong with the attributes may stand in the way.
        let _ = self.bridge.pull().await;
        self.request.writer().await.logout().await?;
        self.bridge.after_logout().await;
        Ok(())
    }
}

/// What tower-sessions' `expiry` comes to under the app's settings. `None` is their default.
pub(in crate::session) fn expiry_from(
    sessions: &SessionRepository,
    expiry: Option<tower_sessions::Expiry>,
) -> Expiry {
    let timeouts = sessions.policy.timeouts;
    match expiry {
        Some(tower_sessions::Expiry::OnSessionEnd) if sessions.policy.has_persistent_cookie => {
            Expiry::Custom { idle: timeouts.idle, absolute: timeouts.absolute }
        }
        expiry => Expiry::from_tower(expiry, sessions.store.now()),
    }
}

pub(in crate::session) fn log_lost_change(error: Error) {
    tracing::error!(%error, "a change to a session, made after its response, could not be stored");
}

fn request_session(
    sessions: &Sessions,
    presented: PresentedIds,
    delivery: Delivery,
) -> RequestSession {
    let repository = sessions.0.repository.clone();
    let scope = repository.policy.scope.unwrap_or(Scope::ANY);
    RequestSession::new(repository, presented, scope, delivery)
}

/// What the tower session's id is made from before the session has been read.
fn claimed_id(presented: &[PresentedId]) -> Option<Digest> {
    match presented {
        [] => None,
        [only] | [only, PresentedId { origin: Origin::Imported(_), .. }] => Some(only.id.digest),
        // It is not known yet which is live, and a dead one may be shared with other clients.
        several => {
            Some(Digest::of(&several.iter().flat_map(|sent| sent.id.digest.0).collect::<Vec<_>>()))
        }
    }
}
