//! What the layer does to a response.

use std::{fmt, sync::Arc};

use axum_core::response::{IntoResponse, Response};
use http::{HeaderMap, HeaderName, HeaderValue, header};

use crate::Error;

/// Headers that say how a browser may treat a response, whatever is in it. They and those that
/// start with [`POLICY_PREFIXES`] outlast the replacement of a response.
const POLICY_HEADERS: [&str; 17] = [
    "integrity-policy",
    "nel",
    "origin-agent-cluster",
    "permissions-policy",
    "referrer-policy",
    "report-to",
    "reporting-endpoints",
    "strict-transport-security",
    "timing-allow-origin",
    "vary",
    "x-content-type-options",
    "x-dns-prefetch-control",
    "x-frame-options",
    "x-permitted-cross-domain-policies",
    "x-request-id",
    "x-robots-tag",
    "x-xss-protection",
];
const POLICY_PREFIXES: [&str; 3] = ["access-control-", "content-security-policy", "cross-origin-"];

/// A CDN or proxy obeys these, and any `*-Cache-Control`, before `Cache-Control`.
const EDGE_CACHING: [&str; 4] = ["edge-control", "expires", "surrogate-control", "x-accel-expires"];

/// The app's own format for errors.
#[derive(Clone)]
pub(super) struct ErrorRenderer(pub(super) Arc<dyn Fn(&Error) -> Response + Send + Sync>);

impl fmt::Debug for ErrorRenderer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ErrorRenderer(..)")
    }
}

impl ErrorRenderer {
    /// Gives a response that was made from an [`Error`] the app's body and headers. Its status stays.
    pub(super) fn render(&self, response: &mut Response) {
        let Some(error) = response.extensions().get::<Error>() else { return };
        let (parts, body) = (self.0)(error).into_parts();
        for name in [header::CONTENT_TYPE, header::CONTENT_LENGTH, header::CONTENT_ENCODING] {
            response.headers_mut().remove(name);
        }
        response.headers_mut().extend(parts.headers);
        *response.body_mut() = body;
    }
}

/// Answers with `failure` instead. A handler that has answered with the right status keeps its page.
pub(super) fn replace(response: &mut Response, failure: Error) {
    if failure.status() == response.status() {
        return;
    }
    let replaced = std::mem::replace(response, failure.into_response());
    let is_policy = |name: &str| {
        POLICY_HEADERS.contains(&name)
            || POLICY_PREFIXES.iter().any(|start| name.starts_with(start))
    };
    for (name, value) in replaced.headers().iter().filter(|(name, _)| is_policy(name.as_str())) {
        response.headers_mut().append(name, value.clone());
    }
}

/// Keeps every cache from storing a response that carries an id.
pub(super) fn forbid_caching(headers: &mut HeaderMap) {
    let is_edge = |name: &&HeaderName| {
        name.as_str().ends_with("-cache-control") || EDGE_CACHING.contains(&name.as_str())
    };
    for name in headers.keys().filter(is_edge).cloned().collect::<Vec<_>>() {
        headers.remove(name);
    }
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
}
