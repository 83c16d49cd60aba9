//! A Bloom filter in this process's memory. Its hashing and bit order are a stored format.

use std::{
    f64::consts::LN_2,
    sync::atomic::{AtomicU8, Ordering::Relaxed},
};

use xxhash_rust::xxh3::xxh3_128;

use crate::{Error, Result};

const MIN_BYTES: usize = 64;
const MAX_BYTES: usize = 64 << 20;
const MAX_HASHES: u8 = 30;

/// An item's hash, the same in every build and for every [`Shape`]: three 40-bit numbers.
#[derive(Clone, Copy)]
pub(crate) struct Fingerprint(pub(super) [u8; 15]);

impl Fingerprint {
    pub(crate) fn of(item: impl AsRef<[u8]>) -> Self {
        let [_, bytes @ ..] = xxh3_128(item.as_ref()).to_be_bytes();
        Self(bytes)
    }

    /// The item's bits, by triple hashing. `layout.lua` does the same sum, in doubles.
    fn positions(self, shape: Shape) -> impl Iterator<Item = usize> {
        let [a, b, c] = [0, 5, 10].map(|start| {
            self.0[start..start + 5].iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte))
        });
        let bits = shape.bytes as u64 * 8;
        (0..u64::from(shape.hashes)).map(move |i| ((a + i * b + i * i * c) % bits) as usize)
    }
}

/// A filter's size, and how many of its bits each item sets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Shape {
    bytes: usize,
    hashes: u8,
}

impl Shape {
    /// The smallest shape that errs at `error_rate` when it holds `capacity` items.
    pub(crate) fn sized(capacity: u64, error_rate: f64) -> Result<Self> {
        if capacity == 0 {
            return Err(Error::config("capacity is 0; set it to the number of items expected"));
        }
        if !(1e-9..=0.5).contains(&error_rate) {
            return Err(Error::config(format!(
                "error_rate is {error_rate}; set it between 1e-9 and 0.5 (1% is 0.01)"
            )));
        }
        let hashes = -error_rate.log2();
        let words = (capacity as f64 * hashes / LN_2 / 64.0).ceil() as u64;
        Self::new(words.saturating_mul(8).max(MIN_BYTES as u64), hashes.round() as u64).ok_or_else(
            || {
                Error::config(format!(
                    "{capacity} items at an error rate of {error_rate} need more than {} MiB; \
                     lower capacity or raise error_rate",
                    MAX_BYTES >> 20
                ))
            },
        )
    }

    pub(crate) fn new(bytes: u64, hashes: u64) -> Option<Self> {
        let (bytes, hashes) = (bytes.try_into().ok()?, hashes.try_into().ok()?);
        ((MIN_BYTES..=MAX_BYTES).contains(&bytes) && (1..=MAX_HASHES).contains(&hashes))
            .then_some(Self { bytes, hashes })
    }

    pub(crate) fn bytes(self) -> usize {
        self.bytes
    }

    pub(crate) fn hashes(self) -> u8 {
        self.hashes
    }
}

/// Bits that only ever turn on, so threads share them without a lock.
pub(crate) struct Bits {
    shape: Shape,
    bytes: Box<[AtomicU8]>,
}

/// Redis counts a byte's bits from the highest.
fn mask(position: usize) -> u8 {
    0x80 >> (position % 8)
}

impl Bits {
    pub(crate) fn new(shape: Shape) -> Self {
        Self { shape, bytes: (0..shape.bytes).map(|_| AtomicU8::new(0)).collect() }
    }

    #[cfg(feature = "admission")]
    pub(crate) fn shape(&self) -> Shape {
        self.shape
    }

    pub(crate) fn insert(&self, item: Fingerprint) {
        for position in item.positions(self.shape) {
            self.bytes[position / 8].fetch_or(mask(position), Relaxed);
        }
    }

    pub(crate) fn contains(&self, item: Fingerprint) -> bool {
        item.positions(self.shape).all(|at| self.bytes[at / 8].load(Relaxed) & mask(at) != 0)
    }

    /// A copy of up to `length` bytes from `offset` on.
    pub(crate) fn read(&self, offset: usize, length: usize) -> Vec<u8> {
        self.bytes.iter().skip(offset).take(length).map(|byte| byte.load(Relaxed)).collect()
    }

    /// Turns on the bits that are on in `bytes`, which start at `offset`.
    pub(crate) fn merge(&self, offset: usize, bytes: &[u8]) {
        for (own, &other) in self.bytes.iter().skip(offset).zip(bytes) {
            if own.load(Relaxed) & other != other {
                own.fetch_or(other, Relaxed);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    #[test]
    fn hashing_is_pinned() {
        // The reference implementation's XXH3-128 of no bytes, less its first byte.
        assert_eq!(
            Fingerprint::of("").0,
            0x99aa06d3014798d86001c324468d497f_u128.to_be_bytes()[1..]
        );
        let shape = Shape::sized(1_000_000, 0.01).unwrap();
        let positions: Vec<_> = Fingerprint::of("").positions(shape).collect();
        assert_eq!(positions, [9417671, 7992009, 329801, 5601223, 4636099, 7019517, 3166389]);
    }

    #[test]
    fn a_million_items_in_9_6_million_bits_err_once_in_a_hundred() {
        let bits = Bits::new(Shape::sized(1_000_000, 0.01).unwrap());
        assert_eq!((bits.shape.bytes * 8, bits.shape.hashes), (9_585_088, 7));
        let item = |id: u32| Fingerprint::of(id.to_string());
        (0..1_000_000).for_each(|id| bits.insert(item(id)));
        let wrong = (1_000_000..2_000_000).filter(|&id| bits.contains(item(id))).count();
        println!("{wrong} false positives in a million");
        assert!((9_500..10_500).contains(&wrong), "{wrong}");
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn merged_bits_hold_every_item(
            capacity in 1..2000_u64, rate in 1e-9..0.5, chunk in 1..500_usize, items: Vec<Vec<u8>>,
        ) {
            let shape = Shape::sized(capacity, rate).unwrap();
            let (source, copy) = (Bits::new(shape), Bits::new(shape));
            items.iter().for_each(|item| source.insert(Fingerprint::of(item)));
            for offset in (0..shape.bytes).step_by(chunk) {
                copy.merge(offset, &source.read(offset, chunk));
            }
            prop_assert!(items.iter().all(|item| copy.contains(Fingerprint::of(item))));
        }
    }
}
