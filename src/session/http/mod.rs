//! Sessions over HTTP.

mod builder;
pub(super) mod cookie;
#[cfg(feature = "events")]
mod events;
mod flash;
mod handle;
#[cfg(any(feature = "admission", feature = "limit"))]
mod hooks;
mod id_codec;
mod layer;
#[cfg(feature = "cli")]
mod operator;
mod sessions;
mod signed_in;
pub(super) mod transport;

pub use self::{
    builder::SessionsBuilder,
    cookie::CookieSettings,
    handle::Session,
    layer::{SessionFuture, SessionLayer, SessionService},
    sessions::Sessions,
    signed_in::SignedIn,
    transport::Transport,
};
use super::compat::bridge;
