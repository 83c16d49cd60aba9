//! Telling whether a value was stored by a build whose type had the same fields.
//!
//! serde reads a missing `Option` as `None`, which for a cached row is a wrong answer.

use serde::Serialize;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::walk::{Part, walk};

/// A hash of the names of a value's fields, also of those that `skip_serializing_if` leaves out.
/// It is stored, so it must not change from one release to the next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Fields(pub(crate) [u8; 8]);

impl Fields {
    pub(crate) fn of(value: &impl Serialize) -> Option<Self> {
        let mut sum = 0_u64;
        let walked = walk(value, |path, part| {
            if let Part::Field(name) | Part::Skipped(name) = part {
                sum = sum.wrapping_add(xxh3_64_with_seed(name.as_bytes(), path));
            }
        });
        walked.ok().map(|()| Self(sum.to_be_bytes()))
    }
}

/// Whether `json`, from which `value` was read, has all of its fields and no others.
pub(super) fn are_all_in(json: &[u8], value: &impl Serialize) -> bool {
    // A field that is left out may be one that the writer did not know.
    let mut skips = false;
    let walked = walk(value, |_, part| skips |= matches!(part, Part::Skipped(_)));
    // Sorted, since maps and sets come back in any order.
    let sorted = |mut text: Vec<u8>| {
        text.sort_unstable();
        text
    };
    let is_same = |written: Vec<u8>| written == json || sorted(written) == sorted(json.to_vec());
    walked.is_ok() && !skips && serde_json::to_vec(value).is_ok_and(is_same)
}
