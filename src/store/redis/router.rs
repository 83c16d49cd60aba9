//! Which master serves which key.

use std::{
    collections::{HashMap, HashSet},
    ops::RangeInclusive,
    sync::Arc,
    time::Duration,
};

use parking_lot::RwLock;

use super::{
    address::Address, connection::hash_slot, deployment::Deployment, node::Node, topology::Layout,
};
use crate::{Error, Key, Result, store::observe::count};

const SLOTS: usize = 16_384;

pub(super) struct Router {
    pub(super) deployment: Arc<Deployment>,
    table: RwLock<Table>,
}

#[derive(Default)]
struct Table {
    /// Sorted by slot.
    ranges: Vec<(RangeInclusive<u16>, Arc<Node>)>,
    /// Also holds nodes that a redirect has named since the last layout came.
    nodes: HashMap<Address, Arc<Node>>,
}

impl Table {
    /// A gap may be only in the view of the node that was asked. A neighbour will redirect.
    fn master_of(&self, key: &Key) -> Option<&Arc<Node>> {
        if let [(_, only)] = self.ranges.as_slice() {
            return Some(only);
        }
        let slot = hash_slot(key.bytes());
        let index = self.ranges.partition_point(|(slots, _)| *slots.end() < slot);
        self.ranges.get(index).or(self.ranges.last()).map(|(_, node)| node)
    }

    fn masters(&self) -> impl Iterator<Item = &Arc<Node>> {
        let mut seen = HashSet::new();
        self.ranges.iter().map(|(_, node)| node).filter(move |node| seen.insert(node.address()))
    }
}

impl Router {
    pub(super) fn new(deployment: Arc<Deployment>) -> Self {
        Self { deployment, table: RwLock::default() }
    }

    pub(super) fn master_of(&self, key: &Key) -> Result<Arc<Node>> {
        let master = self.table.read().master_of(key).cloned();
        master.ok_or_else(|| Error::unavailable("no Redis master is known"))
    }

    /// Each master once, in the order of their slots.
    pub(super) fn masters(&self) -> Vec<Arc<Node>> {
        self.table.read().masters().cloned().collect()
    }

    /// Fails if some hash slots have no master.
    pub(super) fn check_coverage(&self) -> Result<()> {
        match self.table.read().ranges.iter().map(|(slots, _)| slots.len()).sum() {
            SLOTS.. => Ok(()),
            served => Err(Error::unavailable(format!(
                "no Cluster node serves {} of the hash slots",
                SLOTS - served
            ))),
        }
    }

    /// The master whose clock is the store's.
    pub(super) fn timekeeper(&self) -> Option<Arc<Node>> {
        self.table.read().masters().find(|node| node.is_connected()).cloned()
    }

    /// A node that is new is left alone for `handover`.
    pub(super) fn node_at(&self, address: Address, handover: Duration) -> Arc<Node> {
        let Table { ranges, nodes } = &mut *self.table.write();
        let node = nodes.entry(address).or_insert_with_key(|address| {
            let node = Node::new(address.clone(), self.deployment.clone(), handover);
            // Until it has told the time, a peer's clock is a better guess than this machine's.
            if let Some((_, peer)) = ranges.first() {
                node.state.clock.follow(&peer.state.clock);
            }
            Arc::new(node)
        });
        node.clone()
    }

    /// A node that is left out closes its connections once its last operation is answered.
    pub(super) fn install(&self, layout: Layout, handover: Duration) {
        let mut table = Table::default();
        for (slots, address) in layout {
            let node = self.node_at(address.clone(), handover);
            table.nodes.insert(address, node.clone());
            table.ranges.push((slots, node));
        }
        table.masters().for_each(|master| self.find_probe_key(master, &table));

        let mut current = self.table.write();
        let is_known = |node: &Arc<Node>| current.masters().any(|old| Arc::ptr_eq(old, node));
        for node in table.masters().filter(|node| !current.ranges.is_empty() && !is_known(node)) {
            tracing::info!(server = %node.address(), "found a new Redis master");
            count!("cloakroom_redis_new_masters_total");
            self.deployment.history.record_break();
        }
        *current = table;
    }

    fn find_probe_key(&self, master: &Arc<Node>, table: &Table) {
        let is_its = |key: &Key| table.master_of(key).is_some_and(|node| Arc::ptr_eq(node, master));
        let mut key = master.state.probe_key.lock();
        if !key.as_ref().is_some_and(is_its) {
            // Enough tries for a master with one slot.
            *key = (0..20 * SLOTS).map(|_| self.deployment.probe_key()).find(is_its);
        }
    }
}
