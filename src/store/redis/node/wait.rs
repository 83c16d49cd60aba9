//! Asking a master how many of its replicas have what was written on a connection.

use std::time::Duration;

use tokio::time::Instant;

use super::{
    NodeState, RoleCheck,
    replicas::{ALL, promotable},
};
use crate::store::redis::{
    command::Command,
    connection::{Connection, Pending},
    fault::Fault,
    scripts::PROBE,
};

/// A `WAIT` that was sent right behind some writes, so that it costs no round trip of its own.
pub(in crate::store::redis) struct Wait {
    wanted: u32,
    reply: Pending,
    until: Instant,
    /// Tells how far the writes reach. It is sent if some replicas must not be counted.
    position: Option<RoleCheck>,
}

impl Wait {
    /// Sends `WAIT`, unless no replica is expected.
    pub(in crate::store::redis) fn for_expected(
        connection: &Connection,
        node: &NodeState,
    ) -> Option<Self> {
        let (expected, deployment) = (node.replicas.lock().expected(), &node.deployment);
        (expected > 0 && deployment.wait.is_available()).then(|| {
            Self::send(connection, node, expected, deployment.options.limits.replica_timeout())
        })
    }

    /// Succeeds once enough replicas have the writes, which have been answered.
    pub(in crate::store::redis) async fn confirm(
        sent: Option<Self>,
        connection: &Connection,
        node: &NodeState,
    ) -> Result<(), Fault> {
        let (mut wait, mut confirmed) = (sent.or_else(|| Self::for_expected(connection, node)), 0);
        while let Some(current) = wait.take() {
            let wanted = current.wanted;
            confirmed = current.count(connection, node).await?;
            let expected = node.replicas.lock().expected();
            if confirmed < wanted.min(expected) && node.tells_replication() {
                // A replica that has gone may have been promoted. One that is listed is only slow.
                RoleCheck::send(connection, node).finish(connection, node).await?;
            } else if confirmed >= wanted && confirmed < expected {
                // A further replica has been found since it was sent.
                wait = Self::for_expected(connection, node);
            }
        }
        let is_enough = !node.deployment.wait.is_available()
            || node.replicas.lock().judge(confirmed, Instant::now());
        if is_enough { Ok(()) } else { Err(Fault::Unreplicated) }
    }

    /// Counts the replicas if the server does not list them, or lists some that have not confirmed.
    pub(in crate::store::redis) async fn probe_if_due(
        connection: &Connection,
        node: &NodeState,
    ) -> Result<(), Fault> {
        let wanted = node.replicas.lock().probe(Instant::now());
        match wanted.filter(|_| node.deployment.wait.is_available()) {
            Some(wanted) => Self::probe(connection, node, wanted).await,
            None => Ok(()),
        }
    }

    /// Writes something, and from then on expects as many replicas as confirm it.
    pub(super) async fn probe(
        connection: &Connection,
        node: &NodeState,
        wanted: u32,
    ) -> Result<(), Fault> {
        let deployment = &node.deployment;
        let key = node.probe_key.lock().clone().filter(|_| deployment.probes.is_available());
        let write = key.map(|key| connection.call(Command::script(&PROBE, [&key]).arg("clear")));
        // Less than a write allows, so that a replica at the limit does not come and go.
        let limit = deployment.options.limits.replica_timeout() * 3 / 4;
        let wait = Self::send(connection, node, wanted, limit);
        if let Some(write) = write {
            write.await?;
        }
        let confirmed = wait.count(connection, node).await?;
        node.replicas.lock().readmit(confirmed);
        Ok(())
    }

    fn send(connection: &Connection, node: &NodeState, wanted: u32, limit: Duration) -> Self {
        let has_unpromotable = node.replicas.lock().has_unpromotable();
        let position = has_unpromotable.then(|| RoleCheck::send(connection, node));
        let reply = connection.send(command(wanted, limit));
        Self { wanted, reply, until: Instant::now() + connection.round_trip + limit, position }
    }

    async fn count(self, connection: &Connection, node: &NodeState) -> Result<u32, Fault> {
        let position = match self.position {
            Some(check) => check.finish(connection, node).await?.map(|info| info.offset),
            None => None,
        };
        let count = connection.receive(self.reply).await?.number().ok_or(Fault::Unexpected)?;
        let Some(position) = position else { return Ok(count.min(ALL.into()) as u32) };
        // `WAIT` does not say which replicas it counted.
        loop {
            let info = RoleCheck::send(connection, node).finish(connection, node).await?;
            let confirmed = info.map_or(0, |info| {
                let unpromotable = node.deployment.unpromotable.read();
                let replicas = promotable(&info, &unpromotable);
                replicas.filter(|replica| replica.offset >= Some(position)).count() as u32
            });
            if confirmed >= self.wanted || Instant::now() >= self.until {
                return Ok(confirmed);
            }
            // It has the replicas asked again, and is the pause before the next look.
            connection.call(command(ALL, Duration::from_millis(1))).await?;
        }
    }
}

fn command(replicas: u32, limit: Duration) -> Command {
    Command::new("WAIT").number(replicas.into()).number(limit.as_millis() as u64)
}
