//! From an email address or phone number, through a code, to a signed-in session.

use askama::Template;
use axum::{
    Extension, Form,
    extract::State,
    http::{HeaderMap, header::USER_AGENT},
    response::{IntoResponse, Redirect, Response},
};
use cloakroom::{EndReason, Result, Session, SignedIn, code::Recipient};
use serde::Deserialize;

use crate::{
    App,
    browser::Browser,
    challenge::{Challenge, Goal},
    page::Page,
};

#[derive(Default, Deserialize, Template)]
#[template(path = "address.html", config = "examples/login/askama.toml")]
pub struct AddressForm {
    address: String,
    #[serde(default)]
    remember: bool,
    #[serde(skip)]
    ended: Option<EndReason>,
}

pub async fn address_form(page: Page, session: Session, me: Option<SignedIn>) -> Result<Response> {
    if me.is_some() {
        return Ok(Redirect::to("/").into_response());
    }
    let ended = session.end_reason().await?;
    page.show(AddressForm { ended, ..AddressForm::default() }).await
}

pub async fn send_code(
    State(app): State<App>,
    Extension(browser): Extension<Browser>,
    page: Page,
    session: Session,
    Form(form): Form<AddressForm>,
) -> Result<Response> {
    let recipient = match Recipient::parse(&form.address) {
        Ok(recipient) => recipient,
        Err(error) => return page.refuse(error.into(), form),
    };
    // No account is looked up here, so the reply cannot tell whether there is one.
    let challenge = Challenge { recipient, goal: Goal::SignIn { remember: form.remember } };
    match challenge.start(&app, browser, &session).await {
        Ok(next) => Ok(next.into_response()),
        Err(error) => page.refuse(error, form),
    }
}

/// Signs in the owner of `address`, who has entered the right code.
pub async fn finish(session: &Session, address: &str, headers: &HeaderMap) -> Result<Redirect> {
    session.set_label(&device_label(headers).unwrap_or_else(|| "Unknown device".into()));
    // With accounts, find or create the user here and sign in their id.
    session.login(address).await?;
    Ok(Redirect::to("/"))
}

/// As in "Firefox on Linux".
fn device_label(headers: &HeaderMap) -> Option<String> {
    let agent = woothee::parser::Parser::new().parse(headers.get(USER_AGENT)?.to_str().ok()?)?;
    let is_known = |part: &&str| *part != woothee::woothee::VALUE_UNKNOWN;
    let parts: Vec<_> = [agent.name, agent.os].into_iter().filter(is_known).collect();
    (!parts.is_empty()).then(|| parts.join(" on "))
}
