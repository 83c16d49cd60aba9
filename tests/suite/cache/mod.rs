//! The cache.

mod clearing;
mod deploys;
mod expiry;
mod faults;
#[cfg(feature = "bloom")]
mod filter;
mod loading;
mod nesting;
mod shards;
mod support;
mod values;
mod writing;
