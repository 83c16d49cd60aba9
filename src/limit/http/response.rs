//! 429, and the fields of draft-ietf-httpapi-ratelimit-headers.

use std::convert::Infallible;

use axum_core::response::{IntoResponse, IntoResponseParts, Response, ResponseParts};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use crate::{
    limit::{Allowance, LimitError},
    response::{retry_after, seconds},
};

const RATELIMIT: HeaderName = HeaderName::from_static("ratelimit");
const RATELIMIT_POLICY: HeaderName = HeaderName::from_static("ratelimit-policy");

/// What cannot stand as it is in the string of a structured field.
const ESCAPED: &AsciiSet = &CONTROLS.add(b'"').add(b'\\').add(b'%');

/// Both fields are lists, so stacked limits each append their item.
pub(super) fn append_fields(allowance: &Allowance, headers: &mut HeaderMap) {
    let name = utf8_percent_encode(&allowance.policy.name, ESCAPED);
    let quota = allowance.policy.quota;
    // A window is whole seconds, so the quota is scaled to keep the rate true.
    let window = quota.period_ms.div_ceil(1000);
    let tokens = u128::from(quota.tokens) * u128::from(window) * 1000 / u128::from(quota.period_ms);
    let (remaining, more_in) = (allowance.remaining(), seconds(allowance.more_in));
    for (field, item) in [
        (RATELIMIT_POLICY, format!("\"{name}\";q={tokens};w={window}")),
        (RATELIMIT, format!("\"{name}\";r={remaining};t={more_in}")),
    ] {
        headers.extend(HeaderValue::try_from(item).map(|item| (field, item)));
    }
}

impl IntoResponseParts for Allowance {
    type Error = Infallible;

    fn into_response_parts(self, mut parts: ResponseParts) -> Result<ResponseParts, Infallible> {
        append_fields(&self, parts.headers_mut());
        Ok(parts)
    }
}

impl IntoResponse for LimitError {
    fn into_response(self) -> Response {
        match self {
            Self::Exceeded(allowance) => {
                let wait = retry_after(allowance.retry_after());
                let text = "Too many requests. Try again later.";
                (StatusCode::TOO_MANY_REQUESTS, wait, allowance, text).into_response()
            }
            Self::Store(error) => error.into_response(),
        }
    }
}
