//! The list of each user's sessions, which is the authority on who is signed in.

pub(super) mod admission;
mod entries;
mod format;
pub(super) mod members;
pub(super) mod place;
mod recheck;
mod storage;

pub(super) use self::{
    entries::{Entries, Entry, EntryState},
    storage::{LoadedIndex, UserIndex},
};
