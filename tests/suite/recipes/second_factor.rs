use std::time::Duration;

use axum::{Form, extract::State, http::StatusCode};
use cloakroom::{ReturnTo, Session};

use super::app::{App, Credentials, Failure, OneTimeCode};

pub async fn password(
    session: Session,
    State(app): State<App>,
    Form(form): Form<Credentials>,
) -> Result<(), Failure> {
    let user = app.check_password(&form).ok_or(StatusCode::UNAUTHORIZED)?;
    // Whoever may have planted the old id must not share the half-finished login.
    session.cycle_id().await?;
    let awaiting = (&user, app.password_version(&user));
    Ok(session.insert_for("awaiting_code", awaiting, Duration::from_secs(300)).await?)
}

pub async fn code(
    session: Session,
    back: ReturnTo,
    State(app): State<App>,
    Form(form): Form<OneTimeCode>,
) -> Result<ReturnTo, Failure> {
    let awaiting: Option<(String, u64)> = session.get("awaiting_code").await?;
    // A password reset must also stop a login that is half-way.
    let awaiting = awaiting.filter(|(user, version)| app.password_version(user) == *version);
    let (user, _) = awaiting.ok_or(StatusCode::UNAUTHORIZED)?;
    // Counted by user, since someone who has the password can start any number of sessions.
    app.guesses.check(&user).await?;
    if !app.check_code(&user, &form) {
        return Err(StatusCode::UNAUTHORIZED.into());
    }
    session.remove::<(String, u64)>("awaiting_code").await?;
    session.login(user).await?;
    Ok(back)
}
