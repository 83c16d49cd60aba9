//! Sentinel and Cluster set-ups made of private servers.

use super::{Server, block_until};

/// A master with one replica, watched by three Sentinels.
pub struct Sentinel {
    pub master: Server,
    pub replica: Server,
    pub sentinels: Vec<Server>,
}

impl Sentinel {
    /// The master counts as down after `down_after_ms` of silence.
    pub fn start(down_after_ms: u32) -> Self {
        Self::with(down_after_ms, "", "")
    }

    /// The same, with more configuration for the two servers and for the Sentinels.
    pub fn with(down_after_ms: u32, for_servers: &str, for_sentinels: &str) -> Self {
        let master = Server::with(for_servers);
        let port = master.public_port;
        let replica = Server::with(&format!("{for_servers}\nreplicaof 127.0.0.1 {port}"));
        // Until a replica has confirmed something it counts as loading, and no write waits for it.
        block_until("the replica is in sync", || {
            master.run::<()>("PUBLISH anything 1");
            master.says("INFO replication", "state=online")
                && !master.says("INFO replication", "state=online,offset=0,")
        });
        let config = format!(
            "sentinel monitor main 127.0.0.1 {port} 2\n\
             sentinel down-after-milliseconds main {down_after_ms}\n\
             sentinel failover-timeout main 4000\n{for_sentinels}"
        );
        let sentinels = (0..3).map(|_| Server::sentinel(&config)).collect();
        Self { master, replica, sentinels }
    }

    /// Waits until the Sentinels know each other and the replica, as a failover needs.
    pub fn acquaint(&self) {
        let is_ready = |sentinel: &Server| sentinel.says("INFO sentinel", "slaves=1,sentinels=3");
        block_until("the Sentinels have met", || self.sentinels.iter().all(is_ready));
    }

    pub fn url(&self) -> String {
        let [a, b, c] = [0, 1, 2].map(|index| self.sentinels[index].public_port);
        format!(
            "redis-sentinel://127.0.0.1:{a}?sentinelServiceName=main&node=127.0.0.1:{b}&node=127.0.0.1:{c}"
        )
    }
}

/// Masters, three unless told otherwise, that share the hash slots evenly.
pub struct Cluster {
    pub masters: Vec<Server>,
    config: String,
}

impl Cluster {
    /// A node counts as failed after `node_timeout_ms` of silence.
    pub fn start(node_timeout_ms: u32) -> Self {
        Self::with(node_timeout_ms, "")
    }

    /// The same, with more configuration for each node.
    pub fn with(node_timeout_ms: u32, config: &str) -> Self {
        Self::of(3, node_timeout_ms, config)
    }

    pub fn of(count: usize, node_timeout_ms: u32, config: &str) -> Self {
        let config =
            format!("cluster-enabled yes\ncluster-node-timeout {node_timeout_ms}\n{config}");
        let masters: Vec<_> = (0..count).map(|_| Server::with(&config)).collect();
        for (index, master) in masters.iter().enumerate() {
            let slots: Vec<_> = (index * 16_384 / count..(index + 1) * 16_384 / count)
                .map(|slot| slot.to_string())
                .collect();
            master.run::<()>(&format!("CLUSTER ADDSLOTS {}", slots.join(" ")));
            master.run::<()>(&format!("CLUSTER SET-CONFIG-EPOCH {}", index + 1));
        }
        for (index, master) in masters.iter().enumerate() {
            master.run::<()>(&format!(
                "CLUSTER MEET 127.0.0.1 {}",
                masters[(index + 1) % count].public_port
            ));
        }
        block_until("the cluster is up", || {
            masters.iter().all(|node| node.says("CLUSTER INFO", "cluster_state:ok"))
        });
        Self { masters, config }
    }

    /// Adds a node that has no slots.
    pub fn join(&self) -> Server {
        let node = Server::with(&self.config);
        for master in &self.masters {
            node.run::<()>(&format!("CLUSTER MEET 127.0.0.1 {}", master.public_port));
        }
        let id: String = node.run("CLUSTER MYID");
        block_until("the node has joined", || {
            node.says("CLUSTER INFO", "cluster_state:ok")
                && !node.says("CLUSTER NODES", "handshake")
                && self.masters.iter().all(|master| master.says("CLUSTER NODES", &id))
        });
        node
    }

    /// Adds a replica of `master`.
    pub fn replicate(&self, master: &Server) -> Server {
        let (node, id) = (self.join(), master.run::<String>("CLUSTER MYID"));
        node.run::<()>(&format!("CLUSTER REPLICATE {id}"));
        block_until("the replica is in sync and known", || {
            master.says("INFO replication", "state=online")
                && self.masters.iter().all(|peer| {
                    !peer.run::<Vec<String>>(&format!("CLUSTER REPLICAS {id}")).is_empty()
                })
        });
        node
    }

    pub fn url(&self) -> String {
        format!("redis-cluster://127.0.0.1:{}", self.masters[0].public_port)
    }
}
