//! A random id for each browser, in a cookie of its own that outlives the session.
//!
//! It is the context of every code. So a code works only where it was asked for, and a browser
//! that has signed in before has budgets that no stranger can use up. It signs no one in.

use axum::{
    extract::{Request, State},
    http::{HeaderMap, header},
    middleware::Next,
    response::{AppendHeaders, IntoResponse, Response},
};
use cookie::{Cookie, SameSite, time::Duration};

/// The longest that browsers keep a cookie.
const LIFETIME: Duration = Duration::days(400);

#[derive(Clone, Copy)]
pub struct Browser(u128);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scheme {
    Https,
    PlainHttp,
}

impl Browser {
    pub fn context(self) -> [u8; 16] {
        self.0.to_be_bytes()
    }

    fn from_cookie(headers: &HeaderMap, name: &str) -> Option<Self> {
        let lines = headers.get_all(header::COOKIE).iter();
        let mut cookies = lines
            .flat_map(|line| Cookie::split_parse(String::from_utf8_lossy(line.as_bytes())))
            .flatten();
        cookies.find(|cookie| cookie.name() == name)?.value().parse().ok().map(Self)
    }
}

/// Gives each request its [`Browser`].
///
/// A new visitor gets the cookie with the first page, before any form is sent. The two requests of
/// a double click therefore have the same context, although the first one's reply is lost.
pub async fn identify(State(scheme): State<Scheme>, mut request: Request, next: Next) -> Response {
    let name = if scheme == Scheme::Https { "__Host-browser" } else { "browser" };
    let known = Browser::from_cookie(request.headers(), name);
    let browser = known.unwrap_or_else(|| Browser(rand::random()));
    request.extensions_mut().insert(browser);

    let cookie = known.is_none().then(|| {
        let cookie = Cookie::build((name, browser.0.to_string()))
            .path("/")
            .http_only(true)
            .secure(scheme == Scheme::Https)
            .same_site(SameSite::Lax)
            .max_age(LIFETIME);
        (header::SET_COOKIE, cookie.to_string())
    });
    (AppendHeaders(cookie), next.run(request).await).into_response()
}
