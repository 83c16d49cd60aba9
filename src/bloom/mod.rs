#![doc = include_str!("../../docs/bloom.md")]

mod builder;
mod filter;
mod journal;
mod rebuild;
mod replica;
pub(crate) mod shared;

pub use self::{builder::BloomFilterBuilder, filter::BloomFilter};
pub use crate::load::LoadError;
