//! Asking Sentinel or the Cluster where the masters are.

use std::{
    collections::{HashSet, VecDeque},
    sync::Arc,
    time::Duration,
};

use futures_util::future::join_all;
use tokio::time::Instant;

use super::{
    command::{Command, Reply},
    config::{Access, Address, Target, Topology},
    connector::Connector,
    fault::Fault,
    node::Schedule,
    router::{ALL_SLOTS, Layout},
};
use crate::{Error, Result};

/// Nothing tells a client of a planned failover, so Sentinel is asked all the time.
const SENTINEL_INTERVAL: Duration = Duration::from_millis(250);
/// How long a frozen server may hold up a look-up.
pub(super) const PATIENCE: Duration = Duration::from_millis(300);
/// After a Sentinel failover, other instances use the old master until their next look-up. The
/// new one is left alone this long, or a logout on one master could miss a session on the other.
const HANDOVER: Duration = Duration::from_millis(700);
/// How long a Sentinel that lags behind the others is disbelieved. After that it counts, since a
/// rebuilt set of Sentinels starts its epochs anew.
const STALE_EPOCH: Duration = Duration::from_secs(10);

pub(super) enum Discovery {
    Standalone(Address),
    Sentinel(Sentinels),
    Cluster(Cluster),
}

impl Discovery {
    pub(super) fn new(Target { topology, seeds, access }: Target) -> Self {
        let connectors = |access: &Arc<Access>| {
            seeds.iter().map(|seed| Connector::new(seed.clone(), access.clone())).collect()
        };
        match topology {
            Topology::Standalone => Self::Standalone(seeds[0].clone()),
            Topology::Sentinel { service, sentinels } => Self::Sentinel(Sentinels {
                service,
                connectors: connectors(&Arc::from(sentinels)),
                newest: (0, Instant::now()),
            }),
            Topology::Cluster => {
                let access = Arc::new(access);
                Self::Cluster(Cluster { connectors: connectors(&access), seeds, access })
            }
        }
    }

    /// The pause between look-ups while nothing fails.
    pub(super) fn interval(&self) -> Duration {
        match self {
            Self::Sentinel(_) => SENTINEL_INTERVAL,
            _ => Duration::from_secs(1),
        }
    }

    /// For a master that appears after start-up.
    pub(super) fn schedule(&self) -> Schedule {
        let (interval, handover) = match self {
            Self::Standalone(_) => (Duration::from_secs(10), Duration::ZERO),
            Self::Sentinel(_) => (Duration::from_secs(1), HANDOVER),
            Self::Cluster(_) => (Duration::from_secs(1), Duration::ZERO),
        };
        Schedule { first_check: Duration::ZERO, interval, handover }
    }

    /// Waits at most `patience` for each server that it asks.
    pub(super) async fn layout(&mut self, patience: Duration) -> Result<Layout> {
        match self {
            Self::Standalone(address) => Ok(vec![(ALL_SLOTS, address.clone())]),
            Self::Sentinel(sentinels) => Ok(vec![(ALL_SLOTS, sentinels.master(patience).await?)]),
            Self::Cluster(cluster) => cluster.layout(patience).await,
        }
    }
}

pub(super) struct Sentinels {
    service: String,
    connectors: VecDeque<Connector>,
    /// The highest configuration epoch, and when it was last seen.
    newest: (u64, Instant),
}

impl Sentinels {
    /// Asks them all and believes the one that has seen the latest failover.
    async fn master(&mut self, patience: Duration) -> Result<Address> {
        let deadline = Instant::now() + patience;
        let asks = self.connectors.iter().map(|connector| self.ask(connector, deadline));
        let answers = join_all(asks).await.into_iter();
        let best = answers.max_by_key(|answer| answer.as_ref().ok().map(|(epoch, _)| *epoch));
        let (epoch, master) =
            best.unwrap_or_else(|| Err(Error::config("the URL names no Sentinel")))?;
        if epoch < self.newest.0 && self.newest.1.elapsed() < STALE_EPOCH {
            return Err(Error::unavailable("only Sentinels that missed the last failover answer"));
        }
        self.newest = (epoch, Instant::now());
        Ok(master)
    }

    async fn ask(&self, connector: &Connector, deadline: Instant) -> Result<(u64, Address)> {
        let ask = async |question: &'static str| {
            let command = Command::new("SENTINEL").arg(question).arg(self.service.clone());
            connector
                .call(command, deadline)
                .await
                .map_err(|fault| fault.into_error(&connector.address))
        };
        // The epoch first: if a failover falls between the two, it is the newer address that wins.
        let epoch =
            ask("MASTER").await.map(|state| state.field("config-epoch").and_then(Reply::number));
        let master = ask("GET-MASTER-ADDR-BY-NAME").await?;
        let master = parse_address(&master, &connector.address).ok_or_else(|| {
            Error::config(format!(
                "the Sentinel at {} watches no master named {:?}; check sentinelServiceName",
                connector.address, self.service
            ))
        })?;
        Ok((epoch.ok().flatten().unwrap_or(0), master))
    }
}

pub(super) struct Cluster {
    access: Arc<Access>,
    seeds: Vec<Address>,
    /// The seeds and every known node, in the order in which they are asked.
    connectors: VecDeque<Connector>,
}

impl Cluster {
    /// Takes turns among the nodes, so that one with a stale view is not believed for long.
    async fn layout(&mut self, patience: Duration) -> Result<Layout> {
        let mut error = Error::config("the URL names no Cluster node");
        for _ in 0..self.connectors.len() {
            self.connectors.rotate_left(1);
            let connector = &self.connectors[0];
            let command = Command::new("CLUSTER").arg("SLOTS");
            let reply = connector.call(command, Instant::now() + patience).await;
            let from = &connector.address;
            let slots = reply
                .and_then(|reply| parse_slots(&reply, from).ok_or_else(|| Fault::unexpected(from)));
            match slots {
                Ok((layout, _)) if layout.is_empty() => {
                    error = Error::unavailable(format!(
                        "the Cluster node at {from} knows of no hash slots"
                    ));
                }
                Ok((layout, nodes)) => {
                    self.remember(nodes);
                    return Ok(layout);
                }
                Err(fault) => error = fault.into_error(from),
            }
        }
        Err(error)
    }

    fn remember(&mut self, mut wanted: HashSet<Address>) {
        wanted.extend(self.seeds.iter().cloned());
        self.connectors.retain(|connector| wanted.remove(&connector.address));
        self.connectors
            .extend(wanted.into_iter().map(|address| Connector::new(address, self.access.clone())));
    }
}

/// Also gives every node, since a replica may be the only one left to ask.
fn parse_slots(reply: &Reply, from: &Address) -> Option<(Layout, HashSet<Address>)> {
    let mut nodes = HashSet::new();
    let range = |range: &Reply| {
        let [first, last, servers @ ..] = range.items() else { return None };
        nodes.extend(servers.iter().filter_map(|server| parse_address(server, from)));
        let slot = |slot: &Reply| u16::try_from(slot.number()?).ok();
        Some((slot(first)?..=slot(last)?, parse_address(servers.first()?, from)?))
    };
    let layout = reply.items().iter().map(range).collect::<Option<_>>()?;
    Some((layout, nodes))
}

fn parse_address(reply: &Reply, from: &Address) -> Option<Address> {
    let [host, port, ..] = reply.items() else { return None };
    from.sibling(host.text().unwrap_or_default(), port.number()?)
}
