use std::time::Duration;

use axum::{
    extract::{Path, State},
    http::StatusCode,
};
use cloakroom::{Session, SignedIn};

use super::{
    app::{App, Failure},
    step_up::require_fresh,
};

pub async fn start(
    me: SignedIn,
    session: Session,
    State(app): State<App>,
    Path(customer): Path<String>,
) -> Result<(), Failure> {
    require_fresh(&me)?;
    if !app.may_impersonate(me.user(), &customer) {
        return Err(StatusCode::FORBIDDEN.into());
    }
    session.cycle_id().await?;
    Ok(session.insert_for("acting_as", customer, Duration::from_secs(15 * 60)).await?)
}

/// Whose data a page shows. The audit log takes `me.user()`, which stays the admin.
pub async fn subject(me: SignedIn, session: Session) -> cloakroom::Result<String> {
    Ok(session.get("acting_as").await?.unwrap_or_else(|| me.user().to_owned()))
}

pub async fn stop(session: Session) -> cloakroom::Result<()> {
    session.remove::<String>("acting_as").await.map(drop)
}
