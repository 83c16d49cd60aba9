//! The integration tests, against the memory store and real Redis servers that they start.

// A one-line handler is clearest as `Ok(session.insert(..).await?)`.
#![allow(clippy::unit_arg)]

#[macro_use]
mod support;

#[cfg(feature = "admission")]
mod admission;
#[cfg(feature = "bloom")]
mod bloom;
#[cfg(feature = "cache")]
mod cache;
#[cfg(feature = "cli")]
mod cli;
#[cfg(feature = "code")]
mod code;
mod examples;
#[cfg(feature = "limit")]
mod limit;
#[cfg(feature = "lock")]
mod lock;
#[cfg(feature = "queue")]
mod queue;
#[cfg(all(feature = "code", feature = "queue"))]
mod queued_codes;
#[cfg(all(feature = "code", feature = "limit"))]
mod recipes;
mod session;
#[cfg(all(
    feature = "bloom",
    feature = "cache",
    feature = "limit",
    feature = "lock",
    feature = "queue"
))]
mod shop;
mod store;
mod table;
#[cfg(feature = "token")]
mod token;
