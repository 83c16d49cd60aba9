//! The one way to ask for the masters, whatever the topology.

use std::{ops::RangeInclusive, sync::Arc, time::Duration};

use tokio::time::Instant;

use super::{cluster::Cluster, sentinel::Sentinels};
use crate::{
    Result,
    store::redis::{
        address::Address,
        command::{Command, Reply},
        config::{ConnectOptions, Mode},
        connector::Connector,
        credentials::CredentialSource,
        deployment::Deployment,
        fault::{Fault, Reason},
        url::{RedisUrl, Topology},
    },
};

const ALL_SLOTS: RangeInclusive<u16> = 0..=16_383;
/// Nothing tells a client of a planned failover, so Sentinel is asked all the time.
const SENTINEL_INTERVAL: Duration = Duration::from_millis(250);
const INTERVAL: Duration = Duration::from_secs(1);
/// How often to ask which replicas cannot be promoted.
const PRIORITY_INTERVAL: Duration = Duration::from_secs(5);
/// After a Sentinel failover, other instances use the old master until their next look-up. The
/// new one is left alone this long, or a logout on one master could miss a session on the other.
const HANDOVER: Duration = Duration::from_millis(700);

/// Hash slots and their masters, sorted by slot. Outside Cluster, one master has them all.
pub(in crate::store::redis) type Layout = Vec<(RangeInclusive<u16>, Address)>;

pub(in crate::store::redis) struct Discovery {
    source: Source,
    /// When to ask for the replicas' priorities. `None` once that has been denied.
    priorities_due: Option<Instant>,
}

enum Source {
    Standalone(Address),
    Sentinel(Sentinels),
    Cluster(Cluster),
}

impl Discovery {
    pub(in crate::store::redis) fn new(url: &RedisUrl, deployment: &Deployment) -> Self {
        let options = &deployment.options;
        let source = match &url.topology {
            Topology::Standalone => Source::Standalone(url.seeds[0].clone()),
            Topology::Cluster => {
                Source::Cluster(Cluster::new(&url.seeds, options.clone(), deployment.probe_key()))
            }
            Topology::Sentinel { service, credentials } => {
                let options = ConnectOptions {
                    mode: Mode::Sentinel,
                    credentials: CredentialSource::Fixed(credentials.clone().map(Arc::new)),
                    database: None,
                    ..ConnectOptions::clone(options)
                };
                Source::Sentinel(Sentinels::new(service, &url.seeds, Arc::new(options)))
            }
        };
        Self { source, priorities_due: Some(Instant::now()) }
    }

    /// The pause between look-ups while nothing fails.
    pub(in crate::store::redis) fn interval(&self) -> Duration {
        if matches!(self.source, Source::Sentinel(_)) { SENTINEL_INTERVAL } else { INTERVAL }
    }

    /// How long a master that appears after start-up is left alone.
    pub(in crate::store::redis) fn handover(&self) -> Duration {
        if matches!(self.source, Source::Sentinel(_)) { HANDOVER } else { Duration::ZERO }
    }

    /// Waits at most `limit`, and the time on the wire, for each server that it asks.
    pub(in crate::store::redis) async fn layout(&mut self, limit: Duration) -> Result<Layout> {
        match &mut self.source {
            Source::Standalone(address) => Ok(vec![(ALL_SLOTS, address.clone())]),
            Source::Sentinel(sentinels) => Ok(vec![(ALL_SLOTS, sentinels.master(limit).await?)]),
            Source::Cluster(cluster) => cluster.layout(limit).await,
        }
    }

    /// The replicas that would never be promoted, if it is time to ask and the user may.
    pub(in crate::store::redis) async fn unpromotable(
        &mut self,
        limit: Duration,
    ) -> Option<Vec<Address>> {
        self.priorities_due.filter(|due| *due <= Instant::now())?;
        let answer = match &self.source {
            Source::Standalone(_) => return None,
            Source::Sentinel(sentinels) => sentinels.unpromotable(limit).await,
            Source::Cluster(cluster) => cluster.unpromotable(limit).await,
        };
        let is_denied =
            answer.as_ref().is_err_and(|fault| fault.reason() == Some(Reason::CommandDenied));
        self.priorities_due = (!is_denied).then(|| Instant::now() + PRIORITY_INTERVAL);
        // Without news, it is safer to wait for them all.
        Some(answer.unwrap_or_default())
    }
}

/// Sends one command, with no batching and no retry.
pub(super) async fn ask(
    connector: &Connector,
    command: Command,
    limit: Duration,
) -> Result<Reply, Fault> {
    let connection = connector.connection_within(limit).await?;
    connection.within(limit, connection.call(command)).await
}

/// Reads the host and port that `from` gave as an array's first two items.
pub(super) fn parse_address(reply: &Reply, from: &Address) -> Option<Address> {
    let [host, port, ..] = reply.items() else { return None };
    from.peer(host.text().unwrap_or_default(), port.number()?)
}
