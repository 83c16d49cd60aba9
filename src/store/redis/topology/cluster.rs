//! Asking the nodes of a Cluster.

use std::{
    collections::{HashSet, VecDeque},
    sync::Arc,
    time::Duration,
};

use super::discovery::{Layout, ask, parse_address};
use crate::{
    Error, Key, Result,
    store::redis::{
        address::Address,
        command::{Command, Reply},
        config::ConnectOptions,
        connector::Connector,
        fault::{Fault, Reason},
    },
};

pub(super) struct Cluster {
    options: Arc<ConnectOptions>,
    seeds: Vec<Address>,
    /// The seeds and every known node, in the order in which they are asked.
    connectors: VecDeque<Connector>,
    /// Any key that the user may read.
    probe_key: Key,
    current: Layout,
}

impl Cluster {
    pub(super) fn new(seeds: &[Address], options: Arc<ConnectOptions>, probe_key: Key) -> Self {
        let connectors = seeds.iter().map(|seed| Connector::new(seed.clone(), options.clone()));
        let connectors = connectors.collect();
        Self { options, seeds: seeds.to_vec(), connectors, probe_key, current: Layout::new() }
    }

    /// Takes turns among the nodes, so that one with a stale view is not believed for long.
    ///
    /// A master that was cut off and replaced still claims its slots, but knows that its Cluster
    /// is down. News from such a node is taken only if no other node answers.
    pub(super) async fn layout(&mut self, limit: Duration) -> Result<Layout> {
        let mut fallback = Err(Error::config("the URL names no Cluster node"));
        for _ in 0..self.connectors.len() {
            self.connectors.rotate_left(1);
            let connector = &self.connectors[0];
            match slots(connector, limit).await {
                Ok(view)
                    if view.layout == self.current || !self.is_down(connector, limit).await =>
                {
                    return Ok(self.adopt(view));
                }
                answer if fallback.is_err() => fallback = answer,
                _ => {}
            }
        }
        fallback.map(|view| self.adopt(view))
    }

    pub(super) async fn unpromotable(&self, limit: Duration) -> Result<Vec<Address>, Fault> {
        let connector = self.connectors.front().ok_or(Fault::NotSent)?;
        let nodes = ask(connector, Command::new("CLUSTER").arg("NODES"), limit).await?;
        let unpromotable = |line: &str| {
            let mut words = line.split(' ').skip(1);
            let (address, flags) = (words.next()?.split('@').next()?, words.next()?);
            connector.address.parse_peer(address).filter(|_| flags.contains("nofailover"))
        };
        Ok(nodes.text().unwrap_or_default().lines().filter_map(unpromotable).collect())
    }

    /// Asks by a read, which unlike `CLUSTER INFO` needs no further right.
    async fn is_down(&self, connector: &Connector, limit: Duration) -> bool {
        let read = Command::new("MGET").arg(self.probe_key.bytes().clone());
        let fault = ask(connector, read, limit).await.err();
        fault.is_some_and(|fault| fault.may_have_run() || fault.reason() == Some(Reason::Temporary))
    }

    fn adopt(&mut self, View { layout, mut nodes }: View) -> Layout {
        nodes.extend(self.seeds.iter().cloned());
        self.connectors.retain(|connector| nodes.remove(&connector.address));
        let added = nodes.into_iter().map(|address| Connector::new(address, self.options.clone()));
        self.connectors.extend(added);
        self.current.clone_from(&layout);
        layout
    }
}

/// What one node says.
struct View {
    layout: Layout,
    /// With the replicas, since one of them may be the only node left to ask.
    nodes: HashSet<Address>,
}

async fn slots(connector: &Connector, limit: Duration) -> Result<View> {
    let from = &connector.address;
    let reply = ask(connector, Command::new("CLUSTER").arg("SLOTS"), limit).await;
    let view = reply
        .and_then(|reply| parse_slots(&reply, from).ok_or(Fault::Unexpected))
        .map_err(|fault| fault.into_start_up_error(from))?;
    if view.layout.is_empty() {
        return Err(Error::unavailable(format!(
            "the Cluster node at {from} knows of no hash slots, or of no address for their masters"
        )));
    }
    Ok(view)
}

/// Leaves out the slots of a master whose address is unknown.
fn parse_slots(reply: &Reply, from: &Address) -> Option<View> {
    let mut view = View { layout: Layout::new(), nodes: HashSet::new() };
    for range in reply.items() {
        let [first, last, servers @ ..] = range.items() else { return None };
        let slot = |slot: &Reply| u16::try_from(slot.number()?).ok();
        let (slots, master) = (slot(first)?..=slot(last)?, parse_address(servers.first()?, from));
        view.layout.extend(master.map(|master| (slots, master)));
        view.nodes.extend(servers.iter().filter_map(|server| parse_address(server, from)));
    }
    view.layout.sort_by_key(|(slots, _)| *slots.start());
    Some(view)
}
