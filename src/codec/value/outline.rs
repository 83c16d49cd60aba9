//! A hash by which two values are compared when their type has no `PartialEq`.
//!
//! It is a sum over the value's parts, so the order of a `HashMap` or `HashSet` does not count.

use std::fmt::{self, Write};

use serde::Serialize;
use xxhash_rust::xxh3::xxh3_64_with_seed as hash;

use super::walk::{Part, Refusal, walk};

/// A hash of all that `Serialize` shows, which is more than JSON does: each `Some`, the width of
/// each number, and the names of types.
pub(super) fn content(value: &impl Serialize) -> Result<u64, Refusal> {
    let mut sum = 0_u64;
    walk(value, |path, part| {
        let (name, bits) = match part {
            Part::Field(name) => (name, 0),
            Part::Typed(name, bits) => (name, bits),
            Part::Text(text) => ("str", Letters::default().with(text).bits()),
            Part::Display(text) => {
                let mut letters = Letters::default();
                // A `Display` that fails does so again when the JSON is written.
                let _ = letters.write_fmt(text);
                ("str", letters.bits())
            }
            Part::Skipped(_) | Part::NullInSome => return,
        };
        sum = sum.wrapping_add(hash(&bits.to_le_bytes(), hash(name.as_bytes(), path)));
    })?;
    Ok(sum)
}

/// The length and sum of a text's bytes. Their order is left out, since a set may be written as
/// one string.
#[derive(Clone, Copy, Default)]
struct Letters {
    length: u64,
    sum: u64,
}

impl Letters {
    fn with(self, text: &[u8]) -> Self {
        // Narrow sums let the compiler add many bytes at once.
        let sum_of = |chunk: &[u8]| chunk.iter().map(|&byte| u16::from(byte)).sum::<u16>();
        let sum: u64 = text.chunks(256).map(|chunk| u64::from(sum_of(chunk))).sum();
        Self { length: self.length + text.len() as u64, sum: self.sum + sum }
    }

    fn bits(self) -> u128 {
        u128::from(self.length) << 64 | u128::from(self.sum)
    }
}

impl Write for Letters {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        *self = self.with(text.as_bytes());
        Ok(())
    }
}
