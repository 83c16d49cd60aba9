//! The task that batches the operations for one connection, and keeps their deadlines.
//!
//! It sets no timer for a batch to fill, and at most lets callers who are ready go first. A read joins
//! only a command that has not been sent yet, and cannot see a state from before it was asked for.
//!
//! A [`job`] waits in the [`backlog`] until the [`window`] has room for it. The [`driver`] then
//! sends it in a [`flight`], which is one or more [`batch`]es whose replies are handed out together.

mod backlog;
mod batch;
mod driver;
mod flight;
mod job;
mod link;
mod window;

pub(super) use self::{driver::Pipeline, link::Purpose};
