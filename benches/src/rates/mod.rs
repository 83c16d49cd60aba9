//! The other features, called in-process, beside the same work in plain fred commands.
//!
//! The plain side is what one would write by hand. It waits for no replica, settles no lost reply
//! and keeps no budget, so it shows what the guarantees cost.

mod calls;
mod jobs;
mod ours;
mod plain;
mod turn;

pub use self::{
    jobs::JOBS,
    turn::{Turn, compare},
};
