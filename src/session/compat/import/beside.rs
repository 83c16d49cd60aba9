//! The first step of a rolling migration: the old layer and ours, side by side.

use std::{
    fmt,
    future::poll_fn,
    task::{self, Poll},
};

use axum_core::response::{IntoResponse, Response};
use futures_util::future::BoxFuture;
use http::Request;
use tower_layer::Layer;
use tower_service::Service;

use super::OldStore;
use crate::{
    Error, Result, Sessions,
    session::{
        record::Scope,
        request::{Delivery, PresentedIds, RequestSession},
    },
};

/// An app's old session layer beside its new one. Make it with [`Sessions::beside`].
#[derive(Clone)]
pub struct BesideLayer<New, Old> {
    sessions: Sessions,
    new: New,
    old: Old,
}

impl Sessions {
    /// The layer for the first step of a rolling migration from tower-sessions. It can run beside
    /// instances that have only the old layer, and beside those that [import](crate::Import).
    ///
    /// A request that has one of these sessions goes through `new`. Any other goes through the
    /// layer that `old` makes from the store that it is given, so old sessions stay where they
    /// are and new visitors get one too. Handlers must keep to `tower_sessions::Session` and
    /// axum-login. It fails if the builder was given no import.
    ///
    /// ```
    /// use cloakroom::{Import, Sessions, Store, tower_sessions::{MemoryStore, SessionManagerLayer}};
    ///
    /// let import = Import::new(MemoryStore::default(), "id");
    /// let sessions = Sessions::builder(Store::memory()).import(import).build()?;
    /// let layer = sessions.beside(sessions.layer(), SessionManagerLayer::new)?;
    /// let app: axum::Router = axum::Router::new().layer(layer);
    /// # Ok::<_, cloakroom::Error>(())
    /// ```
    pub fn beside<New, Old>(
        &self,
        new: New,
        old: impl FnOnce(OldStore) -> Old,
    ) -> Result<BesideLayer<New, Old>> {
        let sessions = self.0.repository.clone();
        let import = sessions.import.as_ref().ok_or_else(|| {
            Error::config("`beside` needs the old store: give the builder an `import`")
        })?;
        import.put_beside_old_layer();
        let old = old(OldStore { import: import.clone(), sessions });
        Ok(BesideLayer { sessions: self.clone(), new, old })
    }
}

impl<S: Clone, New: Layer<S>, Old: Layer<S>> Layer<S> for BesideLayer<New, Old> {
    type Service = BesideService<New::Service, Old::Service>;

    fn layer(&self, inner: S) -> Self::Service {
        let (new, old) = (self.new.layer(inner.clone()), self.old.layer(inner));
        BesideService { sessions: self.sessions.clone(), new, old }
    }
}

/// The service that [`BesideLayer`] makes.
#[derive(Clone)]
pub struct BesideService<New, Old> {
    sessions: Sessions,
    new: New,
    old: Old,
}

impl<New, Old, In> Service<Request<In>> for BesideService<New, Old>
where
    New: Service<Request<In>, Response: IntoResponse, Future: Send> + Clone + Send + 'static,
    Old: Service<Request<In>, Response: IntoResponse, Future: Send, Error = New::Error>,
    Old: Clone + Send + 'static,
    In: Send + 'static,
{
    type Response = Response;
    type Error = New::Error;
    type Future = BoxFuture<'static, Result<Response, New::Error>>;

    /// Which of the two must be ready is known only once the request has come.
    fn poll_ready(&mut self, _: &mut task::Context<'_>) -> Poll<Result<(), New::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        let Self { sessions, new, old } = self.clone();
        let (_, presented) = sessions.0.transport.read(request.headers());
        Box::pin(async move {
            match is_ours(sessions, presented).await {
                true => call(new, request).await,
                false => call(old, request).await,
            }
        })
    }
}

/// If the store cannot say, our layer answers for that, and only on routes that use the session.
async fn is_ours(sessions: Sessions, presented: PresentedIds) -> bool {
    let repository = sessions.0.repository.clone();
    let request = RequestSession::new(repository, presented, Scope::ANY, Delivery::WithResponse);
    request.is_known().await.unwrap_or(true)
}

async fn call<S, In>(mut service: S, request: Request<In>) -> Result<Response, S::Error>
where
    S: Service<Request<In>, Response: IntoResponse>,
{
    poll_fn(|cx| service.poll_ready(cx)).await?;
    service.call(request).await.map(IntoResponse::into_response)
}

impl<New, Old> fmt::Debug for BesideLayer<New, Old> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BesideLayer").field("sessions", &self.sessions).finish_non_exhaustive()
    }
}

impl<New, Old> fmt::Debug for BesideService<New, Old> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("BesideService(..)")
    }
}
