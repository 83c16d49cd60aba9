//! Living with tower-sessions and axum-login.

pub(super) mod auth_attribute;
#[cfg(feature = "axum-login")]
mod axum_login;
pub(super) mod import;
pub(super) mod tower_sessions;

#[cfg(feature = "axum-login")]
pub use self::axum_login::{AuthLayer, AuthService};
pub use self::import::{BesideLayer, BesideService, Import, OldStore};
