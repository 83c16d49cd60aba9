//! The layer and its service.

use std::{
    fmt,
    future::ready,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use axum_core::{
    BoxError,
    body::Body,
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{Request, StatusCode};
use tower_layer::Layer;
use tower_service::Service;

use super::{AdmissionLayerBuilder, known_sessions::KnownSessions, slots::Slots};
use crate::{Session, Sessions, response::retry_after};

/// Under overload, serves visitors who have a session and answers 503 to the rest.
///
/// The session layer must be outside this one. Clones share the count of requests and the filter.
///
/// ```
/// use axum::{Router, routing::get};
/// use cloakroom::{Sessions, Store, admission::AdmissionLayer};
///
/// # fn main() -> cloakroom::Result<()> {
/// let sessions = Sessions::builder(Store::memory()).build()?;
/// let admission = AdmissionLayer::builder(&sessions).busy_at(200).max_in_flight(400).build()?;
/// let app: Router = Router::new().route("/", get("hello")).layer(admission).layer(sessions.layer());
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct AdmissionLayer {
    pub(super) slots: Arc<Slots>,
    pub(super) known_sessions: Arc<KnownSessions>,
    pub(super) retry_after: Duration,
}

impl AdmissionLayer {
    /// Starts a layer that knows the visitors of `sessions`, and merges through their store.
    pub fn builder(sessions: &Sessions) -> AdmissionLayerBuilder {
        AdmissionLayerBuilder::new(sessions)
    }

    /// How many requests are inside the layer now. Watch it to choose the limits.
    pub fn in_flight(&self) -> usize {
        self.slots.in_flight()
    }

    fn refusal(&self) -> Response {
        let text = "We are very busy. Try again in a moment.";
        (StatusCode::SERVICE_UNAVAILABLE, retry_after(self.retry_after), text).into_response()
    }
}

impl<S> Layer<S> for AdmissionLayer {
    type Service = AdmissionService<S>;

    fn layer(&self, inner: S) -> Self::Service {
        AdmissionService { inner, layer: self.clone() }
    }
}

impl fmt::Debug for AdmissionLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AdmissionLayer").field("slots", &self.slots).finish_non_exhaustive()
    }
}

/// The service that [`AdmissionLayer`] wraps around another.
#[derive(Clone, Debug)]
pub struct AdmissionService<S> {
    inner: S,
    layer: AdmissionLayer,
}

impl<S, In, Out> Service<Request<In>> for AdmissionService<S>
where
    S: Service<Request<In>, Response = http::Response<Out>>,
    S::Future: Send + 'static,
    S::Error: Send + 'static,
    Out: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<Response, S::Error>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        let AdmissionLayer { slots, known_sessions, .. } = &self.layer;
        let session = match Session::of(request.extensions()) {
            Ok(session) => session,
            Err(error) => return Box::pin(ready(Ok(error.into_response()))),
        };
        // Not in `build()`, which may be called outside a runtime.
        known_sessions.note_request(slots);
        let Some(slot) = slots.take(|| session.claimed_ids().any(|id| known_sessions.knows(id)))
        else {
            return Box::pin(ready(Ok(self.layer.refusal())));
        };
        let (session, known_sessions) = (session.clone(), known_sessions.clone());
        let handling = self.inner.call(request);
        Box::pin(async move {
            let _slot = slot;
            let response = handling.await?.map(Body::new);
            match session.id_after(&response).await {
                Ok(Some(id)) => known_sessions.add(id),
                Ok(None) => {}
                // The session layer would have failed on the same changes.
                Err(error) => return Ok(error.into_response()),
            }
            Ok(response)
        })
    }
}
