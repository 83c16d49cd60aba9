//! axum-login on top of the session layer.
//!
//! axum-login tells no one of a login: it only sets an attribute in a tower session. So the
//! [`layer`] gives it a tower session of its own, whose [`store`] can tell each of its calls from
//! the app's.

mod layer;
mod store;

pub use self::layer::{AuthLayer, AuthService};
