//! Sends each operation to its master, and tries again where that cannot make it run twice.

use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use futures_util::future::{BoxFuture, try_join_all};
use tokio::time::{Instant, sleep_until, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use super::{
    command::{Command, Reply},
    config::Settings,
    deployment::History,
    fault::Fault,
    node::Node,
    operation::{Attempt, Operation, Outcome},
    report::{self, Report},
    scripts::PROBE,
    start_up,
    topology::Tracker,
};
use crate::{
    Error, ErrorKind, Key, Result,
    clock::Timestamp,
    key::Prefix,
    store::{
        backend::{Backend, Native},
        cell::Write,
    },
};

/// Attempts after these first few are spaced out.
const QUICK_ATTEMPTS: u32 = 3;
const RETRY_PAUSE: Duration = Duration::from_millis(10);

pub(crate) struct Redis {
    pub(super) tracker: Arc<Tracker>,
    pub(super) timeout: Duration,
    _tracking: AbortOnDropHandle<()>,
}

impl Redis {
    /// `probe_prefix` is for the keys that it writes to try the servers.
    pub(in crate::store) async fn connect(
        url: &str,
        settings: &Settings,
        probe_prefix: Prefix,
    ) -> Result<Self> {
        let (tracker, discovery) = start_up::connect(url, settings, probe_prefix).await?;
        let _tracking = AbortOnDropHandle::new(tokio::spawn(tracker.clone().run(discovery)));
        Ok(Self { tracker, timeout: settings.limits.timeout, _tracking })
    }

    /// Does on every master what a login does: a read, and a write that its replicas confirm.
    pub(in crate::store) async fn health(&self, deadline: Instant) -> Result<()> {
        let router = &self.tracker.router;
        router.check_coverage()?;
        let check = async |master: Arc<Node>| {
            let key = master.state.probe_key.lock().clone();
            let Some(key) = key.filter(|_| router.deployment.probes.is_available()) else {
                let ping = Operation::Command(Command::new("PING").critical());
                let pong = master.submit(ping, Attempt::First, deadline).await;
                return pong.map(drop).map_err(|fault| fault.into_error(master.address()));
            };
            let write = self.command(&key, Command::script(&PROBE, [&key]).critical(), deadline);
            // A read that is alone would be a `GET`, which the script tries already.
            let read = self.command(&key, Command::new("MGET").arg(key.bytes().clone()), deadline);
            tokio::try_join!(read, write).map(drop)
        };
        try_join_all(router.masters().into_iter().map(check)).await.map(drop)
    }

    pub(in crate::store) fn history(&self) -> &Arc<History> {
        &self.tracker.router.deployment.history
    }

    pub(in crate::store) fn shard_of(&self, key: &Key) -> Option<u64> {
        let master = self.tracker.router.master_of(key).ok()?;
        Some(BuildHasherDefault::<DefaultHasher>::new().hash_one(master.address()))
    }

    /// Gives the key's value, which is empty if there is none.
    pub(in crate::store) async fn get(&self, key: &Key, deadline: Instant) -> Result<Bytes> {
        let reply = self.run(key, deadline, || Operation::Read(key.clone())).await?;
        Ok(reply.into_bytes().unwrap_or_default())
    }

    /// The same, but only the first `length` bytes.
    pub(in crate::store) async fn get_head(
        &self,
        key: &Key,
        length: usize,
        deadline: Instant,
    ) -> Result<Bytes> {
        let reply = self.run(key, deadline, || Operation::ReadHead(key.clone(), length)).await?;
        Ok(reply.into_bytes().unwrap_or_default())
    }

    /// Gives the key's value if it is not the expected one.
    pub(in crate::store) fn apply(
        &self,
        write: Write,
        deadline: Instant,
    ) -> impl Future<Output = Result<Option<Bytes>>> {
        let operation = Operation::write(write);
        async move {
            let key = operation.key().ok_or_else(|| Error::unavailable("a write has no key"))?;
            // A batch lets no other reply through than a value, or the 1 that stands for success.
            Ok(self.run(key, deadline, || operation.clone()).await?.into_bytes())
        }
    }

    pub(in crate::store) async fn command(
        &self,
        key: &Key,
        command: Command,
        deadline: Instant,
    ) -> Result<Reply> {
        self.run(key, deadline, || Operation::Command(command.clone())).await
    }

    /// Runs the operation on the master of `key`.
    async fn run(
        &self,
        key: &Key,
        deadline: Instant,
        operation: impl Fn() -> Operation,
    ) -> Result<Reply> {
        let node = self.tracker.router.master_of(key)?;
        let (report, sent) = {
            let first = operation();
            let report = Report::start(&first, node.address());
            (
                report,
                node.usable_from().is_none().then(|| node.submit(first, Attempt::First, deadline)),
            )
        };
        let fault = match sent {
            Some(outcome) => match outcome.await {
                Ok(reply) => return Ok(reply),
                Err(fault) => fault,
            },
            None => Fault::TryAgain,
        };
        // Boxed, so that the usual path's future stays small.
        let retry = Box::pin(async {
            let operation = operation();
            let send = |node: &Node, attempt| node.submit(operation.clone(), attempt, deadline);
            self.retry(key, &operation, node, fault, deadline, send).await
        });
        retry.await.inspect_err(|error| report.failed(error))
    }

    /// Goes on after `fault` on `node`. `send` makes one more attempt.
    pub(super) async fn retry<F: Future<Output = Outcome>>(
        &self,
        key: &Key,
        operation: &Operation,
        mut node: Arc<Node>,
        mut fault: Fault,
        deadline: Instant,
        send: impl Fn(&Node, Attempt) -> F,
    ) -> Result<Reply> {
        let router = &self.tracker.router;
        // Whether an attempt so far may have changed something.
        let mut in_doubt = false;
        for count in 1.. {
            report::attempt_failed(&fault);
            in_doubt |= fault.may_have_run() && !operation.only_reads();
            if matches!(fault, Fault::Overloaded | Fault::ShutDown) {
                break;
            }
            self.tracker.look_up_soon();
            let has_moved =
                || router.master_of(key).is_ok_and(|master| !Arc::ptr_eq(&master, &node));
            let named = match &fault {
                Fault::Moved(to) | Fault::Ask(to) => {
                    Some(router.node_at(to.clone(), Duration::ZERO))
                }
                Fault::TryAgain | Fault::NoScript | Fault::Demoted => None,
                // A cell's write is conditional on its revision, so it cannot apply twice.
                Fault::Broken if !matches!(operation, Operation::Command(_)) => None,
                Fault::Unreachable(_) if has_moved() => None,
                _ => break,
            };
            if count > QUICK_ATTEMPTS {
                sleep_until(deadline.min(Instant::now() + RETRY_PAUSE)).await;
            }
            let Some(next) = named.or_else(|| router.master_of(key).ok()) else { break };
            node = next;
            if let Some(usable) = node.usable_from() {
                sleep_until(deadline.min(usable)).await;
            }
            if Instant::now() >= deadline {
                break;
            }
            let attempt =
                if matches!(fault, Fault::Ask(_)) { Attempt::Asking } else { Attempt::Again };
            fault = match timeout_at(deadline, send(&node, attempt)).await {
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
        if !in_doubt {
            return Err(fault.into_error(node.address()));
        }
        let message =
            format!("{}; the write may have been applied", fault.describe(node.address()));
        Err(Error::new(ErrorKind::Unconfirmed, message).caused_by(fault))
    }
}

impl Backend for Redis {
    fn now(&self) -> Timestamp {
        self.tracker.clock.now()
    }

    fn read<'a>(&'a self, key: &'a Key, deadline: Instant) -> BoxFuture<'a, Result<Bytes>> {
        Box::pin(self.get(key, deadline))
    }

    fn write(&self, write: Write, deadline: Instant) -> BoxFuture<'_, Result<Option<Bytes>>> {
        Box::pin(self.apply(write, deadline))
    }

    fn native(&self) -> Native<'_> {
        Native::Redis(self)
    }
}
