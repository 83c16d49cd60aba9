#![doc = include_str!("../../docs/cache.md")]

mod builder;
mod entry;
mod fetch;
mod flight;
mod generation;
mod handle;
mod invalidate;
mod lease;
mod local;
mod pending;
mod permits;
mod policy;
mod row;
mod rules;
mod shards;
mod shared;
mod unclaimed;
mod warm;
mod write;

pub use self::{builder::CacheBuilder, handle::Cache, shards::Shards};
pub use crate::load::LoadError;
