//! Sending a code and checking it, for a sign-in or before other devices are signed out.

use askama::Template;
use axum::{
    Extension, Form,
    extract::State,
    http::HeaderMap,
    response::{IntoResponse, Redirect, Response},
};
use cloakroom::{
    Result, Session,
    code::{CodeError, Recipient},
};
use serde::{Deserialize, Serialize};

use crate::{
    App,
    browser::Browser,
    devices::{self, Target},
    page::Page,
    sender, sign_in,
};

const CHALLENGE: &str = "challenge";

/// What waits for its code. It is kept in the session, and shown as the form for that code.
#[derive(Serialize, Deserialize, Template)]
#[template(path = "code.html", config = "examples/login/askama.toml")]
pub struct Challenge {
    pub recipient: Recipient,
    pub goal: Goal,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Goal {
    SignIn { remember: bool },
    SignOut(Target),
}

#[derive(Deserialize)]
pub struct Guess {
    code: String,
}

impl Challenge {
    /// Sends the code, and leads on to the form for it.
    pub async fn start(
        self,
        app: &App,
        browser: Browser,
        session: &Session,
    ) -> Result<Redirect, CodeError> {
        match self.send(app, browser).await {
            // After a double click, the first request has sent it.
            Ok(()) | Err(CodeError::TooSoon { already_sent: true, .. }) => {}
            Err(error) => return Err(error),
        }
        session.insert(CHALLENGE, &self).await?;
        Ok(Redirect::to("/code"))
    }

    async fn send(&self, app: &App, browser: Browser) -> Result<(), CodeError> {
        let (codes, to) = (app.codes.with_context(browser.context()), self.recipient.clone());
        // A handler is dropped when its browser hangs up, as at a second click. A task is not.
        let sending = tokio::spawn(async move { codes.send(&to, sender::deliver).await });
        sending.await.expect("the sender does not panic")
    }
}

pub async fn form(page: Page, session: Session) -> Result<Response> {
    match session.get::<Challenge>(CHALLENGE).await? {
        Some(challenge) => page.show(challenge).await,
        None => Ok(back_to_the_start()),
    }
}

pub async fn resend(
    State(app): State<App>,
    Extension(browser): Extension<Browser>,
    page: Page,
    session: Session,
) -> Result<Response> {
    let Some(challenge) = session.get::<Challenge>(CHALLENGE).await? else {
        return Ok(back_to_the_start());
    };
    if let Err(error) = challenge.send(&app, browser).await {
        return page.refuse(error, challenge);
    }
    session.flash("We sent you another message.").await?;
    Ok(Redirect::to("/code").into_response())
}

pub async fn verify(
    State(app): State<App>,
    Extension(browser): Extension<Browser>,
    page: Page,
    session: Session,
    headers: HeaderMap,
    Form(guess): Form<Guess>,
) -> Result<Response> {
    // Not `take`: the second request of a double click must find it too.
    let Some(challenge) = session.get::<Challenge>(CHALLENGE).await? else {
        return Ok(back_to_the_start());
    };
    let codes = app.codes.with_context(browser.context());
    if let Err(error) = codes.verify(&challenge.recipient, &guess.code).await {
        return page.refuse(error, challenge);
    }

    session.remove::<Challenge>(CHALLENGE).await?;
    let user = challenge.recipient.as_str();
    let next = match challenge.goal {
        Goal::SignIn { remember } => {
            if remember {
                session.remember();
            }
            sign_in::finish(&session, user, &headers).await
        }
        Goal::SignOut(target) => devices::confirmed(&app, &session, user, target).await,
    };
    Ok(next?.into_response())
}

/// That page sends a signed-in user on to their devices.
fn back_to_the_start() -> Response {
    Redirect::to("/login").into_response()
}
