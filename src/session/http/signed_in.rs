//! The extractor for routes that need a user.

use axum_core::{
    extract::{FromRequestParts, OptionalFromRequestParts},
    response::{IntoResponse, Response},
};
use http::{HeaderValue, StatusCode, header, request::Parts};
use time::OffsetDateTime;

use super::{Session, Sessions, transport::Channel};
use crate::{Device, DeviceId, Error, Result};

/// Extracts the signed-in user, and turns anyone else away: with 401, or with a redirect if
/// [`sign_in_url`](crate::SessionsBuilder::sign_in_url) is set.
///
/// `Option<SignedIn>` lets anonymous visitors through. A failing store is a 503 either way.
#[derive(Clone, Debug)]
pub struct SignedIn {
    user: String,
    device: DeviceId,
    since: OffsetDateTime,
    sessions: Sessions,
}

impl SignedIn {
    /// What was given to [`Session::login`].
    pub fn user(&self) -> &str {
        &self.user
    }

    /// This session's public name.
    pub fn device(&self) -> DeviceId {
        self.device
    }

    /// When the user signed in, to ask for a fresh login before a sensitive action.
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

impl Session {
    /// What the [`SignedIn`] extractor would give.
    pub async fn signed_in(&self) -> Result<Option<SignedIn>> {
        let identity = self.visit().await?.identity().await?;
        Ok(identity.and_then(|identity| {
            Some(SignedIn {
                user: identity.user?,
                device: identity.device,
                since: identity.since.into(),
                sessions: self.0.sessions.clone(),
            })
        }))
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
        session.signed_in().await.map_err(IntoResponse::into_response)?.ok_or_else(|| {
            let refusal = "Sign in first.";
            match (session.0.channel, &session.0.sessions.0.sign_in_url) {
                (Channel::Cookie, Some(url)) => {
                    (StatusCode::SEE_OTHER, [(header::LOCATION, url.clone())]).into_response()
                }
                (Channel::Cookie, None) => (StatusCode::UNAUTHORIZED, refusal).into_response(),
                (Channel::Header, _) => {
                    let challenge =
                        [(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))];
                    (StatusCode::UNAUTHORIZED, challenge, refusal).into_response()
                }
            }
        })
    }
}
