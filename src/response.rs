//! [`Error`] as a response, and what other refusals share with it.

use std::time::Duration;

use axum_core::response::{IntoResponse, Response};
use http::{HeaderName, HeaderValue, StatusCode, header::RETRY_AFTER};

use crate::{Error, ErrorKind};

/// The status of an error, and all that the visitor learns of it.
pub(crate) fn describe(kind: ErrorKind) -> (StatusCode, &'static str) {
    match kind {
        ErrorKind::Config | ErrorKind::Value => {
            (StatusCode::INTERNAL_SERVER_ERROR, "Something went wrong on our side.")
        }
        ErrorKind::Unavailable | ErrorKind::NewerFormat => {
            (StatusCode::SERVICE_UNAVAILABLE, "The service is unavailable. Try again in a moment.")
        }
        ErrorKind::Unconfirmed => (
            StatusCode::SERVICE_UNAVAILABLE,
            "The service is unavailable. Your change may not have been saved.",
        ),
        ErrorKind::InvalidInput => {
            (StatusCode::BAD_REQUEST, "The request holds a value that cannot be used.")
        }
        ErrorKind::TooLarge => (StatusCode::PAYLOAD_TOO_LARGE, "That is too much to store."),
        ErrorKind::SessionEnded => {
            (StatusCode::CONFLICT, "Your session has changed or ended. Reload the page.")
        }
        ErrorKind::SignedOut => (StatusCode::UNAUTHORIZED, "Sign in first."),
        ErrorKind::TooManySessions => {
            (StatusCode::FORBIDDEN, "You are signed in on too many devices. Sign out of one first.")
        }
    }
}

/// Whether the request failed, so that its session's pending changes are dropped.
pub(crate) fn has_failed<B>(response: &Response<B>) -> bool {
    let error = response.extensions().get::<Error>();
    response.status().is_server_error()
        || error.is_some_and(|error| error.kind() != ErrorKind::SignedOut)
}

/// Rounds up, so that a client who waits this long is not early.
pub(crate) fn seconds(wait: Duration) -> u64 {
    wait.as_millis().div_ceil(1000).try_into().unwrap_or(u64::MAX)
}

pub(crate) fn retry_after(wait: Duration) -> [(HeaderName, HeaderValue); 1] {
    [(RETRY_AFTER, seconds(wait).into())]
}

/// The message is logged, and the error itself is put in the response's extensions.
impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let (status, text) = describe(self.kind());
        if status.is_server_error() {
            tracing::error!(error = %self, "request failed");
        } else if self.kind() != ErrorKind::SignedOut {
            tracing::info!(error = %self, "request refused");
        }
        let mut response = (status, text).into_response();
        if status == StatusCode::SERVICE_UNAVAILABLE {
            response.headers_mut().extend(retry_after(Duration::from_secs(1)));
        }
        response.extensions_mut().insert(self);
        response
    }
}
