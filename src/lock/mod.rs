#![doc = include_str!("../../docs/lock.md")]

mod acquire;
mod builder;
mod claim;
mod error;
mod fence;
mod guard;
mod line;
mod local;
mod locks;
mod place;
mod record;
mod response;

pub use self::{builder::LocksBuilder, error::LockError, guard::LockGuard, locks::Locks};
