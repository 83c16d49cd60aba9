//! The session layer and axum-login's in one.

use std::{
    fmt,
    marker::PhantomData,
    mem,
    task::{self, Poll},
};

use axum_core::{
    BoxError,
    body::Body,
    response::{IntoResponse, Response},
};
use axum_login::{AuthManager, AuthSession, AuthnBackend};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::Request;
use tower_layer::Layer;
use tower_service::Service;

use super::store::AuthStore;
use crate::{
    Error, Session, SessionLayer, SessionService, Sessions, session::compat::auth_attribute::KEY,
};

/// The session layer and axum-login's in one. Make it with [`Sessions::auth_layer`].
#[derive(Clone)]
pub struct AuthLayer<Backend> {
    sessions: SessionLayer,
    backend: Backend,
}

impl Sessions {
    /// Takes the place of both [`layer`](Self::layer) and axum-login's `AuthManagerLayer`.
    ///
    /// axum-login's `login` then also does what [`Session::login`] does, with the user's id as
    /// text, so its users can be listed and revoked. The login is stored in one write with what
    /// the handler goes on to insert, and not at all if the request fails. A session whose user
    /// the backend no longer finds is ended.
    ///
    /// ```
    /// use axum::Router;
    /// use cloakroom::{Sessions, axum_login::AuthnBackend};
    ///
    /// fn app(routes: Router, sessions: &Sessions, users: impl AuthnBackend + 'static) -> Router {
    ///     routes.layer(sessions.auth_layer(users))
    /// }
    /// ```
    pub fn auth_layer<Backend: AuthnBackend>(&self, backend: Backend) -> AuthLayer<Backend> {
        self.0.repository.import.iter().for_each(|import| import.trust_axum_login());
        AuthLayer { sessions: self.layer(), backend }
    }
}

impl<S, Backend: AuthnBackend> Layer<S> for AuthLayer<Backend> {
    type Service = SessionService<AuthService<S, Backend>>;

    fn layer(&self, inner: S) -> Self::Service {
        self.sessions.layer(AuthService { inner, backend: self.backend.clone() })
    }
}

impl<Backend> fmt::Debug for AuthLayer<Backend> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AuthLayer").field("sessions", &self.sessions).finish_non_exhaustive()
    }
}

/// The service that [`AuthLayer`] puts inside the session layer's.
#[derive(Clone)]
pub struct AuthService<S, Backend> {
    inner: S,
    backend: Backend,
}

impl<S, Backend, In, Out> Service<Request<In>> for AuthService<S, Backend>
where
    S: Service<Request<In>, Response = http::Response<Out>> + Clone + Send + 'static,
    S::Future: Send,
    Backend: AuthnBackend + 'static,
    In: Send + 'static,
    Out: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<Response, S::Error>>;

    fn poll_ready(&mut self, cx: &mut task::Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, mut request: Request<In>) -> Self::Future {
        let context = match Session::of(request.extensions()) {
            Ok(session) => session.0.clone(),
            Err(error) => {
                let response = error.into_response();
                return Box::pin(async { Ok(response) });
            }
        };
        let (store, session) = AuthStore::attach(context);
        let apps_session = request.extensions_mut().insert(session);
        // Only the service that was polled is known to be ready.
        let clone = self.inner.clone();
        let inner = mem::replace(&mut self.inner, clone);
        let call = Some(Call { inner, apps_session, store: Attached(store) });
        AuthManager::new(Verified::<S, Backend>(call, PhantomData), self.backend.clone(), KEY)
            .call(request)
    }
}

impl<S, Backend> fmt::Debug for AuthService<S, Backend> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("AuthService(..)")
    }
}

/// Releases the store however the request ends.
struct Attached(AuthStore);

impl Drop for Attached {
    fn drop(&mut self) {
        self.0.release();
    }
}

struct Call<S> {
    inner: S,
    apps_session: Option<tower_sessions::Session>,
    store: Attached,
}

/// What axum-login's service calls, once, when it has asked the backend for the session's user.
struct Verified<S, Backend>(Option<Call<S>>, PhantomData<fn(Backend)>);

/// axum-login's service calls the original, and keeps a clone for a next request that never comes.
impl<S, Backend> Clone for Verified<S, Backend> {
    fn clone(&self) -> Self {
        Self(None, PhantomData)
    }
}

impl<S, Backend, In, Out> Service<Request<In>> for Verified<S, Backend>
where
    S: Service<Request<In>, Response = http::Response<Out>> + Send + 'static,
    S::Future: Send,
    Backend: AuthnBackend + 'static,
    In: Send + 'static,
    Out: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<Response, S::Error>>;

    fn poll_ready(&mut self, _: &mut task::Context<'_>) -> Poll<Result<(), S::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, mut request: Request<In>) -> Self::Future {
        let call = self.0.take();
        let auth = request.extensions().get::<AuthSession<Backend>>().cloned();
        Box::pin(async move {
            let (Some(Call { mut inner, apps_session, store }), Some(auth)) = (call, auth) else {
                return Ok(Error::config("this version of axum-login is unknown").into_response());
            };
            if store.0.was_signed_in()
                && auth.user().await.is_none()
                && let Err(error) = Box::pin(store.0.context().logout()).await
            {
                return Ok(error.into_response());
            }
            store.0.listen().await;
            if let Some(session) = apps_session {
                request.extensions_mut().insert(session);
            }
            Ok(inner.call(request).await?.map(Body::new))
        })
    }
}
