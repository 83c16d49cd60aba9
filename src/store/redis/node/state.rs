//! What is known about a server: its role, history, clock and replicas.

use std::sync::{
    Arc, Weak,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use parking_lot::Mutex;
use tokio::time::Instant;

use super::replicas::{Listing, Replicas};
use crate::{
    Key,
    clock::Clock,
    store::redis::{
        address::Address,
        command::Command,
        connection::{Connection, Pending},
        deployment::Deployment,
        fault::Fault,
        handshake::says_replica,
        info::{Replication, parse_time},
    },
};

pub(in crate::store::redis) struct NodeState {
    pub(in crate::store::redis) address: Address,
    pub(in crate::store::redis) deployment: Arc<Deployment>,
    pub(in crate::store::redis) clock: Clock,
    /// A key that this server holds and nothing else uses, once the router has found one.
    pub(in crate::store::redis) probe_key: Mutex<Option<Key>>,
    pub(super) replicas: Mutex<Replicas>,
    tells_replication: AtomicBool,
    identity: Mutex<Identity>,
}

/// Which server is behind the address, and the connections that lead to it.
#[derive(Default)]
struct Identity {
    replication_id: Option<String>,
    connections: Vec<Weak<Connection>>,
}

fn open(connection: &Weak<Connection>) -> Option<Arc<Connection>> {
    connection.upgrade().filter(|connection| !connection.is_closed())
}

impl NodeState {
    pub(super) fn new(address: Address, deployment: Arc<Deployment>) -> Self {
        Self {
            address,
            clock: Clock::new(),
            probe_key: Mutex::default(),
            replicas: Mutex::new(Replicas::new(deployment.has_sentinel)),
            tells_replication: AtomicBool::new(false),
            identity: Mutex::default(),
            deployment,
        }
    }

    /// Whether `INFO replication` is allowed, and is not made up by a proxy.
    pub(in crate::store::redis) fn tells_replication(&self) -> bool {
        self.tells_replication.load(Relaxed)
    }

    /// Examines a new connection. If it leads to another server than the others, they are closed.
    pub(in crate::store::redis) async fn admit(
        &self,
        connection: &Arc<Connection>,
    ) -> Result<(), Fault> {
        let info = connection.call(Command::info("replication"));
        let time = self.read_clock(connection).await;
        let replication = match info.await {
            Ok(info) => Replication::parse(&info),
            Err(fault) if fault.is_unsupported() => None,
            Err(fault) => return Err(fault),
        };
        time?;
        self.tells_replication.store(replication.is_some(), Relaxed);

        let mut identity = self.identity.lock();
        let Identity { replication_id, connections } = &mut *identity;
        let is_same = match &replication {
            Some(replication) => replication_id.as_ref() == Some(&replication.id),
            // Any connection that was lost may have been lost with the server.
            None => !connections.is_empty() && connections.iter().all(|old| open(old).is_some()),
        };
        if !is_same {
            connections.iter().filter_map(open).for_each(|old| old.close());
            *replication_id = replication.as_ref().map(|replication| replication.id.clone());
            self.start_history();
        }
        connections.retain(|old| open(old).is_some());
        connections.push(Arc::downgrade(connection));
        drop(identity);
        replication.map_or(Ok(()), |replication| self.observe(connection, &replication))
    }

    /// Closes every connection, since the address may lead to the new master when they reopen.
    pub(in crate::store::redis) fn disconnect(&self) {
        self.identity.lock().connections.iter().filter_map(open).for_each(|old| old.close());
    }

    pub(super) async fn read_clock(&self, connection: &Connection) -> Result<(), Fault> {
        let sent = Instant::now();
        let time = connection.call(Command::new("TIME")).await?;
        self.clock.observe(sent, parse_time(&time).ok_or(Fault::Unexpected)?);
        Ok(())
    }

    /// Takes in what the server said on `connection`.
    pub(super) fn observe(&self, connection: &Connection, info: &Replication) -> Result<(), Fault> {
        if !info.is_master {
            return self.found_replica();
        }
        let mut identity = self.identity.lock();
        // A connection that has been closed may have led to the server before this one.
        if !connection.is_closed() {
            if identity.replication_id.replace(info.id.clone()).as_ref() != Some(&info.id) {
                self.start_history();
            }
            let listing = Listing::of(info, &self.deployment.unpromotable.read());
            self.replicas.lock().observe(listing, Instant::now());
        }
        Ok(())
    }

    fn start_history(&self) {
        self.replicas.lock().forget();
        self.deployment.history.record_break();
    }

    fn found_replica(&self) -> Result<(), Fault> {
        // A Cluster's replica serves no key, and names the master that does.
        if self.deployment.is_cluster() {
            return Ok(());
        }
        self.disconnect();
        Err(Fault::Demoted)
    }
}

/// Asks whether a server is still a master, and who its replicas are if it tells.
///
/// A master that has been made a replica keeps its connections open, and answers reads.
pub(in crate::store::redis) enum RoleCheck {
    Info(Pending),
    Hello(Pending),
}

impl RoleCheck {
    pub(in crate::store::redis) fn send(connection: &Connection, node: &NodeState) -> Self {
        if node.tells_replication() {
            Self::Info(connection.send(Command::info("replication")))
        } else {
            Self::Hello(connection.send(Command::hello()))
        }
    }

    pub(in crate::store::redis) async fn finish(
        self,
        connection: &Connection,
        node: &NodeState,
    ) -> Result<Option<Replication>, Fault> {
        match self {
            Self::Hello(reply) => match says_replica(&connection.receive(reply).await?) {
                true => node.found_replica().map(|()| None),
                false => Ok(None),
            },
            Self::Info(reply) => match connection.receive(reply).await {
                Ok(info) => {
                    let info = Replication::parse(&info).ok_or(Fault::Unexpected)?;
                    node.observe(connection, &info).map(|()| Some(info))
                }
                // The right has been taken away. New connections find out what is left.
                Err(fault) if fault.is_unsupported() => {
                    node.disconnect();
                    Err(fault)
                }
                Err(fault) => Err(fault),
            },
        }
    }
}
