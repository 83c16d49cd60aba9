//! Finding the bytes that a write changes. The store knows nothing of a payload's format.

use std::ops::Range;

use smallvec::SmallVec;

/// Values are compared in blocks of this size.
const BLOCK: usize = 16;
/// Sending this many unchanged bytes costs less than a further `SETRANGE`.
const GAP: usize = 160;
/// Up to this size, even the largest gap does.
const SMALL: usize = 512;
const MAX_RANGES: usize = 4;

/// Ranges of the new payload, in order. The first starts at zero, and may be empty.
pub(super) type Ranges = SmallVec<[Range<usize>; MAX_RANGES]>;

#[derive(Debug)]
pub(super) enum Delta {
    /// The length is the same, and only these ranges differ.
    InPlace(Ranges),
    /// The same up to the end of the last range. After it come the old payload's last `tail` bytes.
    Splice {
        changed: Ranges,
        tail: usize,
    },
    Whole,
}

impl Delta {
    pub(super) fn between(old: &[u8], new: &[u8]) -> Self {
        if old.len() == new.len() {
            let gap = if new.len() <= SMALL { SMALL } else { GAP };
            return Self::InPlace(changed_ranges(old, new, gap));
        }
        if new.len() <= SMALL {
            return Self::Whole;
        }
        let blocks = old.rchunks_exact(BLOCK).zip(new.rchunks_exact(BLOCK));
        let tail = BLOCK * blocks.take_while(|(old, new)| old == new).count();
        let front = new.len() - tail;
        let shared = front.min(old.len());
        let mut changed = changed_ranges(&old[..shared], &new[..shared], GAP);
        add(&mut changed, shared..front, GAP);
        // Redis has to put the value together, which pays only if most of it stays.
        if changed.iter().map(Range::len).sum::<usize>() > new.len() / 4 {
            return Self::Whole;
        }
        Self::Splice { changed, tail }
    }
}

fn changed_ranges(old: &[u8], new: &[u8], gap: usize) -> Ranges {
    let mut ranges = Ranges::from_elem(0..0, 1);
    let ((old_blocks, old_rest), (new_blocks, new_rest)) =
        (old.as_chunks::<BLOCK>(), new.as_chunks::<BLOCK>());
    for (index, (old, new)) in old_blocks.iter().zip(new_blocks).enumerate() {
        if old != new {
            add(&mut ranges, index * BLOCK..(index + 1) * BLOCK, gap);
        }
    }
    if old_rest != new_rest {
        add(&mut ranges, new.len() - new_rest.len()..new.len(), gap);
    }
    ranges
}

fn add(ranges: &mut Ranges, range: Range<usize>, gap: usize) {
    let is_full = ranges.len() == MAX_RANGES;
    match ranges.last_mut() {
        Some(last) if is_full || range.start - last.end <= gap => last.end = range.end,
        _ => ranges.push(range),
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*};

    use super::*;
    use crate::testing::seeded;

    /// What `write.lua` makes of it.
    fn apply(old: &[u8], new: &[u8]) -> (Vec<u8>, usize) {
        let (changed, tail) = match Delta::between(old, new) {
            Delta::Whole => return (new.to_vec(), new.len()),
            Delta::InPlace(changed) => {
                let tail = old.len() - changed.last().unwrap().end;
                (changed, tail)
            }
            Delta::Splice { changed, tail } => (changed, tail),
        };
        let mut value = Vec::new();
        for range in &changed {
            if value.len() < range.start {
                value.extend_from_slice(&old[value.len()..range.start]);
            }
            value.extend_from_slice(&new[range.clone()]);
        }
        value.extend_from_slice(&old[old.len() - tail..]);
        (value, changed.iter().map(Range::len).sum())
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_delta_rebuilds_the_new_value_and_one_edit_stays_small(
            old in vec(0..3_u8, 0..3000),
            edits in vec((0..3000_usize, 0..3_usize, vec(0..3_u8, 0..3)), 0..7),
        ) {
            let mut new = old.clone();
            for (at, removed, added) in &edits {
                let at = at % (new.len() + 1);
                new.splice(at..new.len().min(at + removed), added.iter().copied());
            }
            let (rebuilt, sent) = apply(&old, &new);
            prop_assert_eq!(&rebuilt, &new);
            prop_assert!(edits.len() > 1 || new.len() < 1024 || sent <= GAP + 4 * BLOCK);
        }
    }
}
