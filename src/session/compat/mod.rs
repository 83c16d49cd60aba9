//! Living with tower-sessions and axum-login.

#[cfg(feature = "axum-login")]
mod auth;
mod axum_login;
pub(super) mod bridge;
pub(super) mod import;
mod peek;

#[cfg(feature = "axum-login")]
pub use self::auth::AuthLayer;
pub use self::import::Import;
