//! Finds, decrypts and changes records in the store.
//!
//! A record's key depends on the secret, so during a rotation a recipient has one under each.
//! An instance cannot tell which of its secrets the others know. It applies every rule to all its
//! records, and stops at the first refusal. The record that all instances share then sees every
//! call, and alone is enough to keep a code single-use and a budget whole.

mod copies;
mod location;
mod table;
mod undo;

pub(super) use self::{
    copies::Copies,
    table::Records,
    undo::{Undo, keep_trying},
};
