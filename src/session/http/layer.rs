//! The tower layer.

use std::{
    fmt,
    pin::Pin,
    sync::Arc,
    task::{self, Poll},
};

use axum_core::{
    BoxError,
    body::Body,
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::Request;
use pin_project_lite::pin_project;
use tokio::time::{Sleep, sleep};
use tower_layer::Layer;
use tower_service::Service;

use super::{Session, Sessions, bridge::Context};
use crate::{
    response::{describe, has_failed},
    session::ResponseAction,
};

/// Gives each request a [`Session`] and a [`tower_sessions::Session`], which share one state.
///
/// It wraps any tower HTTP service. Make one with [`Sessions::layer`].
#[derive(Clone, Debug)]
pub struct SessionLayer(pub(in crate::session) Sessions);

impl<S> Layer<S> for SessionLayer {
    type Service = SessionService<S>;

    fn layer(&self, inner: S) -> Self::Service {
        SessionService { inner, sessions: self.0.clone() }
    }
}

/// The service that [`SessionLayer`] makes.
#[derive(Clone, Debug)]
pub struct SessionService<S> {
    inner: S,
    sessions: Sessions,
}

impl<S, In, Out> Service<Request<In>> for SessionService<S>
where
    S: Service<Request<In>, Response = http::Response<Out>>,
    Out: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response;
    type Error = S::Error;
    type Future = SessionFuture<S::Future>;

    fn poll_ready(&mut self, cx: &mut task::Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, mut request: Request<In>) -> Self::Future {
        let (context, tower) = Context::new(self.sessions.clone(), request.headers());
        request.extensions_mut().insert(tower);
        request.extensions_mut().insert(Session(context.clone()));
        SessionFuture {
            handling: self.inner.call(request),
            saving: None,
            alarm: None,
            request: UntilResponse(context),
        }
    }
}

/// Detaches the session however the request ends: answered, cancelled or by a panic.
struct UntilResponse(Arc<Context>);

impl Drop for UntilResponse {
    fn drop(&mut self) {
        self.0.detach();
    }
}

pin_project! {
    /// The response of a [`SessionService`].
    pub struct SessionFuture<F> {
        #[pin]
        handling: F,
        // Only a request that has something to save pays for a box.
        saving: Option<BoxFuture<'static, Response>>,
        alarm: Option<Pin<Box<Sleep>>>,
        request: UntilResponse,
    }
}

impl<F, Out, E> Future for SessionFuture<F>
where
    F: Future<Output = Result<http::Response<Out>, E>>,
    Out: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Output = Result<Response, E>;

    fn poll(self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let saving = match this.saving {
            Some(saving) => saving,
            saving @ None => {
                let context = &this.request.0;
                let Poll::Ready(response) = this.handling.poll(cx) else {
                    if let Some(delay) = context.visit.take_alarm() {
                        *this.alarm = Some(Box::pin(sleep(delay)));
                    }
                    if this.alarm.take_if(|alarm| alarm.as_mut().poll(cx).is_ready()).is_some() {
                        context.visit.slide_early();
                    }
                    return Poll::Pending;
                };
                let response = response?.map(Body::new);
                if !context.has_news()
                    && let Some(farewell) = context.visit.try_finish()
                {
                    return Poll::Ready(Ok(respond(context, response, farewell)));
                }
                saving.insert(Box::pin(save(context.clone(), response)))
            }
        };
        saving.as_mut().poll(cx).map(Ok)
    }
}

impl<F> fmt::Debug for SessionFuture<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SessionFuture(..)")
    }
}

async fn save(context: Arc<Context>, response: Response) -> Response {
    let has_failed = has_failed(&response);
    let pulled = if has_failed { Ok(()) } else { context.pull().await };
    if has_failed || pulled.is_err() {
        context.visit.discard().await;
    }
    let mut farewell = context.visit.finish().await;
    farewell.failure = farewell.failure.or(pulled.err());
    respond(&context, response, farewell)
}

fn respond(context: &Context, mut response: Response, farewell: ResponseAction) -> Response {
    // A handler that has answered with the right status keeps its own page.
    if let Some(failure) =
        farewell.failure.filter(|failure| describe(failure.kind()).0 != response.status())
    {
        response = failure.into_response();
    }
    let carrier = &context.sessions.0.carrier;
    if let Some(instruction) = farewell.instruction {
        carrier.write(context.channel, instruction, response.headers_mut());
    }
    if farewell.used || context.was_used_without_id() {
        carrier.vary(response.headers_mut());
    }
    response
}
