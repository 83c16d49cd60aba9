//! What a session's cell holds: its formats, and rules that do no I/O.

mod access;
mod attributes;
mod changes;
mod cipher;
mod format;
mod lifetime;
mod outbox;
mod session;
#[cfg(test)]
mod tests;
mod tombstone;

#[cfg(feature = "events")]
pub(super) use self::tombstone::after_the_last_watch;
pub(super) use self::{
    access::{OldId, Role},
    attributes::{Attribute, Attributes, decode_attribute, update_attribute},
    changes::Changes,
    cipher::RecordCipher,
    format::{Contents, is_tombstone},
    lifetime::{Expiry, LONGEST_CHECK_INTERVAL, Lifetime, Timeouts},
    outbox::Notice,
    session::{Details, Record, Scope},
    tombstone::{Report, Tombstone},
};
pub use self::{outbox::EventKind, tombstone::EndReason};
