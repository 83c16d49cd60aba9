//! [`CodeError`] and [`RecipientError`] as responses.

use axum_core::response::{IntoResponse, Response};
use http::StatusCode;

use super::{CodeError, RecipientError};
use crate::response::retry_after;

/// The body is the error's message, and a 429 carries `Retry-After`.
impl IntoResponse for CodeError {
    fn into_response(self) -> Response {
        let status = match self {
            Self::Store(error) => return error.into_response(),
            Self::Undelivered(_) => {
                tracing::error!("the sender could not deliver a code");
                StatusCode::BAD_GATEWAY
            }
            Self::Wrong { .. }
            | Self::Expired
            | Self::Malformed { .. }
            | Self::Recipient(_)
            | Self::Link(_) => StatusCode::UNPROCESSABLE_ENTITY,
            Self::TooManyGuesses { .. }
            | Self::LockedOut { .. }
            | Self::TooSoon { .. }
            | Self::TooManySends { .. } => StatusCode::TOO_MANY_REQUESTS,
        };
        (status, self.retry_after().map(retry_after), self.to_string()).into_response()
    }
}

impl IntoResponse for RecipientError {
    fn into_response(self) -> Response {
        CodeError::from(self).into_response()
    }
}
