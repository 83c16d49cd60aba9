//! The tower layer.

use std::{
    fmt,
    pin::Pin,
    sync::Arc,
    task::{self, Poll},
};

use axum_core::{BoxError, body::Body, response::Response};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::Request;
use pin_project_lite::pin_project;
use tokio::time::{Sleep, sleep};
use tower_layer::Layer;
use tower_service::Service;

use super::{Session, Sessions, response};
use crate::{
    response::has_failed,
    session::{
        compat::bridge::Context,
        request::{ResponseAction, finish},
    },
};

/// Gives each request a [`Session`] and a [`tower_sessions::Session`], which share one state.
///
/// It wraps any tower HTTP service. Make one with [`Sessions::layer`]. Applied twice, it
/// still gives a request one session.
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
        let outer = request.extensions().get::<Session>().map(|outer| outer.0.clone());
        let shared = std::iter::successors(outer.clone(), |context| context.outer.clone())
            .find(|context| Arc::ptr_eq(&context.sessions.0, &self.sessions.0))
            .and_then(|context| Some((context.tower()?, context)));
        let is_owner = shared.is_none();
        let (tower, context) = shared.unwrap_or_else(|| {
            Context::new(self.sessions.clone(), request.method(), request.headers(), outer)
        });
        request.extensions_mut().insert(tower);
        request.extensions_mut().insert(Session(context.clone()));
        let request_end = is_owner.then(|| UntilResponse(context));
        SessionFuture {
            handling: self.inner.call(request),
            saving: None,
            alarm: None,
            request: request_end,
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
        // `None` if an outer layer has the same sessions, and so does the work.
        request: Option<UntilResponse>,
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
                let handled = this.handling.poll(cx).map_ok(|response| response.map(Body::new));
                let Some(UntilResponse(context)) = this.request else { return handled };
                let Poll::Ready(response) = handled else {
                    keep_sliding(context, this.alarm, cx);
                    return Poll::Pending;
                };
                let response = response?;
                if !context.has_news()
                    && let Some(action) = finish::try_finish(&context.request)
                {
                    return Poll::Ready(Ok(respond(context, response, action)));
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

/// Keeps a session from idling out under the request that has read it, however long that takes.
fn keep_sliding(
    context: &Context,
    alarm: &mut Option<Pin<Box<Sleep>>>,
    cx: &mut task::Context<'_>,
) {
    if alarm.take_if(|alarm| alarm.as_mut().poll(cx).is_ready()).is_some() {
        finish::slide(&context.request);
    }
    if alarm.is_none()
        && let Some(delay) = finish::next_slide(&context.request)
    {
        let _ = alarm.insert(Box::pin(sleep(delay))).as_mut().poll(cx);
    }
}

async fn save(context: Arc<Context>, response: Response) -> Response {
    let has_failed = has_failed(&response);
    let pulled = if has_failed { Ok(()) } else { context.pull().await };
    if has_failed || pulled.is_err() {
        finish::discard(&context.request);
    }
    let mut action = finish::finish(&context.request).await;
    action.failure = action.failure.or(pulled.err());
    respond(&context, response, action)
}

fn respond(context: &Context, mut response: Response, action: ResponseAction) -> Response {
    let shared = &context.sessions.0;
    if let Some(failure) = action.failure {
        response::replace(&mut response, failure);
    }
    if let Some(renderer) = &shared.renderer {
        renderer.render(&mut response);
    }
    if let Some(cookie) = action.cookie {
        shared.transport.write(context.channel, cookie, response.headers_mut());
    }
    if action.varies || context.was_used_without_id() {
        shared.transport.vary(response.headers_mut());
    }
    response
}
