//! Bringing a visitor back to where they were before they signed in.

use std::convert::Infallible;

use axum_core::{
    extract::FromRequestParts,
    response::{IntoResponse, Response},
};
use http::{HeaderValue, StatusCode, header::LOCATION, request::Parts};
use url::{Position, Url, form_urlencoded};

const PARAMETER: &str = "next";
/// Encoded again as a parameter, a longer address would be refused by many proxies.
const MAX_LEN: usize = 2048;

/// Where to send a visitor after signing in: a path on this origin, and `/` if there is none.
///
/// [`SignedIn`](crate::SignedIn) adds `next=..` to the
/// [`sign_in_url`](crate::SessionsBuilder::sign_in_url), and this extracts it. A form without an
/// `action` posts to the address of its page, so the parameter comes along. Anything that would
/// lead to another origin is ignored. As a response it is a 303 redirect.
///
/// ```
/// use cloakroom::{ReturnTo, Session};
///
/// async fn sign_in(session: Session, back: ReturnTo) -> cloakroom::Result<ReturnTo> {
///     session.login("ada").await?;
///     Ok(back)
/// }
///
/// assert_eq!(ReturnTo::new("/orders?page=2").as_str(), "/orders?page=2");
/// assert_eq!(ReturnTo::new("//evil.example").as_str(), "/");
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReturnTo(String);

impl ReturnTo {
    /// Checks a path that the app has carried along itself, as in a form field or the session.
    pub fn new(path: &str) -> Self {
        // The parser reads backslashes, tabs and dot segments as browsers do.
        let resolve = |origin| {
            let base = Url::parse(origin).ok()?;
            base.join(path).ok().filter(|url| url.origin() == base.origin())
        };
        // No absolute address is on both of two origins.
        let url = resolve("https://a.invalid").and(resolve("https://b.invalid"));
        let is_local = |local: &&str| {
            path.starts_with('/') && !local.starts_with("//") && local.len() <= MAX_LEN
        };
        Self(
            url.as_ref()
                .map(|url| &url[Position::BeforePath..])
                .filter(is_local)
                .unwrap_or("/")
                .to_owned(),
        )
    }

    /// The path and query, percent-encoded. Escape it like any input before it goes in a page.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// `url` with this as its `next` parameter.
    pub(super) fn append_to(&self, url: &str) -> String {
        if self.0 == "/" {
            return url.to_owned();
        }
        let (url, fragment) = url.split_at(url.find('#').unwrap_or(url.len()));
        let next: String = form_urlencoded::byte_serialize(self.0.as_bytes()).collect();
        format!("{url}{}{PARAMETER}={next}{fragment}", if url.contains('?') { '&' } else { '?' })
    }
}

impl<S: Sync> FromRequestParts<S> for ReturnTo {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        let mut query = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        Ok(Self::new(&query.find(|(name, _)| name == PARAMETER).unwrap_or_default().1))
    }
}

impl IntoResponse for ReturnTo {
    fn into_response(self) -> Response {
        let location = HeaderValue::try_from(self.0).unwrap_or(HeaderValue::from_static("/"));
        (StatusCode::SEE_OTHER, [(LOCATION, location)]).into_response()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 5000, ..seeded() })]

        #[test]
        fn no_input_leads_to_another_origin(path in "(/|\\\\|\t|\n| |\\.|\\.\\.|%2e|%2f|https:|[ab]\\.invalid|evil|@|\\?|#|é){0,7}") {
            let (page, back) = (Url::parse("https://shop.example/login").unwrap(), ReturnTo::new(&path));
            prop_assert_eq!(page.join(back.as_str()).unwrap().origin(), page.origin());
            prop_assert!(HeaderValue::try_from(back.as_str()).is_ok());
        }
    }
}
