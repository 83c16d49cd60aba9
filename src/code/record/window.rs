//! A sliding window.

use std::time::Duration;

use crate::clock::Timestamp;

/// The time until fewer than `limit` of the ascending `times` lie in the last `window`.
pub(super) fn wait_for_room(
    mut times: impl DoubleEndedIterator<Item = Timestamp>,
    limit: u32,
    window: Duration,
    now: Timestamp,
) -> Duration {
    // Another instance's idea of the store's clock can be a little ahead of ours.
    let wait = |time: Timestamp| (time.min(now) + window).since(now);
    times.nth_back(limit as usize - 1).map(wait).unwrap_or_default()
}
