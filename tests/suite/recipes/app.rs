//! What the recipes leave to the app: its users, its mail and its identity provider.

use std::{collections::HashMap, sync::Arc, time::Duration};

use axum::{
    http::StatusCode,
    response::{IntoResponse, Response},
};
use cloakroom::{
    DeviceId, Secret, Sessions, Store, Table,
    code::{Codes, Recipient},
    limit::RateLimiter,
};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

#[derive(Clone)]
pub struct App {
    pub sessions: Sessions,
    pub guesses: RateLimiter,
    pub reset_codes: Codes,
    pub answers: Table<Authorization>,
    pub provider_sessions: Table<(String, DeviceId)>,
    pub provider: Provider,
    pub mail: Arc<Mutex<Vec<String>>>,
    passwords: Arc<Mutex<HashMap<String, String>>>,
}

impl App {
    pub fn new() -> Self {
        let store = Store::memory();
        Self {
            sessions: Sessions::builder(store.clone()).build().unwrap(),
            guesses: RateLimiter::builder(store.clone(), "guesses")
                .quota(5, Duration::from_secs(900))
                .build()
                .unwrap(),
            reset_codes: Codes::builder(store.clone(), "reset", Secret::new([7; 32]).unwrap())
                .build()
                .unwrap(),
            answers: store.table("oidc", "answers"),
            provider_sessions: store.table("oidc", "sessions"),
            provider: Provider,
            mail: Arc::default(),
            passwords: Arc::new(Mutex::new(
                ["ada", "root"].map(|user| (user.into(), "old".into())).into(),
            )),
        }
    }

    pub fn check_password(&self, form: &Credentials) -> Option<String> {
        (self.passwords.lock().get(&form.user) == Some(&form.password)).then(|| form.user.clone())
    }

    pub fn password_version(&self, user: &str) -> u64 {
        u64::from(self.passwords.lock()[user] != "old")
    }

    pub fn check_code(&self, user: &str, form: &OneTimeCode) -> bool {
        form.code == format!("code-of-{user}")
    }

    pub fn mail_if_registered(&self, recipient: &Recipient, token: &str) {
        self.mail
            .lock()
            .extend((recipient.as_str() == "ada@example.com").then(|| token.to_owned()));
    }

    pub fn set_password(&self, recipient: &Recipient, password: &str) -> String {
        let user = recipient.as_str().split('@').next().unwrap().to_owned();
        self.passwords.lock().insert(user.clone(), password.into());
        user
    }

    pub fn may_impersonate(&self, admin: &str, customer: &str) -> bool {
        admin == "root" && customer != "root"
    }
}

/// Its code is the flow's nonce, and its logout token is the `sid`.
#[derive(Clone)]
pub struct Provider;

impl Provider {
    pub fn authorization_url(&self, flow: &Flow) -> String {
        format!("https://id.example/?state={}&code={}", flow.state, flow.nonce)
    }

    pub fn redeem(&self, code: &str, flow: &Flow) -> Option<Claims> {
        (code == flow.nonce).then(|| Claims { sub: "ada".into(), sid: flow.state.clone() })
    }

    pub fn verify_logout(&self, request: &LogoutRequest) -> Option<Claims> {
        Some(Claims { sub: "ada".into(), sid: request.logout_token.clone() })
    }
}

pub fn random_token() -> String {
    format!("{:032x}", rand::random::<u128>())
}

macro_rules! forms {
    ($($name:ident { $($field:ident: $kind:ty),+ })+) => {
        $(#[derive(Serialize, Deserialize)] pub struct $name { $(pub $field: $kind),+ })+
    };
}

forms! {
    Credentials { user: String, password: String }
    OneTimeCode { code: String }
    Flow { state: String, nonce: String, verifier: String }
    Authorization { state: String, code: String }
    Receipt { receipt: String }
    Claims { sub: String, sid: String }
    LogoutRequest { logout_token: String }
    Address { email: String }
    NewPassword { token: String, password: String }
    PaymentReturn { order: u64 }
}

/// Any error, as its response.
pub struct Failure(Box<Response>);

macro_rules! failures {
    ($($error:ty),+) => {
        $(impl From<$error> for Failure {
            fn from(error: $error) -> Self {
                Self(error.into_response().into())
            }
        })+
    };
}

failures!(
    StatusCode,
    cloakroom::Error,
    cloakroom::code::CodeError,
    cloakroom::code::RecipientError,
    cloakroom::limit::LimitError
);

impl From<tokio::task::JoinError> for Failure {
    fn from(_: tokio::task::JoinError) -> Self {
        StatusCode::INTERNAL_SERVER_ERROR.into()
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        *self.0
    }
}
