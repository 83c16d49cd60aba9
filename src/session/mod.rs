//! Sessions.
//!
//! To follow a request, start in `http/layer.rs` and go on from there:
//!
//! - A read: `Session::get`, `RequestSession::load`, `lookup::load`, `SessionRepository::read`,
//!   `Store::read`.
//! - A write: `State::stage` keeps the change. After the handler, `request/finish.rs` calls
//!   `Writer::save`, `SessionRepository::edit` and `Store::modify_from`.
//! - A login: `request::login::sign_in`, `Login::run`, and `NewId::deliver` with the response. The
//!   first use of the new id settles it, in `lookup::load`.
//!
//! | Folder or file | Job |
//! |---|---|
//! | `http/` | The public types: the layer, the extractors, the cookie and the builder |
//! | `compat/` | `tower_sessions::Session`, axum-login and imports |
//! | `request/` | One request's view of its session, and what it has yet to save |
//! | `id`, `loaded` | An id and its digests; a session as one id sees it |
//! | `lookup` | From an id to its session, checked against its user's index |
//! | `login`, `rotation`, `undo`, `revocation`, `sweep` | The steps that change who holds a session |
//! | `index/` | The list of each user's sessions |
//! | `repository`, `ending` | Reading, changing and ending the one cell that a session has for life |
//! | `record/` | What that cell holds: formats and pure rules |
//! | `events/` | Telling the app, through the queue |

mod background;
mod compat;
mod device;
mod ending;
#[cfg(feature = "events")]
mod events;
mod hook;
mod http;
mod id;
mod index;
mod loaded;
mod login;
mod lookup;
mod policy;
mod record;
mod repository;
mod request;
mod revocation;
mod rotation;
#[cfg(all(test, feature = "full"))]
mod simulation;
mod sweep;
mod undo;

#[cfg(feature = "token")]
pub(crate) use self::http::transport::bearer;
#[cfg(feature = "admission")]
pub(crate) use self::id::Digest;
pub use self::{
    compat::*,
    device::{Device, DeviceId, SessionView},
    http::*,
    policy::WhenFull,
    record::EndReason,
};
#[cfg(feature = "events")]
pub use self::{events::Event, record::EventKind};
