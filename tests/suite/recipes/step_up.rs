use axum::{Form, extract::State, http::StatusCode};
use cloakroom::{
    Session, SignedIn,
    time::{Duration, OffsetDateTime},
};

use super::app::{App, Credentials, Failure};

/// Call it first in every handler that does something sensitive.
pub fn require_fresh(me: &SignedIn) -> Result<(), StatusCode> {
    let is_fresh = OffsetDateTime::now_utc() - me.since() < Duration::minutes(5);
    if is_fresh { Ok(()) } else { Err(StatusCode::FORBIDDEN) }
}

pub async fn confirm(
    me: SignedIn,
    session: Session,
    State(app): State<App>,
    Form(form): Form<Credentials>,
) -> Result<(), Failure> {
    app.guesses.check(me.user()).await?;
    if app.check_password(&form).as_deref() != Some(me.user()) {
        return Err(StatusCode::UNAUTHORIZED.into());
    }
    Ok(session.reauthenticated().await?)
}
