//! The extractor for routes that need a user.

use axum::extract::OriginalUri;
use axum_core::{
    extract::{FromRequestParts, OptionalFromRequestParts},
    response::{IntoResponse, Response},
};
use http::{HeaderValue, Method, StatusCode, header, request::Parts};
use time::OffsetDateTime;

use super::{ReturnTo, Session, Sessions, transport::Channel};
use crate::{Device, DeviceId, Error, ErrorKind, Result, session::loaded::LoadedSession};

/// Extracts the signed-in user, and turns anyone else away: with 401, or with a redirect if
/// [`sign_in_url`](crate::SessionsBuilder::sign_in_url) is set.
///
/// `Option<SignedIn>` lets anonymous visitors through. A failing store is a 503 either way.
///
/// ```
/// async fn account(me: cloakroom::SignedIn) -> String {
///     format!("{} signed in at {}", me.user(), me.since())
/// }
/// ```
#[derive(Clone, Debug)]
pub struct SignedIn {
    user: String,
    device: DeviceId,
    since: OffsetDateTime,
    sessions: Sessions,
}

impl SignedIn {
    pub(super) fn of(loaded: &LoadedSession, sessions: &Sessions) -> Option<Self> {
        let (user, device) = (loaded.record.user.clone()?, loaded.record.device);
        Some(Self {
            user,
            device,
            since: loaded.authenticated().into(),
            sessions: sessions.clone(),
        })
    }

    /// What was given to [`Session::login`].
    pub fn user(&self) -> &str {
        &self.user
    }

    /// This session's public name.
    pub fn device(&self) -> DeviceId {
        self.device
    }

    /// When the user last signed in or [proved again](Session::reauthenticated) who they are, to
    /// ask for that before a sensitive action. For an imported session it is 1970.
    pub fn since(&self) -> OffsetDateTime {
        self.since
    }

    /// [`Sessions::list`] for this user, with this session marked as current.
    pub async fn devices(&self) -> Result<Vec<Device>> {
        let mut devices = self.sessions.list(&self.user).await?;
        devices.iter_mut().for_each(|device| device.current = device.id == self.device);
        Ok(devices)
    }
}

impl<S: Sync> OptionalFromRequestParts<S> for SignedIn {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Option<Self>> {
        Session::of(&parts.extensions)?.signed_in().await
    }
}

impl<S: Sync> FromRequestParts<S> for SignedIn {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Response> {
        let session = Session::of(&parts.extensions).map_err(IntoResponse::into_response)?;
        let me = session.signed_in().await.map_err(IntoResponse::into_response)?;
        me.ok_or_else(|| turn_away(session, parts))
    }
}

pub(super) fn signed_out() -> Error {
    Error::new(ErrorKind::SignedOut, "no user is signed in")
}

/// Sends a browser that is loading a page to sign in. A script would follow that redirect and take
/// the form for its answer, so it gets a 401.
fn turn_away(session: &Session, request: &Parts) -> Response {
    let header = |name: &str| request.headers.get(name).and_then(|value| value.to_str().ok());
    let mut refusal = signed_out().into_response();
    let url = match (session.0.channel, &session.0.sessions.0.sign_in_url) {
        (Channel::Cookie, Some(url)) => url,
        (Channel::Cookie, None) => return refusal,
        (Channel::Header, _) => {
            refusal
                .headers_mut()
                .insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
            return refusal;
        }
    };
    // The page that the visitor is on, for a request that is not for a page itself.
    let page = |name| {
        let page: http::Uri = header(name)?.parse().ok()?;
        let host = request.uri.authority().map(|host| host.as_str()).or(header("host"))?;
        (page.authority()? == host).then_some(page)
    };
    let sign_in = |page: Option<&http::Uri>| {
        let path = page.and_then(http::Uri::path_and_query).map_or("/", |path| path.as_str());
        HeaderValue::try_from(ReturnTo::new(path).append_to(url)).ok()
    };
    if header("hx-request").is_some() {
        refusal.headers_mut().extend(
            sign_in(page("hx-current-url").as_ref())
                .map(|to| (header::HeaderName::from_static("hx-redirect"), to)),
        );
        return refusal;
    }
    let is_json =
        |name| header(name).is_some_and(|types| types.to_ascii_lowercase().contains("json"));
    let wants_page = header("accept").is_some_and(|types| types.contains("text/html"));
    let is_script = header("x-requested-with").is_some()
        || header("sec-fetch-mode").is_some_and(|mode| mode != "navigate")
        || is_json("accept")
        || is_json("content-type");
    if is_script && !wants_page {
        return refusal;
    }
    let wanted = match request.method {
        // A nested router has cut its prefix off the request's own address.
        Method::GET | Method::HEAD => {
            Some(request.extensions.get().map_or(&request.uri, |OriginalUri(uri)| uri).clone())
        }
        _ => page("referer"),
    };
    sign_in(wanted.as_ref())
        .map_or(refusal, |to| (StatusCode::SEE_OTHER, [(header::LOCATION, to)]).into_response())
}
