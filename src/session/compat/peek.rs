//! Whether a `tower_sessions::Session` that has no id was looked at.
//!
//! Such a session answers without asking its store. The page still depends on there being no
//! cookie, and a cache must not serve it to visitors who have one. Only the session's `Debug`
//! shows that it has made itself a record, so this reads that, without allocating. If the output
//! ever changes, the answer becomes "yes", which costs a needless `Vary` and nothing else.

use std::fmt::{self, Write};

pub(super) fn was_looked_at(session: &tower_sessions::Session) -> bool {
    let mut scan = Scan::Searching;
    // The scan stops the formatter with an error once it knows.
    let _ = write!(scan, "{session:?}");
    scan != Scan::NoRecord
}

#[derive(PartialEq)]
enum Scan {
    Searching,
    InRecord,
    NoRecord,
}

impl Write for Scan {
    fn write_str(&mut self, piece: &str) -> fmt::Result {
        match (&self, piece) {
            (Self::Searching, "record") => *self = Self::InRecord,
            (Self::InRecord, "Some" | "expiry") => return Err(fmt::Error),
            (Self::InRecord, "None") => {
                *self = Self::NoRecord;
                return Err(fmt::Error);
            }
            _ => {}
        }
        Ok(())
    }
}
