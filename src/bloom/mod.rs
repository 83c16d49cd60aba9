#![doc = include_str!("../../docs/bloom.md")]

mod audit;
mod builder;
mod filter;
mod journal;
mod rebuild;
mod replica;
pub(crate) mod shared;
mod sync;

pub use self::{builder::BloomFilterBuilder, filter::BloomFilter};
pub use crate::load::LoadError;
