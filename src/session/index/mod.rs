//! The list of each user's sessions, which is the authority on who is signed in.

mod entries;
pub(super) mod eviction;
mod format;
pub(super) mod limit;
pub(super) mod members;
mod recheck;
mod storage;
mod sweeps;

pub(super) use self::{
    entries::{Entries, Entry, EntryState},
    storage::{LoadedIndex, UserIndex},
};
