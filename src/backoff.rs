//! Pauses between attempts.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

/// This many doublings take a nanosecond to centuries.
const MAX_DOUBLINGS: u32 = 64;

/// Pauses that double from `first` up to `longest`. Each is shortened at random by up to half, so
/// that callers who failed together do not come back together.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Backoff {
    pub(crate) first: Duration,
    pub(crate) longest: Duration,
}

impl Backoff {
    /// The pause that follows `earlier` other pauses.
    pub(crate) fn pause(self, earlier: u32) -> Duration {
        // backon's jitter lengthens a pause by up to its own length, so it is given halves.
        let mut pauses = ExponentialBuilder::new()
            .with_min_delay(self.first / 2)
            .with_max_delay(self.longest / 2)
            .with_jitter()
            .without_max_times()
            .build();
        let pause = pauses.nth(earlier.min(MAX_DOUBLINGS) as usize);
        pause.unwrap_or(self.longest).min(self.longest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_the_longest_less_up_to_half() {
        let backoff = Backoff { first: Duration::from_secs(2), longest: Duration::from_secs(600) };
        for (earlier, ceiling) in [(0, 2), (1, 4), (8, 512), (9, 600), (u32::MAX, 600)] {
            let ceiling = Duration::from_secs(ceiling);
            let pauses: Vec<_> = (0..100).map(|_| backoff.pause(earlier)).collect();
            assert!(pauses.iter().all(|pause| (ceiling / 2..=ceiling).contains(pause)));
            assert!(pauses.iter().any(|pause| *pause != pauses[0]));
        }
    }
}
