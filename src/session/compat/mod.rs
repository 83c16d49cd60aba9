//! Living with tower-sessions and axum-login.

#[cfg(feature = "axum-login")]
pub(super) mod auth;
pub(super) mod axum_login;
pub(super) mod bridge;
mod peek;
