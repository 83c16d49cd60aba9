//! Access tokens over HTTP.

use axum_core::{
    extract::{FromRef, FromRequestParts},
    response::{IntoResponse, Response},
};
use http::{StatusCode, header, request::Parts};

use crate::token::{AccessToken, Claims, Issuer, TokenError, Verifier};
use crate::{Session, session::bearer};

impl Issuer {
    /// Mints a token for the session's user, to end no later than the session's absolute limit.
    ///
    /// It asks the store again, in two more round trips, so a session that has ended since it was
    /// read gives [`TokenError::SignedOut`]. It is safe to cancel.
    pub async fn mint(&self, session: &Session) -> Result<AccessToken, TokenError> {
        Box::pin(self.mint_for(session)).await
    }
}

impl<S: Sync> FromRequestParts<S> for Claims
where
    Verifier: FromRef<S>,
{
    type Rejection = TokenError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, TokenError> {
        let token = bearer(&parts.headers).ok_or(TokenError::Missing)?;
        Verifier::from_ref(state).verify(str::from_utf8(token).map_err(|_| TokenError::Invalid)?)
    }
}

/// JSON with `access_token`, `token_type` and `expires_in`, which no cache may keep.
impl IntoResponse for AccessToken {
    fn into_response(self) -> Response {
        let headers =
            [(header::CONTENT_TYPE, "application/json"), (header::CACHE_CONTROL, "no-store")];
        (headers, serde_json::json!(self).to_string()).into_response()
    }
}

impl IntoResponse for TokenError {
    fn into_response(self) -> Response {
        let challenge = match self {
            Self::Store(error) => return error.into_response(),
            Self::SignedOut | Self::Missing => "Bearer",
            Self::Expired | Self::Invalid => r#"Bearer error="invalid_token""#,
        };
        (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, challenge)], self.to_string())
            .into_response()
    }
}
