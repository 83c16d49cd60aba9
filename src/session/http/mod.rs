//! Sessions over HTTP.

mod builder;
mod context;
mod cookie;
mod flash;
mod id_codec;
mod layer;
mod other_layers;
mod protection;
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
pub(super) use self::{
    context::{Context, expiry_from, log_lost_change},
    protection::Rollout,
};
