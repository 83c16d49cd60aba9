//! [`LockError`] as a response.

use std::time::Duration;

use axum_core::response::{IntoResponse, Response};
use http::StatusCode;

use crate::{Error, ErrorKind, lock::LockError, response::retry_after};

impl IntoResponse for LockError {
    fn into_response(self) -> Response {
        match self {
            Self::Busy => {
                let text = "Another request is working on this. Try again in a moment.";
                (StatusCode::CONFLICT, retry_after(Duration::from_secs(1)), text).into_response()
            }
            Self::Lost => Error::new(ErrorKind::Unconfirmed, self.to_string()).into_response(),
            Self::Store(error) => error.into_response(),
        }
    }
}
