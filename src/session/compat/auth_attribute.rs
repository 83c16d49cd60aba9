//! The attribute in which axum-login keeps its user.
//!
//! A session that loses it is signed out for axum-login, so it must be for everyone else too. That
//! holds on every instance, with or without the feature.

use serde_json::Value;

use crate::{Result, session::request::RequestSession};

pub(in crate::session) const KEY: &str = "axum-login.data";

/// The user's id as text: a string or UUID as it is, a number in decimal, anything else as JSON.
pub(super) fn user_in(data: &Value) -> Option<String> {
    match data.get("user_id")? {
        Value::Null => None,
        Value::String(text) => Some(text.clone()),
        other => Some(other.to_string()),
    }
}

pub(in crate::session) async fn is_in(request: &RequestSession) -> Result<bool> {
    request.get(KEY, |data| Ok(data.is_some())).await
}
