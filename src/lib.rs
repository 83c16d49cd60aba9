//! Sessions for axum, shared through Redis, and the other state that a scaled-out app shares.
//!
//! ```
//! use axum::{Router, routing::get};
//! use cloakroom::{Session, Sessions, Store};
//!
//! async fn visit(session: Session) -> cloakroom::Result<String> {
//!     let visits = session.update("visits", |n: Option<u64>| n.unwrap_or(0) + 1).await?;
//!     Ok(format!("visit {visits}"))
//! }
//!
//! async fn app() -> cloakroom::Result<Router> {
//!     let store = Store::connect("redis://127.0.0.1").await?;
//!     let sessions = Sessions::builder(store).build()?;
//!     Ok(Router::new().route("/", get(visit)).layer(sessions.layer()))
//! }
//! ```
//!
//! Start with [`Store`], [`Sessions`] and [`Session`], and read on in the
//! [manual](https://docs.rs/cloakroom/latest/cloakroom/manual/). Each other module is a cargo
//! feature of the same name, and `full` turns them all on.

#![cfg_attr(docsrs, feature(doc_cfg))]

#[cfg(feature = "admission")]
pub mod admission;
#[cfg(any(feature = "lock", feature = "queue"))]
mod backoff;
#[cfg(feature = "bloom")]
pub mod bloom;
#[cfg(feature = "cache")]
pub mod cache;
mod clock;
#[cfg(feature = "code")]
pub mod code;
mod codec;
mod error;
mod key;
#[cfg(any(feature = "cache", feature = "lock", feature = "queue"))]
mod lease;
#[cfg(feature = "limit")]
pub mod limit;
#[cfg(any(feature = "bloom", feature = "cache"))]
mod load;
#[cfg(feature = "lock")]
pub mod lock;
#[cfg(all(doc, feature = "full"))]
pub mod manual;
mod outage;
#[cfg(feature = "queue")]
pub mod queue;
mod response;
mod secret;
mod session;
mod settings;
mod store;
mod table;
#[cfg(test)]
mod testing;
#[cfg(feature = "token")]
pub mod token;
#[cfg(feature = "cli")]
mod usage;

#[cfg(feature = "cli")]
pub use crate::usage::Usage;
pub use crate::{
    error::{Error, ErrorKind, Result},
    key::Key,
    secret::Secret,
    session::*,
    store::*,
    table::*,
};
#[cfg(feature = "axum-login")]
pub use axum_login;
pub use cookie::SameSite;
pub use time;
pub use tower_sessions;

/// Compiles the README's code.
#[cfg(all(doctest, feature = "full"))]
#[doc = include_str!("../README.md")]
mod readme {}
