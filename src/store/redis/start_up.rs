//! Connecting, and trying what the store depends on, so that an unfit server fails here.

use std::{sync::Arc, time::Duration};

use futures_util::future::join_all;

use super::{
    command::{Command, Reply, Verb},
    config::{ConnectOptions, Mode, Settings},
    connection::Connection,
    deployment::Deployment,
    fault::{Fault, Reason},
    handshake::ConnectError,
    info,
    node::{NodeState, Wait},
    scripts::PROBE,
    topology::{Discovery, Tracker},
    url::{RedisUrl, Topology},
};
use crate::{Error, Key, Result, key::Prefix};

/// How long start-up waits for each answer at least.
const LIMIT: Duration = Duration::from_secs(5);
/// Of this many keys, some are all but sure to lie on different shards if there are any.
const SPREAD: usize = 32;

pub(super) async fn connect(
    url: &str,
    settings: &Settings,
    probe_prefix: Prefix,
) -> Result<(Arc<Tracker>, Discovery)> {
    let mut url = RedisUrl::parse(url)?;
    let limit = settings.limits.timeout.max(LIMIT);
    loop {
        let options = ConnectOptions::new(&url, settings)?;
        let deployment = Arc::new(Deployment::new(options, &url.topology, probe_prefix.clone()));
        let mut discovery = Discovery::new(&url, &deployment);
        let tracker = Arc::new(Tracker::new(deployment.clone()));
        tracker.look_up(&mut discovery, limit, Duration::ZERO).await?;

        let masters = tracker.router.masters();
        let connections = join_all(masters.iter().map(|master| master.connect())).await;
        // An instance may start while a shard is down, as it would keep running.
        let first = connections.iter().position(Result::is_ok).unwrap_or(0);
        let node = &masters[first].state;
        match &connections[first] {
            // Managed Clusters hand out plain URLs.
            Err(Fault::Unreachable(ConnectError::WrongMode(Mode::Cluster)))
                if matches!(url.topology, Topology::Standalone) =>
            {
                url.topology = Topology::Cluster;
                continue;
            }
            Err(fault) => return Err(fault.clone().into_start_up_error(&node.address)),
            Ok(connection) => Trial { connection, node, limit }.run().await?,
        }
        let open = masters.iter().zip(&connections).filter_map(|(master, connection)| {
            let connection = connection.as_ref().ok()?;
            Some(connection.within(limit, Wait::probe_if_due(connection, &master.state)))
        });
        // One that fails is tried again by its node's monitor.
        join_all(open).await;
        tracker.set_clock();
        deployment.history.begin();
        return Ok((tracker, discovery));
    }
}

struct Trial<'a> {
    connection: &'a Connection,
    node: &'a NodeState,
    limit: Duration,
}

impl Trial<'_> {
    async fn run(&self) -> Result<()> {
        let (wait, writes, ()) = tokio::join!(self.try_wait(), self.try_writes(), self.warn());
        wait.and(writes)?;
        let deployment = &self.node.deployment;
        if !deployment.is_cluster() && deployment.probes.is_available() {
            self.try_shards().await?;
        }
        Ok(())
    }

    async fn try_wait(&self) -> Result<()> {
        let Err(fault) = self.call(Command::new("WAIT").number(0).number(1)).await else {
            return Ok(());
        };
        let credentials = self.node.deployment.options.credentials.get().await.ok().flatten();
        let user = credentials.as_ref().and_then(|credentials| credentials.username.as_deref());
        match fault.reason() {
            // A service may deny it to its default user. A user of one's own can be given the right.
            Some(Reason::CommandDenied) if user.is_some_and(|user| user != "default") => {
                Err(self.unfit("WAIT", fault))
            }
            _ if fault.is_unsupported() => {
                self.node.deployment.wait.rule_out();
                let error = fault.describe(&self.node.address);
                tracing::warn!(error, "without WAIT, a logout is answered before replicas have it");
                Ok(())
            }
            _ => Err(fault.into_error(&self.node.address)),
        }
    }

    async fn try_writes(&self) -> Result<()> {
        let Some(key) = self.node.probe_key.lock().clone() else { return Ok(()) };
        let script = Command::script(&PROBE, [&key]);
        let known = Command { verb: Verb::KnownScript(&PROBE), ..script.clone() };
        let replies = [("MGET", mget([&key])), ("EVAL", script), ("EVALSHA", known)]
            .map(async |(name, command)| (name, self.call(command).await));
        for (name, reply) in join_all(replies).await {
            match reply {
                // The user's keys are a list that was made before there were probes.
                Err(fault) if fault.reason() == Some(Reason::KeyDenied) && name == "MGET" => {
                    self.node.deployment.probes.rule_out();
                    let (error, key) = (fault.describe(&self.node.address), key.as_str());
                    tracing::warn!(
                        error,
                        key,
                        "the user may not use such keys, so health() cannot try a write"
                    );
                    return Ok(());
                }
                Err(fault)
                    if fault.is_unsupported() || fault.reason() == Some(Reason::KeyDenied) =>
                {
                    return Err(self.unfit(name, fault));
                }
                // A server that is full, say, is no reason not to start.
                _ => {}
            }
        }
        Ok(())
    }

    /// Finds out whether the endpoint stands for several shards.
    async fn try_shards(&self) -> Result<()> {
        let deployment = &self.node.deployment;
        let keys: Vec<_> = (0..SPREAD).map(|_| deployment.probe_key()).collect();
        let (read, lands) = tokio::join!(self.call(mget(&keys)), self.script_reaches(&keys));
        if read.is_err_and(|fault| fault.reason() == Some(Reason::CrossSlot)) {
            deployment.shared_reads.rule_out();
        }
        // Where the server could not be tried, only a plain Redis is trusted.
        if lands.unwrap_or_else(|fault| {
            fault.reason() != Some(Reason::CrossSlot) && self.node.tells_replication()
        }) {
            return Ok(());
        }
        deployment.shared_scripts.rule_out();
        let tagged = |key: &Key| Key::foreign(format!("{key}{{probe}}").into());
        if let Ok(false) = self.script_reaches(&keys.iter().map(tagged).collect::<Vec<_>>()).await {
            return Err(Error::config(format!(
                "the proxy at {} sends a script to a shard that does not hold its keys; \
                 turn on its hash tags, or connect to Redis itself",
                self.node.address
            )));
        }
        Ok(())
    }

    /// Whether what one script writes to `keys` can be read at each of them.
    async fn script_reaches(&self, keys: &[Key]) -> Result<bool, Fault> {
        self.call(Command::script(&PROBE, keys).arg("keep")).await?;
        let values = join_all(keys.iter().map(|key| self.call(mget([key])))).await;
        // What this leaves behind expires.
        let _ = self.call(Command::script(&PROBE, keys).arg("clear")).await;
        let is_there = |value: Reply| matches!(value.items(), [Reply::Bytes(_)]);
        values.into_iter().try_fold(true, |all, value| Ok(all & is_there(value?)))
    }

    /// Warns of the settings that lose data, where the server tells them.
    async fn warn(&self) {
        if !self.node.tells_replication() {
            return;
        }
        let section = async |name| self.call(Command::info(name)).await.unwrap_or(Reply::Nil);
        let (memory, persistence) = tokio::join!(section("memory"), section("persistence"));
        if let Some(policy) =
            info::field(&memory, "maxmemory_policy").filter(|p| *p != "noeviction")
        {
            tracing::warn!(
                policy,
                "Redis evicts keys when it is full, which signs users out and resets guess \
                 budgets; set maxmemory-policy to noeviction"
            );
        }
        if info::field(&persistence, "aof_enabled") != Some("0") {
            return;
        }
        let takes_snapshots = match self.call(Command::new("CONFIG").arg("GET").arg("save")).await {
            Ok(setting) => {
                setting.field("save").and_then(Reply::text).is_some_and(|s| !s.is_empty())
            }
            Err(_) => info::field(&persistence, "rdb_saves").is_some_and(|count| count != "0"),
        };
        if takes_snapshots {
            tracing::warn!(
                "Redis persists by snapshots alone, so a crash can undo the logouts of instances \
                 that have since stopped; set appendonly to yes"
            );
        }
    }

    async fn call(&self, command: Command) -> Result<Reply, Fault> {
        self.connection.within(self.limit, self.connection.call(command)).await
    }

    fn unfit(&self, command: &str, fault: Fault) -> Error {
        let why = fault.describe(&self.node.address);
        Error::config(format!("cloakroom needs {command}, but {why}")).caused_by(fault)
    }
}

fn mget<'a>(keys: impl IntoIterator<Item = &'a Key>) -> Command {
    keys.into_iter().fold(Command::new("MGET"), |command, key| command.arg(key.bytes().clone()))
}
