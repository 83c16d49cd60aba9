//! The session cookie: its settings, and finding it in a request.

use std::time::Duration;

use cookie::{Cookie, SameSite};
use http::{HeaderMap, HeaderValue, header::COOKIE};
use serde::{Deserialize, Deserializer, de::Error as _};

use crate::{Error, Result, session::record::Scope};

/// Browsers ignore a longer attribute, and a name that leaves no room for the id.
const MAX_PART_LEN: usize = 1024;

/// The session cookie's name and attributes.
///
/// The default is `__Host-session=..; HttpOnly; SameSite=Lax; Secure; Path=/`. It is always
/// `HttpOnly`. Settings that browsers would drop fail in
/// [`SessionsBuilder::build`](crate::SessionsBuilder::build).
///
/// ```
/// use cloakroom::{CookieSettings, Sessions, Store};
///
/// let for_every_subdomain = CookieSettings::new().domain("example.com");
/// Sessions::builder(Store::memory()).cookie(for_every_subdomain).build()?;
/// # Ok::<_, cloakroom::Error>(())
/// ```
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct CookieSettings {
    name: Option<String>,
    path: String,
    domain: Option<String>,
    #[serde(deserialize_with = "same_site")]
    same_site: SameSite,
    partitioned: bool,
    allow_plain_http: bool,
}

impl Default for CookieSettings {
    fn default() -> Self {
        Self {
            name: None,
            path: "/".into(),
            domain: None,
            same_site: SameSite::Lax,
            partitioned: false,
            allow_plain_http: false,
        }
    }
}

fn same_site<'de, D: Deserializer<'de>>(deserializer: D) -> Result<SameSite, D::Error> {
    let text = String::deserialize(deserializer)?;
    let mut all = [SameSite::Strict, SameSite::Lax, SameSite::None].into_iter();
    all.find(|value| value.to_string().eq_ignore_ascii_case(text.trim()))
        .ok_or_else(|| D::Error::unknown_variant(&text, &["strict", "lax", "none"]))
}

impl CookieSettings {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The cookie's whole name. Default: `session` behind the strongest prefix that the other
    /// settings allow, `__Host-` or else `__Secure-`.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// The paths that the cookie is sent to. Default: `/`.
    pub fn path(mut self, path: impl Into<String>) -> Self {
        self.path = path.into();
        self
    }

    /// Shares the cookie with every subdomain of `domain`. Default: only the host that set it.
    pub fn domain(mut self, domain: impl Into<String>) -> Self {
        self.domain = Some(domain.into());
        self
    }

    /// Default: `Lax`, so that a visitor who follows a link from another site is still signed in.
    pub fn same_site(mut self, same_site: SameSite) -> Self {
        self.same_site = same_site;
        self
    }

    /// Keeps one cookie for each site that embeds the app. Use it with `SameSite::None`.
    pub fn partitioned(mut self) -> Self {
        self.partitioned = true;
        self
    }

    /// Drops `Secure` and the name's prefix, for development over plain HTTP. Anyone on the
    /// network can then read the cookie.
    pub fn allow_plain_http(mut self) -> Self {
        self.allow_plain_http = true;
        self
    }

    pub(in crate::session) fn build(self) -> Result<SessionCookie> {
        let is_host_only = self.path == "/" && self.domain.is_none();
        let name =
            self.name.clone().unwrap_or_else(|| match (!self.allow_plain_http, is_host_only) {
                (true, true) => "__Host-session".into(),
                (true, false) => "__Secure-session".into(),
                (false, _) => "session".into(),
            });
        // Browsers match the prefixes in any letter case.
        let has_prefix = |prefix| name.to_ascii_lowercase().starts_with(prefix);
        let is_made_of = |text: &str, allowed: fn(u8) -> bool| {
            (1..=MAX_PART_LEN).contains(&text.len()) && text.bytes().all(allowed)
        };
        let faults = [
            (
                name.len() > MAX_PART_LEN || http::HeaderName::try_from(&name).is_err(),
                "its name may hold only ASCII letters, digits and !#$%&'*+-.^_`|~",
            ),
            (
                !self.path.starts_with('/')
                    || !is_made_of(&self.path, |byte| byte.is_ascii_graphic() && byte != b';'),
                "its path must start with / and be percent-encoded ASCII without ;",
            ),
            (
                self.domain.as_deref().is_some_and(|domain| {
                    domain.ends_with('.')
                        || !is_made_of(domain, |byte| {
                            byte.is_ascii_alphanumeric() || b"-._".contains(&byte)
                        })
                }),
                "its domain must be a bare ASCII host name such as example.com, with no scheme, port or final dot",
            ),
            (
                has_prefix("__host-") && !is_host_only,
                "a __Host- name allows no domain and no path but /; use __Secure-",
            ),
            (
                self.allow_plain_http
                    && ["__host-", "__secure-", "__http-"].into_iter().any(has_prefix),
                "its name's prefix needs Secure; remove the prefix or allow_plain_http()",
            ),
            (
                self.allow_plain_http && self.same_site == SameSite::None,
                "SameSite=None needs Secure; remove allow_plain_http()",
            ),
            (
                self.allow_plain_http && self.partitioned,
                "Partitioned needs Secure; remove allow_plain_http()",
            ),
        ];
        if let Some((_, fault)) = faults.into_iter().find(|(applies, _)| *applies) {
            return Err(Error::config(format!("browsers would drop the cookie {name:?}: {fault}")));
        }

        let cookie = Cookie::build((name, ""))
            .http_only(true)
            .secure(!self.allow_plain_http)
            .same_site(self.same_site);
        let mut cookie = cookie.partitioned(self.partitioned).path(self.path).build();
        if let Some(domain) = self.domain {
            cookie.set_domain(domain);
        }
        Ok(SessionCookie(cookie))
    }
}

/// The cookie with its attributes and no value.
pub(in crate::session) struct SessionCookie(Cookie<'static>);

impl SessionCookie {
    pub(super) fn scope(&self) -> Scope {
        Scope::of_cookie(self.0.name(), self.0.path().unwrap_or_default())
    }

    pub(in crate::session) fn values<'a>(
        &'a self,
        headers: &'a HeaderMap,
    ) -> impl Iterator<Item = &'a [u8]> {
        values_of(self.0.name(), headers)
    }

    pub(in crate::session) fn set(
        &self,
        token: String,
        max_age: Option<Duration>,
    ) -> Option<HeaderValue> {
        let mut cookie = self.0.clone();
        cookie.set_value(token);
        // Rounded up, so that the cookie never goes before the session does.
        cookie.set_max_age(
            max_age.map(|age| time::Duration::seconds(age.as_millis().div_ceil(1000) as i64)),
        );
        cookie.to_string().try_into().ok()
    }

    /// A browser removes a cookie only if the attributes are the same as when it was set.
    pub(in crate::session) fn remove(&self) -> Option<HeaderValue> {
        self.set(String::new(), Some(Duration::ZERO))
    }
}

/// The value of every cookie called `name`.
///
/// This works on bytes, since a parser of text gives up on the whole field when one neighbour is
/// not UTF-8. A comma separates nothing: a neighbour could hide a `__Host-` cookie behind one.
pub(in crate::session) fn values_of<'a>(
    name: &'a str,
    headers: &'a HeaderMap,
) -> impl Iterator<Item = &'a [u8]> {
    // Analytics scripts leave kilobytes of cookies, which a plain `split` would walk byte by byte.
    let pairs = headers.get_all(COOKIE).into_iter().flat_map(|field| {
        let (field, mut start) = (field.as_bytes(), 0);
        let ends = memchr::memchr_iter(b';', field).chain([field.len()]);
        ends.map(move |end| &field[std::mem::replace(&mut start, end + 1)..end])
    });
    pairs.filter_map(|pair| {
        let value = pair
            .trim_ascii()
            .strip_prefix(name.as_bytes())?
            .trim_ascii_start()
            .strip_prefix(b"=")?
            .trim_ascii();
        Some(value.strip_prefix(b"\"").and_then(|value| value.strip_suffix(b"\"")).unwrap_or(value))
    })
}
