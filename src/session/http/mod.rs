//! Sessions over HTTP.

mod builder;
pub(super) mod cookie;
mod flash;
mod id_codec;
mod layer;
mod response;
mod return_to;
mod session;
mod sessions;
mod settings;
mod signed_in;
pub(super) mod transport;

pub use self::{
    builder::SessionsBuilder,
    cookie::CookieSettings,
    layer::{SessionFuture, SessionLayer, SessionService},
    return_to::ReturnTo,
    session::Session,
    sessions::Sessions,
    settings::SessionSettings,
    signed_in::SignedIn,
    transport::Transport,
};
