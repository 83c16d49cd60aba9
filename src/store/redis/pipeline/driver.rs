//! The pipeline's task. One timer serves all its jobs, so that an operation needs none of its own.

use std::{
    future::poll_fn,
    mem,
    pin::{Pin, pin},
    sync::Arc,
    task::Poll,
    time::Duration,
};

use futures_util::FutureExt;
use tokio::{
    sync::mpsc,
    time::{Instant, Sleep, sleep},
};

use super::{
    backlog::Backlog,
    job::Job,
    link::{Link, Purpose},
    window::Window,
};
use crate::store::redis::{
    connection::Connection,
    connector::Connector,
    fault::Fault,
    node::NodeState,
    operation::{Attempt, Operation, Outcome},
};

/// How many jobs are taken from the channel at a time.
const INTAKE: usize = 256;
/// How often the jobs are looked over at most.
const TICK: Duration = Duration::from_millis(5);

pub(in crate::store::redis) struct Pipeline(mpsc::UnboundedSender<Job>);

impl Pipeline {
    /// The task ends when the pipeline is dropped and its jobs are answered.
    pub(in crate::store::redis) fn spawn(
        connector: Arc<Connector>,
        node: Arc<NodeState>,
        purpose: Purpose,
    ) -> Self {
        let (sender, receiver) = mpsc::unbounded_channel();
        let driver = Driver {
            receiver,
            arrivals: Vec::new(),
            backlog: Backlog::default(),
            window: Window::new(),
            timer: Timer { sleep: Box::pin(sleep(Duration::ZERO)), due: None },
            node,
        };
        tokio::spawn(driver.run(connector, purpose));
        Self(sender)
    }

    /// Makes one attempt. The outcome comes by `deadline`.
    pub(in crate::store::redis) fn submit(
        &self,
        operation: Operation,
        attempt: Attempt,
        deadline: Instant,
    ) -> impl Future<Output = Outcome> + use<> {
        let (job, outcome) = Job::new(operation, attempt, deadline);
        // If the task is gone, the job is dropped here and the wait below says so.
        let _ = self.0.send(job);
        outcome.map(|outcome| outcome.unwrap_or(Err(Fault::ShutDown)))
    }
}

struct Driver {
    receiver: mpsc::UnboundedReceiver<Job>,
    arrivals: Vec<Job>,
    backlog: Backlog,
    window: Window,
    timer: Timer,
    node: Arc<NodeState>,
}

impl Driver {
    async fn run(mut self, connector: Arc<Connector>, purpose: Purpose) {
        while !self.backlog.is_empty()
            || self.receiver.recv_many(&mut self.arrivals, INTAKE).await > 0
        {
            self.accept(Instant::now());
            match self.connect(&connector).await {
                Ok(connection) => self.serve(connection, purpose).await,
                Err(fault) => self.backlog.refuse(&fault, |_| true),
            }
        }
    }

    async fn connect(&mut self, connector: &Connector) -> Result<Arc<Connection>, Fault> {
        let mut connecting = pin!(connector.connection());
        loop {
            if !self.backlog.is_empty() {
                self.timer.ring_by(Instant::now() + TICK);
            }
            tokio::select! {
                biased;
                connection = &mut connecting => return connection,
                now = self.timer.ring() => {
                    self.backlog.refuse(&Fault::NotSent, |job| job.deadline <= now);
                }
                1.. = self.receiver.recv_many(&mut self.arrivals, INTAKE) => {
                    self.accept(Instant::now());
                }
            }
        }
    }

    /// Uses `connection` until it closes, or until there can be no more work.
    async fn serve(&mut self, connection: Arc<Connection>, purpose: Purpose) {
        let mut link = Link::new(connection.clone(), self.node.clone(), purpose);
        let mut closed = pin!(connection.closed());
        let (mut now, mut is_open) = (Instant::now(), true);
        // The jobs that waited for the connection have yet to be given the timer.
        self.timer.ring_by(now + TICK);
        let mut has_gathered = false;
        while is_open || !link.is_idle() || !self.backlog.is_empty() {
            // While Redis has work, callers who are about to run may as well share the next batch.
            let gathers =
                !mem::take(&mut has_gathered) && link.is_busy() && self.backlog.is_short();
            if !gathers {
                link.send(&mut self.backlog, &mut self.window, now);
                if !self.backlog.is_empty() {
                    self.timer.ring_by(now + TICK);
                }
            }
            tokio::select! {
                biased;
                replies = poll_fn(|cx| link.poll_replies(cx)) => {
                    now = Instant::now();
                    if link.is_running_dry() && !replies.is_demoted {
                        link.send(&mut self.backlog, &mut self.window, now);
                    }
                    link.land(replies, &mut self.window, now);
                    let has_more = !link.is_idle() || !self.backlog.is_empty();
                    if has_more && !link.is_behind(now) {
                        // Were the next reply handed out at once, all callers would come to move in
                        // step, and the app and Redis would only ever work in turns.
                        let_others_run().await;
                        let more = std::iter::from_fn(|| self.receiver.try_recv().ok());
                        self.arrivals.extend(more.take(INTAKE));
                        now = Instant::now();
                        self.accept(now);
                    }
                }
                rang = self.timer.ring() => {
                    now = rang;
                    let is_shed = |job: &Job| job.send_by <= now && !self.window.has_room(job.lane);
                    self.backlog.refuse(&Fault::Overloaded, is_shed);
                    self.backlog.refuse(&Fault::NotSent, |job| job.deadline <= now);
                    if let Some(next) = link.expire(&mut self.window, now) {
                        self.timer.ring_by(next.max(now + TICK));
                    }
                }
                count = self.receiver.recv_many(&mut self.arrivals, INTAKE),
                    if is_open && !connection.is_closed() =>
                {
                    is_open = count > 0;
                    now = Instant::now();
                    self.accept(now);
                }
                () = &mut closed => return link.fail(&Fault::Broken, &mut self.window),
                () = tokio::task::yield_now(), if gathers => (has_gathered, now) = (true, Instant::now()),
            }
        }
    }

    fn accept(&mut self, now: Instant) {
        let max_pending = self.node.deployment.options.limits.max_pending;
        for job in self.arrivals.drain(..) {
            self.timer.ring_by(job.deadline);
            let room = max_pending.saturating_sub(self.window.jobs(job.lane));
            self.backlog.push(job, room, now);
        }
    }
}

/// Goes behind the tasks that are ready now. tokio's `yield_now` also waits for those that they wake.
async fn let_others_run() {
    let mut has_waited = false;
    poll_fn(|cx| {
        if mem::replace(&mut has_waited, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

/// It is only ever moved forward in time after it has rung, so most jobs do not touch it.
struct Timer {
    sleep: Pin<Box<Sleep>>,
    due: Option<Instant>,
}

impl Timer {
    fn ring_by(&mut self, at: Instant) {
        if self.due.is_none_or(|due| at < due) {
            self.due = Some(at);
            self.sleep.as_mut().reset(at);
        }
    }

    async fn ring(&mut self) -> Instant {
        if self.due.is_none() {
            std::future::pending::<()>().await;
        }
        self.sleep.as_mut().await;
        self.due = None;
        Instant::now()
    }
}
