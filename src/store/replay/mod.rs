//! Writes that took access away, remembered and made again when Redis has lost them.

mod log;
mod replayer;

pub(super) use self::{
    log::Importance,
    replayer::{Checkpoint, Replayer},
};
