#![doc = include_str!("../../docs/queue.md")]

mod backend;
mod builder;
mod dead;
mod handle;
mod job;
mod memory;
mod policy;
mod record;
mod redis;
mod worker;

pub use self::{
    builder::QueueBuilder,
    dead::{DeadLetter, DeadLetterId},
    handle::{Counts, Queue},
    job::{Job, JobId},
};
