//! The jobs that have not been sent yet.
//!
//! Under overload, a job is refused once it has waited half its time, so that those that are sent
//! still have time to finish. The earliest deadline goes first, which lets the later steps of a
//! call pass calls that have just begun.

use std::collections::VecDeque;

use smallvec::SmallVec;
use tokio::time::Instant;

use super::{
    batch::MAX_JOBS,
    job::{Job, Lane},
};
use crate::store::redis::fault::Fault;

/// The most that the jobs in one lane may hold. One job alone may be larger.
const MAX_BYTES: usize = 64 << 20;
/// Up to this many reads and writes are compared with each other.
const FEW: usize = 64;

#[derive(Default)]
pub(super) struct Backlog([Queue; Lane::ALL.len()]);

#[derive(Default)]
struct Queue {
    jobs: VecDeque<Job>,
    bytes: usize,
}

impl Backlog {
    pub(super) fn is_empty(&self) -> bool {
        self.0.iter().all(|queue| queue.jobs.is_empty())
    }

    /// Whether some jobs wait, but too few for a whole batch.
    pub(super) fn is_short(&self) -> bool {
        !self.is_empty() && self.0.iter().all(|queue| queue.jobs.len() < MAX_JOBS)
    }

    pub(super) fn len(&self, lane: Lane) -> usize {
        self.0[lane as usize].jobs.len()
    }

    /// The order in which to send the lanes.
    ///
    /// fred ends a packet after each script but not after a read, so reads that go first save a
    /// system call. But none may overtake a write of its key, or cleaning up after a cancelled call
    /// could miss what that wrote.
    pub(super) fn order(&self) -> [Lane; 4] {
        // Keys that only end alike cost no more than that system call.
        let key_ends = |lane: Lane| {
            let keys = self.0[lane as usize].jobs.iter().filter_map(|job| job.operation.key());
            keys.map(|key| key.bytes().last_chunk().copied().map_or(0, u64::from_ne_bytes))
        };
        let mut order = Lane::ALL;
        if (1..=FEW).contains(&self.len(Lane::Writes)) && (1..=FEW).contains(&self.len(Lane::Reads))
        {
            let written: SmallVec<[u64; FEW]> = key_ends(Lane::Writes).collect();
            if !key_ends(Lane::Reads).any(|read| written.contains(&read)) {
                order.swap(0, 1);
            }
        }
        order
    }

    /// Refuses the job if `room` others already wait in its lane.
    pub(super) fn push(&mut self, mut job: Job, room: usize, now: Instant) {
        let Queue { jobs, bytes } = &mut self.0[job.lane as usize];
        if jobs.len() >= room || *bytes > MAX_BYTES {
            return job.answer(Err(Fault::Overloaded));
        }
        job.send_by = now + job.deadline.saturating_duration_since(now) / 2;
        *bytes += job.size;
        if jobs.back().is_none_or(|last| last.deadline <= job.deadline) {
            jobs.push_back(job);
        } else {
            jobs.insert(jobs.partition_point(|other| other.deadline <= job.deadline), job);
        }
    }

    /// The next job of `lane` that is worth sending, if `fits` takes it.
    pub(super) fn pop(
        &mut self,
        lane: Lane,
        now: Instant,
        fits: impl Fn(&Job) -> bool,
    ) -> Option<Job> {
        let Queue { jobs, bytes } = &mut self.0[lane as usize];
        while fits(jobs.front()?) {
            let mut job = jobs.pop_front()?;
            *bytes -= job.size;
            if job.deadline <= now {
                job.answer(Err(Fault::NotSent));
            } else if !job.operation.only_reads() || job.is_awaited() {
                return Some(job);
            }
        }
        None
    }

    /// Fails the jobs that `is_due` picks.
    pub(super) fn refuse(&mut self, fault: &Fault, is_due: impl Fn(&Job) -> bool) {
        for Queue { jobs, bytes } in &mut self.0 {
            jobs.retain_mut(|job| {
                let is_due = is_due(job);
                if is_due {
                    *bytes -= job.size;
                    job.answer(Err(fault.clone()));
                }
                !is_due
            });
        }
    }
}
