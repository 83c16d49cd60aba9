//! What a record is asked to judge, and what it answers.

use super::{ClaimId, Context};
use crate::{Error, clock::Timestamp, code::CodeError};

#[derive(Clone, Copy)]
pub(in crate::code) struct Guess {
    pub(in crate::code) context: Context,
    pub(in crate::code) value: u64,
    pub(in crate::code) source: Source,
    pub(in crate::code) claim: ClaimId,
    /// A claim that was made before this time and is still open counts as spent.
    pub(in crate::code) abandoned_before: Timestamp,
    /// What a right guess makes of the record's `exempt_until`.
    pub(in crate::code) exempt_until: Timestamp,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::code) enum Source {
    Typed,
    /// A link cannot be guessed, so no budget applies to it.
    Link,
}

/// What one record says of a guess. The greatest of the copies' judgements holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::code) enum Judgement {
    NoCode,
    Wrong { guesses_left: u32 },
    Right,
}

/// Why a guess was not judged.
#[derive(Debug)]
pub(in crate::code) enum Refusal {
    /// Another call holds the code and may yet give it back.
    Claimed,
    Final(CodeError),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Final(error.into())
    }
}
