//! The flights on one connection: when the next may go, and when the connection is given up.

use std::{
    collections::VecDeque,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use tokio::time::Instant;

use super::{
    backlog::Backlog,
    batch::{KnownScripts, MAX_BYTES, MAX_JOBS},
    flight::{Flight, Replies},
    job::{Job, Lane},
    window::Window,
};
use crate::store::redis::{
    command::Reply,
    connection::Connection,
    fault::Fault,
    node::{NodeState, RoleCheck},
};

/// No reply is handed out unless the server said this recently that it is a master.
const ROLE_CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// However short the timeout, a connection may be silent this long.
const SHORTEST_SILENCE: Duration = Duration::from_millis(500);
const LONGEST_LANDING: Duration = Duration::from_millis(2);
/// To a distant server, this many `WAIT`s may be on their way at once.
const MAX_WAITS: u32 = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::store::redis) enum Purpose {
    Main,
    /// `WAIT` blocks its connection, so the writes that need it have their own.
    Critical,
}

pub(super) struct Link {
    connection: Arc<Connection>,
    node: Arc<NodeState>,
    purpose: Purpose,
    /// Oldest first, which is the order of their replies.
    flights: VecDeque<Flight>,
    known_scripts: KnownScripts,
    role_checked: Option<Instant>,
    last_reply: Instant,
    /// Since when a reply has been there at every look.
    landing_since: Option<Instant>,
    round_trip: Duration,
    replica_delay: Duration,
}

impl Link {
    pub(super) fn new(connection: Arc<Connection>, node: Arc<NodeState>, purpose: Purpose) -> Self {
        Self {
            round_trip: connection.round_trip,
            connection,
            node,
            purpose,
            flights: VecDeque::new(),
            known_scripts: KnownScripts::default(),
            role_checked: None,
            last_reply: Instant::now(),
            landing_since: None,
            replica_delay: Duration::ZERO,
        }
    }

    /// Whether Redis has work to go on with after the oldest flight.
    pub(super) fn is_busy(&self) -> bool {
        self.flights.len() > 1
    }

    pub(super) fn is_idle(&self) -> bool {
        self.flights.is_empty()
    }

    /// Whether Redis has nothing to do once the oldest flight has landed. A flight with a `WAIT` does
    /// not count, since the one after it is slow too, and should take as many jobs as it can.
    pub(super) fn is_running_dry(&self) -> bool {
        self.flights.len() == 1 && !self.flights[0].waits
    }

    /// Sends what the window has room for.
    pub(super) fn send(&mut self, backlog: &mut Backlog, window: &mut Window, now: Instant) {
        if backlog.is_empty() || self.connection.is_closed() || self.is_overdue(now) {
            return;
        }
        match self.purpose {
            Purpose::Main => {
                for lane in backlog.order() {
                    loop {
                        let jobs = take(backlog, window, lane, (MAX_JOBS, MAX_BYTES), now);
                        if jobs.is_empty() {
                            break;
                        }
                        self.launch(jobs, window, now);
                    }
                }
            }
            // All that has come since the last `WAIT` shares the next.
            Purpose::Critical if self.may_wait_again(now) => {
                let all = (usize::MAX, usize::MAX);
                let lanes =
                    Lane::ALL.into_iter().flat_map(|lane| take(backlog, window, lane, all, now));
                let mut jobs: Vec<_> = lanes.collect();
                // Only neighbours can share a command.
                jobs.sort_by_cached_key(|job| {
                    let command = job.operation.command()?;
                    Some((command.shape()?, command.first_key().cloned()))
                });
                if !jobs.is_empty() {
                    self.launch(jobs, window, now);
                }
            }
            Purpose::Critical => {}
        }
    }

    fn launch(&mut self, jobs: Vec<Job>, window: &Window, now: Instant) {
        let is_due = self.role_checked.is_none_or(|at| now - at >= ROLE_CHECK_INTERVAL);
        let check = is_due.then(|| {
            self.role_checked = Some(now);
            RoleCheck::send(&self.connection, &self.node)
        });
        let (to, when) = ((&self.connection, &self.node), (now, window.load()));
        self.flights.push_back(Flight::send(jobs, check, to, &mut self.known_scripts, when));
    }

    /// Redis takes one `WAIT` after the other, so a further one is sent only if the last should be
    /// over by the time it arrives.
    fn may_wait_again(&self, now: Instant) -> bool {
        let Some(last) = self.flights.back().filter(|last| last.waits) else { return true };
        let gap = self.replica_delay.max(self.round_trip / MAX_WAITS).max(Duration::from_millis(2));
        now - last.sent >= gap && gap * self.flights.len() as u32 <= self.round_trip
    }

    pub(super) fn poll_replies(&mut self, cx: &mut Context<'_>) -> Poll<Replies> {
        let oldest = self.flights.front_mut();
        let replies = oldest.map_or(Poll::Pending, |flight| flight.replies.as_mut().poll(cx));
        self.landing_since.take_if(|_| replies.is_pending());
        replies
    }

    /// Whether replies have been waiting for so long that all should be handed out at once.
    pub(super) fn is_behind(&self, now: Instant) -> bool {
        self.landing_since.is_some_and(|since| now - since >= LONGEST_LANDING)
    }

    /// Answers the oldest flight's callers.
    pub(super) fn land(&mut self, replies: Replies, window: &mut Window, now: Instant) {
        let Some(Flight { jobs, sent, load, .. }) = self.flights.pop_front() else { return };
        if replies.is_demoted {
            self.node.disconnect();
            self.fail(&Fault::Demoted, window);
        }
        for (mut job, outcome) in jobs.into_iter().zip(replies.outcomes) {
            match outcome {
                Err(Fault::Unexpected) => self.connection.close(),
                // A retry sends its own script whole, but not the one that it was merged into.
                Err(Fault::NoScript) => self.known_scripts = KnownScripts::default(),
                _ => {}
            }
            window.leave(&job, outcome.as_ref().ok().map(Reply::size));
            job.answer(outcome);
        }
        let latency = (now - sent).saturating_sub(replies.replica_delay);
        self.round_trip = self.round_trip.min(latency.max(self.round_trip / 2));
        window.adapt(load, latency, self.round_trip + self.timeout() / 10);
        self.landing_since.get_or_insert(now);
        (self.last_reply, self.replica_delay) = (now, replies.replica_delay);
    }

    /// Fails every flight.
    pub(super) fn fail(&mut self, fault: &Fault, window: &mut Window) {
        for mut job in self.flights.drain(..).flat_map(|flight| flight.jobs) {
            window.leave(&job, None);
            job.answer(Err(fault.clone()));
        }
    }

    /// Answers the callers whose time is up, and gives the moment at which to look again.
    ///
    /// A late reply alone is no reason to close the connection on the other callers.
    pub(super) fn expire(&mut self, window: &mut Window, now: Instant) -> Option<Instant> {
        let mut next_deadline = None;
        for job in self.flights.iter_mut().flat_map(|flight| &mut flight.jobs) {
            if job.deadline <= now {
                job.answer(Err(Fault::Silent));
            } else {
                next_deadline = Some(job.deadline.min(next_deadline.unwrap_or(job.deadline)));
            }
        }
        let is_silent = now - self.last_reply >= self.longest_silence();
        if self.is_overdue(now) && (is_silent || next_deadline.is_none()) {
            self.connection.close();
            window.collapse();
        }
        next_deadline.into_iter().chain(self.overdue_at()).min()
    }

    /// Nothing more is sent behind a flight that is overdue.
    fn is_overdue(&self, now: Instant) -> bool {
        let is_old = |flight: &Flight| now - flight.sent >= self.longest_silence();
        self.flights.front().is_some_and(is_old) && self.overdue_at().is_some_and(|at| at <= now)
    }

    fn overdue_at(&self) -> Option<Instant> {
        let oldest = self.flights.front()?;
        let deadlines = oldest.jobs.iter().map(|job| job.deadline);
        Some(deadlines.fold(oldest.sent + self.longest_silence(), Ord::max))
    }

    fn longest_silence(&self) -> Duration {
        let silence = self.timeout().max(SHORTEST_SILENCE);
        match self.purpose {
            Purpose::Main => silence,
            Purpose::Critical => silence + self.node.deployment.options.limits.replica_timeout(),
        }
    }

    fn timeout(&self) -> Duration {
        self.node.deployment.options.limits.timeout
    }
}

/// Moves jobs from the backlog into the window, up to a count and a size with their replies.
fn take(
    backlog: &mut Backlog,
    window: &mut Window,
    lane: Lane,
    (max_jobs, max_bytes): (usize, usize),
    now: Instant,
) -> Vec<Job> {
    let (mut jobs, mut bytes, reply) = (Vec::new(), 0, window.expected_reply(lane));
    while jobs.len() < max_jobs
        && let Some(job) = backlog.pop(lane, now, |job| {
            window.has_room(lane) && (jobs.is_empty() || bytes + job.size + reply <= max_bytes)
        })
    {
        if jobs.is_empty() {
            jobs.reserve_exact(max_jobs.min(1 + backlog.len(lane)));
        }
        bytes += job.size + reply;
        window.enter(&job);
        jobs.push(job);
    }
    jobs
}
