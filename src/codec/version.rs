//! The byte that every stored format starts with.

use crate::{Error, Result, codec::wire::Reader};

/// The fields behind `version`, or `None` if `stored` is corrupt. A later version is an error.
pub(crate) fn fields<'a>(what: &str, version: u8, stored: &'a [u8]) -> Result<Option<Reader<'a>>> {
    let mut reader = Reader(stored);
    match reader.byte() {
        Some(newer) if newer > version => Err(Error::newer_format(what, newer)),
        found => Ok((found == Some(version)).then_some(reader)),
    }
}
