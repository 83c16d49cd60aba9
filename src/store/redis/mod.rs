//! The Redis back end, and the only place that names fred.
//!
//! fred serves as a client for single connections. It never reconnects, retries, follows a
//! redirect or asks Sentinel, because under faults each of those can cross replies, repeat a
//! write or hang (see `docs/design.md`). One rule stands in for them all: **a connection that
//! fails or falls silent is thrown away, and the topology is asked again.**
//!
//! An operation goes from [`client`], which picks the node and retries where that is safe,
//! through that [`node`]'s [`pipeline`], into a [`batch`], and out over a [`connection`].

pub(super) mod batch;
mod blocking;
mod client;
pub(super) mod command;
mod config;
mod connection;
mod connector;
mod fault;
mod handshake;
mod node;
mod pipeline;
mod replication;
mod report;
mod router;
mod scan;
#[cfg(feature = "tls")]
pub(super) mod tls;
mod topology;

pub(super) use self::blocking::BlockingConnection;
pub(crate) use self::client::Redis;
pub(super) use self::config::{Limits, Settings};
