//! Which master serves which key.

use std::{
    collections::HashMap,
    ops::RangeInclusive,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use parking_lot::RwLock;

use super::{
    config::{Access, Address},
    node::{Node, Schedule},
};
use crate::{Error, Key, Result, store::observe::count};

pub(super) const ALL_SLOTS: RangeInclusive<u16> = 0..=16_383;

/// Hash slots and their masters. Outside Cluster, one master has them all.
pub(super) type Layout = Vec<(RangeInclusive<u16>, Address)>;

pub(super) struct Router {
    pub(super) access: Arc<Access>,
    table: RwLock<Table>,
}

#[derive(Default)]
struct Table {
    /// Sorted by slot.
    ranges: Vec<(RangeInclusive<u16>, Arc<Node>)>,
    /// Also holds nodes that a redirect has named since the last layout came.
    nodes: HashMap<Address, Arc<Node>>,
}

impl Router {
    pub(super) fn new(access: Access) -> Self {
        Self { access: Arc::new(access), table: RwLock::default() }
    }

    pub(super) fn master_of(&self, key: &Key) -> Result<Arc<Node>> {
        let table = self.table.read();
        if let [(_, only)] = table.ranges.as_slice() {
            return Ok(only.clone());
        }
        let slot = fred::util::redis_keyslot(key.bytes());
        let index = table.ranges.partition_point(|(slots, _)| *slots.end() < slot);
        // A gap may be only in the view of the node that was asked. A neighbour will redirect.
        let range = table.ranges.get(index).or(table.ranges.last());
        let node = range.map(|(_, node)| node.clone());
        node.ok_or_else(|| Error::unavailable(format!("no Cluster node serves hash slot {slot}")))
    }

    /// Each master once, in the order of their slots.
    pub(super) fn masters(&self) -> Vec<Arc<Node>> {
        let mut seen = std::collections::HashSet::new();
        let table = self.table.read();
        let nodes = table.ranges.iter().map(|(_, node)| node);
        nodes.filter(|node| seen.insert(node.address())).cloned().collect()
    }

    /// The master whose clock is the store's.
    pub(super) fn timekeeper(&self) -> Option<Arc<Node>> {
        let table = self.table.read();
        table
            .ranges
            .iter()
            .map(|(_, node)| node)
            .find(|node| node.state.answering.load(Relaxed))
            .cloned()
    }

    pub(super) fn node_at(&self, address: Address, schedule: Schedule) -> Arc<Node> {
        let Table { ranges, nodes } = &mut *self.table.write();
        let node = nodes.entry(address).or_insert_with_key(|address| {
            let node = Node::new(address, &self.access, schedule);
            // Until it has told the time, a peer's clock is a better guess than this machine's.
            if let Some((_, peer)) = ranges.first() {
                node.state.clock.follow(&peer.state.clock);
            }
            Arc::new(node)
        });
        node.clone()
    }

    /// A node that is left out closes its connections once its last operation is answered.
    pub(super) fn install(&self, mut layout: Layout, schedule: Schedule) {
        layout.sort_by_key(|(slots, _)| *slots.start());
        let mut table = Table::default();
        for (slots, address) in layout {
            let node = self.node_at(address.clone(), schedule);
            table.nodes.insert(address, node.clone());
            table.ranges.push((slots, node));
        }
        let old = std::mem::replace(&mut *self.table.write(), table);
        let is_known = |node: &&Arc<Node>| old.ranges.iter().any(|(_, old)| Arc::ptr_eq(old, node));
        if !old.ranges.is_empty() {
            for node in self.masters().iter().filter(|node| !is_known(node)) {
                tracing::info!(server = %node.address(), "found a new Redis master");
                count!("cloakroom_redis_new_masters_total");
            }
        }
    }
}
