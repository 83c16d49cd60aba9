use axum::{Form, extract::State};
use cloakroom::code::Recipient;

use super::app::{Address, App, Failure, NewPassword};

pub async fn request(State(app): State<App>, Form(form): Form<Address>) -> Result<(), Failure> {
    // Issued for any address, so that the answer does not tell who has an account.
    let recipient = Recipient::parse(&form.email)?;
    let code = app.reset_codes.issue(&recipient).await?;
    app.mail_if_registered(&recipient, app.reset_codes.link(&code)?.as_str());
    Ok(())
}

/// The link opens a form, which posts here. A mail scanner that follows it spends nothing.
pub async fn reset(State(app): State<App>, Form(form): Form<NewPassword>) -> Result<(), Failure> {
    let recipient = app.reset_codes.verify_link(&form.token).await?;
    // In a task of its own, so that a client who hangs up cannot stop it half-way.
    let change = tokio::spawn(async move {
        let user = app.set_password(&recipient, &form.password);
        app.sessions.revoke_all(&user).await?;
        app.reset_codes.cancel(&recipient).await
    });
    Ok(change.await??)
}
