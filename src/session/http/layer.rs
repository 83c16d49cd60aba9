//! The tower layer.

use std::{
    fmt,
    pin::Pin,
    sync::Arc,
    task::{self, Poll, ready},
};

use axum_core::{BoxError, body::Body, response::Response};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::Request;
use pin_project_lite::pin_project;
use tokio::time::{Sleep, sleep};
use tower_layer::Layer;
use tower_service::Service;

use super::{Context, Session, Sessions, response};
use crate::{
    response::has_failed,
    session::{
        compat::tower_sessions::{Bridge, Ending, release},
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
        let shared = std::iter::successors(outer.as_ref(), |context| context.outer.as_ref())
            .find(|context| Arc::ptr_eq(&context.sessions.0, &self.sessions.0))
            .filter(|context| !context.request.is_detached())
            .cloned();
        let must_finish = shared.as_ref().is_none_or(|shared| shared.request.is_for_test());
        let (context, tower) = match shared {
            Some(context) => {
                let tower = Bridge::attach(&context, || Some(context.request.final_id()));
                (context, tower)
            }
            None => Context::new(self.sessions.clone(), request.method(), request.headers(), outer),
        };
        request.extensions_mut().insert(tower);
        request.extensions_mut().insert(Session(context.clone()));
        let request_end = must_finish.then(|| UntilResponse { context, ending: Ending::Failed });
        SessionFuture {
            handling: self.inner.call(request),
            saving: None,
            alarm: None,
            request: request_end,
        }
    }
}

/// Detaches the session however the request ends: answered, cancelled or by a panic.
struct UntilResponse {
    context: Arc<Context>,
    ending: Ending,
}

impl Drop for UntilResponse {
    fn drop(&mut self) {
        // A test's session goes on, for its next request.
        if !self.context.request.is_for_test() {
            self.context.request.detach();
        }
        release(&self.context, self.ending);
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
        let response = ready!(match this.saving {
            Some(saving) => saving.as_mut().poll(cx),
            saving @ None => {
                let handled = this.handling.poll(cx).map_ok(|response| response.map(Body::new));
                let Some(UntilResponse { context, .. }) = this.request else { return handled };
                let Poll::Ready(response) = handled else {
                    keep_sliding(context, this.alarm, cx);
                    return Poll::Pending;
                };
                let response = response?;
                let is_plain = !context.bridge.has_news() && !context.request.is_for_test();
                match is_plain.then(|| finish::try_finish(&context.request)).flatten() {
                    Some(action) => Poll::Ready(respond(context, response, action)),
                    None => {
                        saving.insert(Box::pin(save(context.clone(), response))).as_mut().poll(cx)
                    }
                }
            }
        });
        if let Some(request) = this.request.as_mut().filter(|_| !has_failed(&response)) {
            request.ending = Ending::Answered;
        }
        Poll::Ready(Ok(response))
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
    let pulled = if has_failed { Ok(()) } else { context.bridge.pull().await };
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
    if action.varies || context.bridge.was_used_without_id() {
        shared.transport.vary(response.headers_mut());
    }
    response
}
