//! What axum-login keeps in a session.

use serde_json::Value;

/// The attribute that it uses unless told otherwise.
pub(crate) const KEY: &str = "axum-login.data";

/// The user's id as text: a string or UUID as it is, a number in decimal, anything else as JSON.
pub(crate) fn user_in(data: &Value) -> Option<String> {
    match data.get("user_id")? {
        Value::Null => None,
        Value::String(text) => Some(text.clone()),
        other => Some(other.to_string()),
    }
}
