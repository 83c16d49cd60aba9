//! How much may be in flight on one connection.
//!
//! What has been sent cannot be called back, and all that follows waits behind it. So the window
//! holds what the connection has shown that it can deliver in a small part of the timeout, and the
//! rest stays in the backlog, where it can be refused.

use std::time::Duration;

use super::job::{Job, Lane};

/// The bytes that one lane may have in flight: at least, at first, and at most.
const SMALLEST: usize = 128 << 10;
const INITIAL: usize = 1 << 20;
const LARGEST: usize = 32 << 20;
/// A job's key and framing, so that small jobs count too.
const OVERHEAD: usize = 256;
/// A reply's size cannot be known beforehand, so it is taken to be like the last few dozen.
const REPLIES_AVERAGED: usize = 32;
const FIRST_GUESS: usize = 4096;

pub(super) struct Window {
    limit: usize,
    lanes: [Usage; Lane::ALL.len()],
}

#[derive(Clone, Copy, Default)]
struct Usage {
    jobs: usize,
    sent_bytes: usize,
    /// The average size of the last `replies`, or a guess while there are none.
    reply_bytes: usize,
    replies: usize,
}

impl Window {
    pub(super) fn new() -> Self {
        let mut lanes = [Usage::default(); Lane::ALL.len()];
        lanes[Lane::Reads as usize].reply_bytes = FIRST_GUESS;
        Self { limit: INITIAL, lanes }
    }

    pub(super) fn jobs(&self, lane: Lane) -> usize {
        self.lanes[lane as usize].jobs
    }

    pub(super) fn expected_reply(&self, lane: Lane) -> usize {
        self.lanes[lane as usize].reply_bytes
    }

    /// Two jobs always fit, so that the connection stays busy however large they are.
    pub(super) fn has_room(&self, lane: Lane) -> bool {
        self.jobs(lane) < 2 || self.load_of(lane) < self.limit
    }

    /// The bytes in flight in the fullest lane.
    pub(super) fn load(&self) -> usize {
        Lane::ALL.into_iter().map(|lane| self.load_of(lane)).max().unwrap_or(0)
    }

    fn load_of(&self, lane: Lane) -> usize {
        let Usage { jobs, sent_bytes, .. } = self.lanes[lane as usize];
        let bytes = sent_bytes + jobs * (OVERHEAD + self.expected_reply(lane));
        if lane == Lane::Background { 4 * bytes } else { bytes }
    }

    pub(super) fn enter(&mut self, job: &Job) {
        let usage = &mut self.lanes[job.lane as usize];
        usage.jobs += 1;
        usage.sent_bytes += job.size;
    }

    pub(super) fn leave(&mut self, job: &Job, reply_size: Option<usize>) {
        let usage = &mut self.lanes[job.lane as usize];
        usage.jobs -= 1;
        usage.sent_bytes -= job.size;
        if let Some(size) = reply_size {
            usage.replies = REPLIES_AVERAGED.min(usage.replies + 1);
            usage.reply_bytes = (usage.reply_bytes * (usage.replies - 1) + size) / usage.replies;
        }
    }

    /// Starts again from two jobs a lane. The replies that never came may have been huge.
    pub(super) fn collapse(&mut self) {
        self.limit = SMALLEST;
        self.lanes.iter_mut().for_each(|usage| (usage.reply_bytes, usage.replies) = (SMALLEST, 0));
    }

    /// Takes in that a flight which was sent at `load` took `latency`, where `goal` is wanted.
    pub(super) fn adapt(&mut self, load: usize, latency: Duration, goal: Duration) {
        // A delay with so little in flight has another cause.
        if load < SMALLEST / 2 {
            return;
        }
        let fitting = (load as f64 * goal.div_duration_f64(latency).min(2.)) as usize;
        let limit = if latency > goal { self.limit.min(fitting) } else { self.limit.max(fitting) };
        self.limit = limit.clamp(SMALLEST, LARGEST);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_window_settles_at_what_the_link_delivers_in_time() {
        let goal = Duration::from_millis(100);
        for bytes_a_second in [2e6, 25e6, 250e6] {
            let mut window = Window::new();
            for _ in 0..10 {
                let latency = Duration::from_secs_f64(window.limit as f64 / bytes_a_second);
                window.adapt(window.limit, latency, goal);
            }
            assert!((window.limit as f64 / (bytes_a_second / 10.) - 1.).abs() < 0.01);
        }
    }
}
