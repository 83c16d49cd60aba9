use std::time::Duration;

use axum::{
    Form,
    extract::{Query, State},
    http::StatusCode,
    response::Redirect,
};
use cloakroom::Session;

use super::app::{App, Authorization, Failure, Flow, LogoutRequest, Receipt, random_token};

const TEN_MINUTES: Duration = Duration::from_secs(600);
const ONE_DAY: Duration = Duration::from_secs(86_400);

pub async fn start(session: Session, State(app): State<App>) -> Result<Redirect, Failure> {
    let flow = Flow { state: random_token(), nonce: random_token(), verifier: random_token() };
    // One attribute for each flow, so that two tabs do not get in each other's way.
    session.insert_for(&format!("oidc {}", flow.state), &flow, TEN_MINUTES).await?;
    Ok(Redirect::to(&app.provider.authorization_url(&flow)))
}

/// The provider's `form_post` comes without the cookie, so this takes no session.
pub async fn callback(
    State(app): State<App>,
    Form(answer): Form<Authorization>,
) -> Result<Redirect, Failure> {
    let receipt = random_token();
    app.answers.set(&receipt, answer, TEN_MINUTES).await?;
    Ok(Redirect::to(&format!("/oidc/finish?receipt={receipt}")))
}

pub async fn finish(
    session: Session,
    State(app): State<App>,
    Query(Receipt { receipt }): Query<Receipt>,
) -> Result<Redirect, Failure> {
    let answer = app.answers.take(receipt).await?.ok_or(StatusCode::BAD_REQUEST)?;
    let flow: Option<Flow> = session.remove(&format!("oidc {}", answer.state)).await?;
    let flow = flow.ok_or(StatusCode::BAD_REQUEST)?;
    let claims = app.provider.redeem(&answer.code, &flow).ok_or(StatusCode::UNAUTHORIZED)?;

    session.login(&claims.sub).await?;
    if let Some(device) = session.device().await? {
        app.provider_sessions.set(claims.sid, (claims.sub, device), ONE_DAY).await?;
    }
    Ok(Redirect::to("/"))
}

pub async fn back_channel_logout(
    State(app): State<App>,
    Form(request): Form<LogoutRequest>,
) -> Result<(), Failure> {
    let claims = app.provider.verify_logout(&request).ok_or(StatusCode::BAD_REQUEST)?;
    if let Some((user, device)) = app.provider_sessions.get(claims.sid).await? {
        app.sessions.revoke(user, device).await?;
    }
    Ok(())
}
