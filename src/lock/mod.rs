#![doc = include_str!("../../docs/lock.md")]

mod builder;
mod claim;
mod error;
mod guard;
mod locks;
mod micros;
mod record;
mod response;

pub use self::{builder::LocksBuilder, error::LockError, guard::LockGuard, locks::Locks};
