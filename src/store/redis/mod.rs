//! The Redis back end.
//!
//! An operation goes from [`client`], which asks the [`router`] for the key's master and retries
//! where that is safe, into a [`pipeline`] of that [`node`], which batches it and sends it over a
//! [`connection`]. [`topology`] keeps the router up to date, and [`start_up`] tries the server.
//!
//! Only `connection` names fred, as a client for single connections. It never reconnects, retries,
//! follows a redirect or asks Sentinel, because under faults each of those can cross replies,
//! repeat a write or hang (see `docs/design.md`). One rule stands in for them all: **a connection
//! that fails or falls silent is thrown away, and the topology is asked again.**

mod address;
mod blocking;
mod client;
pub(super) mod command;
mod config;
mod connection;
mod connector;
pub(super) mod credentials;
mod delta;
mod deployment;
mod fault;
mod handshake;
mod info;
mod node;
mod operation;
mod pipeline;
mod report;
mod router;
mod scan;
mod scripts;
mod start_up;
#[cfg(feature = "tls")]
pub(super) mod tls;
mod topology;
mod url;
#[cfg(feature = "tls")]
mod verifier;

pub(super) use self::{
    blocking::BlockingConnection,
    config::{Limits, Settings},
    deployment::History,
};
pub(crate) use self::{client::Redis, scripts::Script};
