//! How the id travels between client and app.

use http::{
    HeaderMap, HeaderName, HeaderValue,
    header::{AUTHORIZATION, Entry, SET_COOKIE, VARY},
};

use super::{cookie::SessionCookie, id_codec::IdCodec, response::forbid_caching};
use crate::session::{
    record::Scope,
    request::{CookieAction, Origin, PresentedId, PresentedIds},
};

const X_AUTH_TOKEN: HeaderName = HeaderName::from_static("x-auth-token");
/// How many cookies of the same name are tried. A browser has one for each path and domain.
const MAX_IDS: usize = 8;

/// Where clients keep their session id.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Transport {
    /// In a cookie.
    #[default]
    Cookie,
    /// In `X-Auth-Token` or else `Authorization: Bearer`. A new id comes in the response's
    /// `X-Auth-Token`, which is empty after a logout.
    Header,
    /// In a header if the request has `X-Auth-Token` (with any value) or an id as its bearer
    /// token, and otherwise in a cookie.
    ///
    /// A request that uses the header has its cookies ignored, so that no script can get a cookie
    /// session's id.
    CookieAndHeader,
}

/// The way that one request uses.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::session) enum Channel {
    Cookie,
    Header,
}

pub(in crate::session) struct IdTransport {
    pub(in crate::session) transport: Transport,
    pub(in crate::session) cookie: SessionCookie,
    pub(in crate::session) id_codec: IdCodec,
    /// What a session is issued for.
    pub(in crate::session) scope: Scope,
}

impl IdTransport {
    pub(super) fn new(transport: Transport, cookie: SessionCookie, id_codec: IdCodec) -> Self {
        let scope = match transport {
            // The cookie's name is all that tells two such apps apart, so it binds the header too.
            Transport::Cookie | Transport::CookieAndHeader => cookie.scope(),
            Transport::Header => Scope::HEADER,
        };
        Self { transport, cookie, id_codec, scope }
    }

    pub(in crate::session) fn read(&self, headers: &HeaderMap) -> (Channel, PresentedIds) {
        if self.transport != Transport::Cookie {
            let own = headers.get(X_AUTH_TOKEN).map(HeaderValue::as_bytes);
            let ids = self.ids(own.or_else(|| bearer(headers)).map(<[u8]>::trim_ascii));
            if self.transport == Transport::Header || own.is_some() || !ids.is_empty() {
                return (Channel::Header, ids);
            }
        }
        (Channel::Cookie, self.ids(self.cookie.values(headers)))
    }

    pub(in crate::session) fn ids<'a>(
        &self,
        texts: impl IntoIterator<Item = &'a [u8]>,
    ) -> PresentedIds {
        let mut ids = PresentedIds::new();
        for (token, origin) in
            texts.into_iter().filter_map(|text| self.id_codec.read(text)).take(MAX_IDS)
        {
            let origin = if token.or_else.is_some() { Origin::Outdated } else { origin };
            for id in [token.id].into_iter().chain(token.or_else) {
                if ids.iter().all(|known| known.id != id) {
                    ids.push(PresentedId { id, origin });
                }
            }
        }
        ids
    }

    pub(in crate::session) fn write(
        &self,
        channel: Channel,
        action: CookieAction,
        headers: &mut HeaderMap,
    ) {
        let (name, value) = match (channel, action) {
            (Channel::Cookie, CookieAction::Set { token, max_age }) => {
                (SET_COOKIE, self.cookie.set(self.id_codec.write(*token), max_age))
            }
            (Channel::Cookie, CookieAction::Remove) => (SET_COOKIE, self.cookie.remove()),
            (Channel::Header, CookieAction::Set { token, .. }) => {
                (X_AUTH_TOKEN, self.id_codec.write(*token).try_into().ok())
            }
            (Channel::Header, CookieAction::Remove) => {
                (X_AUTH_TOKEN, Some(HeaderValue::from_static("")))
            }
        };
        if let Some(mut value) = value {
            value.set_sensitive(true);
            headers.append(name, value);
            forbid_caching(headers);
        }
    }

    /// Tells caches that the response depends on the session.
    pub(in crate::session) fn vary(&self, headers: &mut HeaderMap) {
        let names = match self.transport {
            Transport::Cookie => const { HeaderValue::from_static("Cookie") },
            Transport::Header => const { HeaderValue::from_static("X-Auth-Token, Authorization") },
            Transport::CookieAndHeader => {
                const { HeaderValue::from_static("Cookie, X-Auth-Token, Authorization") }
            }
        };
        match headers.entry(VARY) {
            Entry::Vacant(vary) => _ = vary.insert(names),
            Entry::Occupied(mut vary) => {
                let mut listed =
                    vary.iter().flat_map(|field| field.as_bytes().split(|&byte| byte == b','));
                if !listed.any(|name| name.trim_ascii().eq_ignore_ascii_case(names.as_bytes())) {
                    vary.append(names);
                }
            }
        }
    }
}

/// The token in `Authorization: Bearer ..`.
pub(crate) fn bearer(headers: &HeaderMap) -> Option<&[u8]> {
    let (scheme, token) =
        headers.get(AUTHORIZATION)?.as_bytes().trim_ascii().split_at_checked(7)?;
    scheme.eq_ignore_ascii_case(b"bearer ").then(|| token.trim_ascii())
}
