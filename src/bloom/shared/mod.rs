//! What Bloom filters are made of: stable hashing, local bits, and the copy in the store.

mod bits;
mod memory;
mod request;
mod scripts;

#[cfg(test)]
pub(super) use self::memory::Filters;
pub(crate) use self::{
    bits::{Bits, Fingerprint, Shape},
    request::{Answer, Generation, Request},
};
