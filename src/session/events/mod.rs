//! Session events, delivered through the job queue.
//!
//! A write that starts or signs in a session leaves its events in the session's outbox, and they
//! are queued once the response has gone. An end is queued by whoever causes it. Behind both stands
//! a *watch*: a delayed job that looks at the session when its deadline comes, and reports any end
//! that no one else has.

mod handler;
mod job;
mod ledger;
mod publisher;
mod queues;
mod watch;

pub use self::job::Event;
pub(super) use self::{handler::handle, publisher::Publisher};
