//! One request's view of its session.
//!
//! [`RequestSession`] reads the session on first use and collects changes in its [`state`]. A
//! [`Writer`] stores them, and [`finish`] says what the response must do.

pub(super) mod connection;
pub(super) mod finish;
mod login;
mod logout;
mod presented;
mod session;
mod state;
mod writer;

pub(super) use self::{
    finish::{CookieAction, ResponseAction},
    presented::{Origin, PresentedId, PresentedIds},
    session::{Delivery, Mark, RequestSession},
    state::PendingSettings,
    writer::Writer,
};
