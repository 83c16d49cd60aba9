//! The layer and its service.

use std::{
    fmt, mem,
    sync::Arc,
    task::{Context, Poll},
};

use axum_core::{BoxError, body::Body, response::IntoResponse};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{Request, Response};
use tower_layer::Layer;
use tower_service::Service;

use super::{RateLimitLayerBuilder, decision::Rules, response::append_fields};
use crate::limit::RateLimiter;

/// Takes a token for each request, and answers 429 when there is none.
///
/// ```
/// use std::time::Duration;
///
/// use axum::{Router, routing::get};
/// use cloakroom::{Store, limit::{RateLimitLayer, RateLimiter}};
///
/// # fn main() -> cloakroom::Result<()> {
/// let minute = Duration::from_secs(60);
/// let limiter = RateLimiter::builder(Store::memory(), "api").quota(100, minute).build()?;
/// let layer = RateLimitLayer::builder(limiter).no_proxy().build()?;
/// let app: Router = Router::new().route("/", get("hello")).layer(layer);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct RateLimitLayer(Arc<Rules>);

impl RateLimitLayer {
    /// Starts a layer that counts requests against `limiter`, by default for each address.
    ///
    /// It needs [`trust_proxies`](RateLimitLayerBuilder::trust_proxies) or
    /// [`no_proxy`](RateLimitLayerBuilder::no_proxy).
    pub fn builder(limiter: RateLimiter) -> RateLimitLayerBuilder {
        RateLimitLayerBuilder::new(limiter)
    }

    pub(super) fn new(rules: Rules) -> Self {
        Self(Arc::new(rules))
    }
}

impl<S> Layer<S> for RateLimitLayer {
    type Service = RateLimitService<S>;

    fn layer(&self, inner: S) -> Self::Service {
        RateLimitService { inner, layer: self.clone() }
    }
}

impl fmt::Debug for RateLimitLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RateLimitLayer").field("limiter", &self.0.limiter).finish_non_exhaustive()
    }
}

/// The service that [`RateLimitLayer`] wraps around another.
#[derive(Clone, Debug)]
pub struct RateLimitService<S> {
    inner: S,
    layer: RateLimitLayer,
}

impl<S, R, B> Service<Request<R>> for RateLimitService<S>
where
    S: Service<Request<R>, Response = Response<B>, Future: Send> + Clone + Send + 'static,
    R: Send + 'static,
    B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response<Body>;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<Self::Response, S::Error>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<R>) -> Self::Future {
        // The request goes to the service that was polled ready, and the clone stays behind.
        let clone = self.clone();
        let Self { mut inner, layer } = mem::replace(self, clone);
        Box::pin(async move {
            let (parts, body) = request.into_parts();
            let allowance = match layer.0.admit(&parts).await {
                Ok(allowance) => allowance,
                Err(refusal) => return Ok(refusal.into_response()),
            };
            let mut response = inner.call(Request::from_parts(parts, body)).await?.map(Body::new);
            if let Some(allowance) = allowance {
                append_fields(&allowance, response.headers_mut());
            }
            Ok(response)
        })
    }
}
