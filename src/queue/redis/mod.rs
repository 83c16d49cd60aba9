//! Queues on Redis: a stream of jobs with a consumer group, and a sorted set of delayed ones.
//!
//! Pushing, taking, renewing and finishing each name one key, so they go on while a Cluster slot
//! is half migrated. Only what touches several keys must wait until these are on one node again.

mod keys;
mod listener;
mod reader;
mod reply;
mod shared_read;
mod streams;

pub(super) use self::streams::Streams;
