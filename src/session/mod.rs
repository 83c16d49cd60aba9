//! The rules of sessions, free of HTTP.
//!
//! [`record`], [`attributes`], [`lifetime`] and [`index`] are stored formats and pure rules.
//! [`SessionRepository`] applies them to the store, and a [`RequestSession`] is one request's view of its session.

mod attributes;
mod cipher;
mod compat;
#[cfg(feature = "token")]
mod confirm;
mod devices;
#[cfg(feature = "events")]
mod events;
mod http;
mod id;
mod import;
mod index;
mod lifetime;
mod record;
mod repository;
mod request;
mod rotation;
#[cfg(feature = "cli")]
mod unreadable;
mod user_index;
mod watch;

#[cfg(feature = "axum-login")]
pub use self::compat::auth::AuthLayer;
#[cfg(feature = "events")]
pub(crate) use self::events::Recorder;
#[cfg(feature = "events")]
pub use self::events::{Event, EventKind};
#[cfg(feature = "token")]
pub(crate) use self::http::transport::bearer;
pub use self::http::*;
#[cfg(any(feature = "encryption", feature = "signing"))]
pub(crate) use self::repository::Unprotected;
pub(crate) use self::{
    attributes::Attributes,
    cipher::RecordCipher,
    id::{Digest, SessionId},
    lifetime::{Expiry, Timeouts},
    repository::{Policy, SessionRepository},
    request::{CookieAction, Origin, Presented, PresentedId, RequestSession, ResponseAction},
};
pub use self::{devices::Device, id::DeviceId, import::Import, index::WhenFull, record::EndReason};
