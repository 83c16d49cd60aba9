//! The stored forms of a job and of the note on a dead letter.

use bytes::Bytes;
use serde::de::DeserializeOwned;

use super::JobId;
use crate::{
    Error, ErrorKind, Result,
    codec::{
        Value, version,
        wire::{Reader, Writer},
    },
};

const VERSION: u8 = 1;
/// The version and the id, which tell one stored job from another.
pub(super) const IDENTITY_LEN: usize = 1 + size_of::<JobId>();
/// A longer reason is cut: a provider's error may hold a whole page.
const MAX_REASON_LEN: usize = 1024;

/// A job: the version, the id, the number of failed attempts, and the value.
#[derive(Clone, Copy)]
pub(super) struct Record<'a> {
    pub(super) id: JobId,
    pub(super) failures: u32,
    pub(super) value: Value<&'a [u8]>,
}

impl<'a> Record<'a> {
    pub(super) fn encode(self) -> Bytes {
        let mut out = vec![VERSION];
        out.extend_from_slice(&self.id.0);
        out.number(self.failures.into());
        self.value.write(&mut out);
        out.into()
    }

    pub(super) fn decode(stored: &'a [u8]) -> Result<Self> {
        read(stored, "the job", |reader| {
            let (id, failures) = (JobId(reader.array()?), reader.number()?.try_into().ok()?);
            Some(Self { id, failures, value: Value::read(reader)? })
        })
    }

    pub(super) fn data<T: DeserializeOwned>(self) -> Result<T> {
        self.value.decode("the job")
    }
}

/// Why a job was given up: the version, the number of attempts, and the last one's error.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Note {
    pub(super) attempts: u32,
    pub(super) reason: String,
}

impl Note {
    pub(super) fn new(attempts: u32, reason: &str) -> Self {
        Self { attempts, reason: Self::shorten(reason).to_owned() }
    }

    pub(super) fn shorten(reason: &str) -> &str {
        (0..=MAX_REASON_LEN).rev().find_map(|end| reason.get(..end)).unwrap_or_default()
    }

    pub(super) fn encode(&self) -> Bytes {
        let mut out = vec![VERSION];
        out.number(self.attempts.into());
        out.bytes(self.reason.as_bytes());
        out.into()
    }

    pub(super) fn decode(stored: &[u8]) -> Result<Self> {
        read(stored, "the dead letter's note", |reader| {
            Some(Self::new(reader.number()?.try_into().ok()?, reader.text()?))
        })
    }
}

fn read<'a, T>(
    stored: &'a [u8],
    what: &str,
    fields: impl FnOnce(&mut Reader<'a>) -> Option<T>,
) -> Result<T> {
    let read = version::fields(what, VERSION, stored)?
        .and_then(|mut reader| fields(&mut reader).filter(|_| reader.0.is_empty()));
    read.ok_or_else(|| Error::new(ErrorKind::Value, format!("{what} is corrupt")))
}

#[cfg(test)]
mod tests {
    use super::*;

    const JOB: &[u8] = b"\x010123456789abcdef\x02\x04\x04\"hi\"";

    #[test]
    fn the_stored_job_is_pinned() {
        let record = Record::decode(JOB).unwrap();
        assert_eq!((&record.id.0, record.failures), (b"0123456789abcdef", 2));
        assert_eq!(record.data::<String>().unwrap(), "hi");
        assert_eq!(record.encode(), JOB);
    }

    #[test]
    fn the_stored_note_is_pinned() {
        let (note, stored) = (Note::new(3, "down"), b"\x01\x03\x04down".as_slice());
        assert_eq!(note.encode(), stored);
        assert_eq!(Note::decode(stored).unwrap(), note);
    }

    #[test]
    fn a_cut_job_is_corrupt_and_a_later_version_is_newer() {
        let kind = |stored| Record::decode(stored).err().map(|error| error.kind());
        for end in 0..JOB.len() {
            assert_eq!(kind(&JOB[..end]), Some(ErrorKind::Value));
        }
        assert_eq!(kind(b"\x02"), Some(ErrorKind::NewerFormat));
    }

    #[test]
    fn a_long_reason_is_cut_between_characters() {
        assert_eq!(Note::new(1, &"€".repeat(1000)).reason, "€".repeat(341));
    }
}
