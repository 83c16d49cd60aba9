//! Where a user is signed in, and the ways to sign out.

use askama::Template;
use axum::{
    Extension,
    extract::{Path, State},
    response::{Redirect, Response},
};
use cloakroom::{
    Device, DeviceId, Result, Session, SignedIn, code::CodeError, time::OffsetDateTime,
};
use serde::{Deserialize, Serialize};

use crate::{
    App,
    browser::Browser,
    challenge::{Challenge, Goal},
    page::Page,
};

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Target {
    Device(DeviceId),
    Everywhere,
}

#[derive(Template)]
#[template(path = "devices.html", config = "examples/login/askama.toml")]
struct Devices<'a> {
    user: &'a str,
    devices: Vec<Device>,
}

pub async fn list(page: Page, me: SignedIn) -> Result<Response> {
    let mut devices = me.devices().await?;
    devices.sort_by_key(|device| std::cmp::Reverse((device.current, device.last_seen)));
    page.show(Devices { user: me.user(), devices }).await
}

pub async fn sign_out(session: Session) -> Result<Redirect> {
    session.logout().await?;
    session.flash("You are signed out.").await?;
    Ok(Redirect::to("/login"))
}

/// Signs out one device or all. A stolen session must not do that, so it takes a fresh code.
pub async fn revoke(
    State(app): State<App>,
    Extension(browser): Extension<Browser>,
    session: Session,
    me: SignedIn,
    device: Option<Path<DeviceId>>,
) -> Result<Redirect, CodeError> {
    let target = device.map_or(Target::Everywhere, |Path(device)| Target::Device(device));
    // With accounts, look up the user's address here.
    let challenge = Challenge { recipient: me.user().parse()?, goal: Goal::SignOut(target) };
    challenge.start(&app, browser, &session).await
}

/// Does what [`revoke`] was asked, now that `user` has entered the right code.
pub async fn confirmed(
    app: &App,
    session: &Session,
    user: &str,
    target: Target,
) -> Result<Redirect> {
    let Some(me) = session.signed_in().await?.filter(|me| me.user() == user) else {
        return Ok(Redirect::to("/login"));
    };
    match target {
        Target::Device(device) => {
            if app.sessions.revoke(user, device).await? && device != me.device() {
                session.flash("That device is signed out.").await?;
            }
            Ok(Redirect::to("/"))
        }
        Target::Everywhere => {
            // This session goes last, so that after an error the user can still try again.
            app.sessions.revoke_others(user, me.device()).await?;
            session.logout().await?;
            session.flash("You are signed out on every device.").await?;
            Ok(Redirect::to("/login"))
        }
    }
}

fn ago(then: &OffsetDateTime) -> String {
    match (OffsetDateTime::now_utc() - *then).whole_minutes() {
        ..1 => "just now".into(),
        minutes @ 1..60 => format!("{minutes} min ago"),
        minutes @ 60..2880 => format!("{} h ago", minutes / 60),
        minutes => format!("{} days ago", minutes / 1440),
    }
}
