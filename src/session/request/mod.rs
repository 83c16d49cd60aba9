//! One request's view of its session.

mod access;
#[cfg(feature = "token")]
mod confirm;
mod detached;
mod finish;
#[cfg(any(feature = "admission", feature = "limit"))]
mod hooks;
mod presented;
mod state;
mod transitions;

pub(crate) use self::{
    finish::{CookieAction, ResponseAction},
    presented::{Origin, Presented, PresentedId},
    state::RequestSession,
};
