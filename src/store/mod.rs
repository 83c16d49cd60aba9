//! Where shared state lives: in Redis, or in memory for development and tests.
//!
//! The one primitive is the [`Cell`]: bytes with a revision and a deadline. Features read cells
//! and change them through [`Store::modify`], which makes their rules plain functions. The store
//! knows no feature: one that needs Redis's own structures brings its own [`Script`].

#![cfg_attr(
    not(all(feature = "full", feature = "cli")),
    allow(dead_code, unused_imports, reason = "each feature uses only a part of the store")
)]

mod backend;
mod blocking;
mod builder;
mod cell;
mod cells;
mod fairness;
mod handle;
mod memory;
mod modify;
pub(crate) mod observe;
mod priority;
mod redis;
mod replay;
mod touch;
mod write_queue;

#[cfg(feature = "tls")]
pub use self::redis::tls::Tls;
#[cfg(test)]
#[allow(unused_imports)]
pub(crate) use self::{
    backend::{Backend, Native},
    cell::Write,
};
pub(crate) use self::{
    blocking::BlockingReader,
    cell::{Cell, Durability, Snapshot, Written},
    modify::Change,
    priority::in_background,
    redis::{
        Script,
        command::{Command, Reply},
    },
};
pub use self::{builder::StoreBuilder, handle::Store, redis::credentials::Credentials};
