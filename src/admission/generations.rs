//! A Bloom filter that forgets: one set of bits for this period, and one for the last.

use std::{mem, sync::Arc};

use crate::bloom::shared::{Bits, Fingerprint, Shape};

#[derive(Clone)]
pub(super) struct Generations {
    /// Periods since the Unix epoch.
    pub(super) number: u64,
    pub(super) current: Arc<Bits>,
    pub(super) previous: Arc<Bits>,
}

impl Generations {
    pub(super) fn new(shape: Shape, number: u64) -> Self {
        Self { number, current: Bits::new(shape).into(), previous: Bits::new(shape).into() }
    }

    /// Whether these are the bits for period `number`. The clock may step back over a boundary.
    pub(super) fn serve(&self, number: u64) -> bool {
        self.number == number || self.number == number + 1
    }

    pub(super) fn turn_to(&mut self, number: u64) {
        if !self.serve(number) {
            let old = mem::replace(self, Self::new(self.current.shape(), number));
            if old.number + 1 == number {
                self.previous = old.current;
            }
        }
    }

    pub(super) fn insert(&self, id: Fingerprint) {
        // Most requests repeat an id, and reading keeps the cores from fighting over its bytes.
        if !self.current.contains(id) {
            self.current.insert(id);
        }
    }

    pub(super) fn contains(&self, id: Fingerprint) -> bool {
        self.current.contains(id) || self.previous.contains(id)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    fn holding_one_id(number: u64) -> (Generations, Fingerprint) {
        let (bits, id) =
            (Generations::new(Shape::sized(10, 0.01).unwrap(), number), Fingerprint::of("a"));
        bits.insert(id);
        (bits, id)
    }

    #[test]
    fn a_clock_that_steps_back_over_a_boundary_loses_nothing() {
        let (mut bits, id) = holding_one_id(7);
        for number in [8, 7, 8] {
            bits.turn_to(number);
            assert!(bits.contains(id) && bits.number == 8);
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn an_id_lasts_for_its_period_and_the_next(
            start in 0..1000_u64, steps in prop::collection::vec(0..3_u64, 0..6),
        ) {
            let ((mut bits, id), mut number) = (holding_one_id(start), start);
            for step in steps {
                number += step;
                bits.turn_to(number);
                prop_assert_eq!(bits.contains(id), number <= start + 1);
            }
        }
    }
}
