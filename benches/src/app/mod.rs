//! The app under load: one set of handlers, behind each contender's layer.

mod adapters;
mod auth;
mod contender;
mod handlers;

pub use self::{
    contender::{Contender, Settings, Setup, fred_pool, serve},
    handlers::{Accounts, NOBODY, Route},
};
