//! Sends each operation to its master, and tries again where that cannot make it run twice.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::future::{BoxFuture, try_join_all};
use tokio::{
    sync::Notify,
    time::{Instant, sleep, sleep_until, timeout, timeout_at},
};
use tokio_util::task::AbortOnDropHandle;

use super::{
    batch::{Op, Outcome},
    command::{Command, Reply},
    config::{Settings, Target},
    fault::Fault,
    node::{Node, Schedule},
    report::{self, Report},
    router::Router,
    topology::{Discovery, PATIENCE},
};
use crate::{
    Error, ErrorKind, Key, Result,
    clock::{Clock, Timestamp},
    store::{
        backend::{Backend, Native},
        cell::Write,
    },
};

/// How long start-up waits for each server that it asks for the topology.
const START_UP_PATIENCE: Duration = Duration::from_secs(3);
/// The shortest pause between look-ups of the topology, however many operations fail.
const LOOK_UP_PAUSE: Duration = Duration::from_millis(100);
/// Attempts after these first few are spaced out.
const QUICK_ATTEMPTS: u32 = 3;
const RETRY_PAUSE: Duration = Duration::from_millis(10);

pub(crate) struct Redis {
    pub(super) shared: Arc<Shared>,
    schedule: Schedule,
    pub(super) timeout: Duration,
    _watcher: AbortOnDropHandle<()>,
}

pub(super) struct Shared {
    pub(super) router: Router,
    clock: Clock,
    /// Raised by a fault or a redirect, to have the topology looked up sooner.
    doubt: Notify,
}

impl Redis {
    pub(in crate::store) async fn connect(url: &str, settings: &Settings) -> Result<Self> {
        let (target, limits) = (Target::parse(url, settings)?, settings.limits);
        let router = Router::new(target.access.clone());
        let mut discovery = Discovery::new(target);
        let schedule = discovery.schedule();

        let layout = discovery.layout(limits.timeout.max(START_UP_PATIENCE)).await?;
        router.install(
            layout,
            Schedule { first_check: schedule.interval, handover: Duration::ZERO, ..schedule },
        );
        // An instance may start while a shard is down, as it would keep running.
        let masters = router.masters();
        let checks =
            futures_util::future::join_all(masters.iter().map(|master| master.check())).await;
        checks.into_iter().reduce(Result::or).transpose()?;

        let shared = Arc::new(Shared { router, clock: Clock::new(), doubt: Notify::new() });
        shared.keep_time();
        let watcher = AbortOnDropHandle::new(tokio::spawn(watch(shared.clone(), discovery)));
        Ok(Self { shared, schedule, timeout: limits.timeout, _watcher: watcher })
    }

    pub(in crate::store) async fn health(&self) -> Result<()> {
        let deadline = Instant::now() + self.timeout;
        let ping = async |master: Arc<Node>| {
            let pong = master.submit(Op::Command(Command::new("PING")), false, deadline).await;
            pong.map_err(|fault| fault.into_error(master.address()))
        };
        try_join_all(self.shared.router.masters().into_iter().map(ping)).await.map(drop)
    }

    pub(in crate::store) fn shard_of(&self, key: &Key) -> Option<u64> {
        let master = self.shared.router.master_of(key).ok()?;
        let address = master.address();
        Some(xxhash_rust::xxh3::xxh3_64_with_seed(address.host.as_bytes(), address.port.into()))
    }

    /// Runs the operation on the master of `key`.
    pub(in crate::store) async fn run(
        &self,
        key: &Key,
        deadline: Instant,
        op: impl Fn() -> Op,
    ) -> Result<Reply> {
        let now = Instant::now();
        let node = self.shared.router.master_of(key)?;
        let first = op();
        let report = Report::start(&first, node.address(), now);
        let fault = if now < node.settled_at {
            Fault::TryAgain
        } else {
            // The batch keeps the time, so that the usual path needs no timer of its own.
            match node.submit(first, false, deadline).await {
                Ok(reply) => return Ok(reply),
                Err(fault) => fault,
            }
        };
        let op = op();
        let send = |node: &Node, asking| node.submit(op.clone(), asking, deadline);
        let recovered = Box::pin(self.recover(key, &op, node, fault, deadline, send)).await;
        recovered.inspect_err(|error| report.failed(error))
    }

    /// Goes on after `fault` on `node`. `send` makes one more attempt, with or without `ASKING`.
    pub(super) async fn recover<F: Future<Output = Outcome>>(
        &self,
        key: &Key,
        op: &Op,
        mut node: Arc<Node>,
        mut fault: Fault,
        deadline: Instant,
        send: impl Fn(&Node, bool) -> F,
    ) -> Result<Reply> {
        // Whether an attempt so far may have changed something.
        let mut in_doubt = false;
        for attempt in 1.. {
            report::attempt_failed(&fault);
            self.shared.doubt.notify_one();
            in_doubt |= fault.may_have_run() && !op.only_reads();
            let asking = matches!(fault, Fault::Redirected { asking: true, .. });
            let next = match &fault {
                Fault::Redirected { to, .. } => {
                    Some(self.shared.router.node_at(to.clone(), self.schedule))
                }
                Fault::TryAgain | Fault::Demoted => None,
                // A cell's write is conditional on its revision, so it cannot apply twice.
                Fault::Broken if !matches!(op, Op::Command(_)) => None,
                _ => break,
            };
            if attempt > QUICK_ATTEMPTS {
                sleep_until(deadline.min(Instant::now() + RETRY_PAUSE)).await;
            }
            let Some(next) = next.or_else(|| self.shared.router.master_of(key).ok()) else { break };
            node = next;
            if Instant::now() < node.settled_at {
                sleep_until(deadline.min(node.settled_at)).await;
            }
            if Instant::now() >= deadline {
                break;
            }
            fault = match timeout_at(deadline, send(&node, asking)).await {
                // The conflict may be with a write that built on this one's first attempt.
                Ok(Ok(Reply::Bytes(_))) if in_doubt => {
                    fault = Fault::Broken;
                    break;
                }
                Ok(Ok(reply)) => return Ok(reply),
                Ok(Err(fault)) => fault,
                Err(_) => Fault::Silent,
            };
        }
        let error = fault.into_error(node.address());
        Err(if in_doubt {
            Error::new(ErrorKind::Unconfirmed, format!("{error}; the write may have been applied"))
        } else {
            error
        })
    }
}

impl Backend for Redis {
    fn now(&self) -> Timestamp {
        self.shared.clock.now()
    }

    fn read<'a>(&'a self, key: &'a Key, deadline: Instant) -> BoxFuture<'a, Result<Bytes>> {
        Box::pin(async move {
            match self.run(key, deadline, || Op::Read(key.clone())).await? {
                Reply::Bytes(value) => Ok(value),
                _ => Ok(Bytes::new()),
            }
        })
    }

    fn write(&self, write: Write, deadline: Instant) -> BoxFuture<'_, Result<Option<Bytes>>> {
        Box::pin(async move {
            match self.run(&write.key, deadline, || Op::Write(write.clone())).await? {
                Reply::Bytes(current) => Ok(Some(current)),
                Reply::Integer(1) => Ok(None),
                _ => Err(Error::new(
                    ErrorKind::Unconfirmed,
                    "Redis gave an unexpected reply to a write",
                )),
            }
        })
    }

    fn native(&self) -> Native<'_> {
        Native::Redis(self)
    }
}

impl Shared {
    fn keep_time(&self) {
        if let Some(node) = self.router.timekeeper() {
            self.clock.follow(&node.state.clock);
        }
    }
}

/// Keeps the router and the clock up to date for as long as the store lives.
async fn watch(shared: Arc<Shared>, mut discovery: Discovery) {
    let mut failing = false;
    loop {
        sleep(LOOK_UP_PAUSE).await;
        let _ = timeout(discovery.interval() - LOOK_UP_PAUSE, shared.doubt.notified()).await;
        // A look-up that failed gets more time, in case the connection is slow rather than dead.
        let layout = discovery.layout(if failing { PATIENCE * 3 } else { PATIENCE }).await;
        match &layout {
            Err(error) if !failing => tracing::warn!(%error, "cannot look up the Redis topology"),
            _ => {}
        }
        failing = layout.map(|layout| shared.router.install(layout, discovery.schedule())).is_err();
        shared.keep_time();
    }
}
