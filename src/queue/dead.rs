//! Jobs that were given up.

use std::{fmt, marker::PhantomData, str::FromStr};

use bytes::Bytes;
use serde::de::DeserializeOwned;
use time::OffsetDateTime;

use super::{
    JobId,
    backend::{Entry, EntryId},
    record::{Note, Record},
};
use crate::{Error, ErrorKind, Result, clock::Timestamp};

/// A job that ran out of attempts. It stays until it is retried or discarded.
pub struct DeadLetter<T> {
    id: DeadLetterId,
    job: Bytes,
    note: Note,
    data: PhantomData<fn() -> T>,
}

/// Names a dead letter, and its place in the list. It can be printed and parsed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DeadLetterId(pub(super) EntryId);

impl<T> DeadLetter<T> {
    pub(super) fn new(entry: Entry) -> Self {
        // One unreadable note must not hide the rest of the page.
        let note =
            Note::decode(&entry.note).unwrap_or_else(|error| Note::new(0, &error.to_string()));
        Self { id: DeadLetterId(entry.id), job: entry.job, note, data: PhantomData }
    }

    /// The id by which the letter is retried or discarded.
    pub fn id(&self) -> DeadLetterId {
        self.id
    }

    /// The id that the job was pushed with, unless the stored job is unreadable.
    pub fn job_id(&self) -> Option<JobId> {
        Record::decode(&self.job).ok().map(|record| record.id)
    }

    /// What was pushed. It fails with [`Value`](ErrorKind::Value) if that is not a `T`.
    pub fn data(&self) -> Result<T>
    where
        T: DeserializeOwned,
    {
        Record::decode(&self.job)?.data()
    }

    /// How many attempts failed.
    pub fn attempts(&self) -> u32 {
        self.note.attempts
    }

    /// Why the last attempt failed, cut to 1,024 bytes.
    pub fn reason(&self) -> &str {
        &self.note.reason
    }

    /// When the job was given up, by the store's clock.
    pub fn died_at(&self) -> OffsetDateTime {
        Timestamp::from_millis(self.id.0.millis).into()
    }
}

impl<T> fmt::Debug for DeadLetter<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DeadLetter")
            .field("id", &self.id)
            .field("attempts", &self.note.attempts)
            .finish_non_exhaustive()
    }
}

impl fmt::Display for DeadLetterId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for DeadLetterId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        EntryId::parse(text.trim()).map(Self).ok_or_else(|| {
            Error::new(ErrorKind::InvalidInput, "a dead letter's id looks like 1700000000000-0")
        })
    }
}
