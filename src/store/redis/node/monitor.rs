//! The task that keeps a node's connections open, signed in and known to the network.

use std::{sync::Arc, time::Duration};

use futures_util::future::{join3, select_all};
use tokio::time::{Instant, sleep, timeout};

use super::{NodeState, RoleCheck, Wait};
use crate::{
    outage::OutageLog,
    store::redis::{command::Command, connection::Connection, connector::Connector, fault::Fault},
};

/// Some load balancers forget a connection after 45 idle seconds, and some services bill for each
/// command. Three connections at this interval send 223,000 in a month.
const KEEP_ALIVE: Duration = Duration::from_secs(36);
/// How often the state is looked at. That alone sends nothing.
const TICK: Duration = Duration::from_millis(500);
const RECONNECT_PAUSE: Duration = Duration::from_millis(250);

pub(super) struct Monitor {
    node: Arc<NodeState>,
    /// For the main pipeline, the critical one, and the monitor's own commands.
    connectors: [Arc<Connector>; 3],
    log: OutageLog,
}

impl Monitor {
    pub(super) fn new(node: Arc<NodeState>, connectors: [Arc<Connector>; 3]) -> Self {
        Self { node, connectors, log: OutageLog::default() }
    }

    pub(super) fn is_connected(&self) -> bool {
        self.connectors.iter().any(|connector| connector.current().is_some())
    }

    pub(super) async fn connect(&self) -> Result<[Arc<Connection>; 3], Fault> {
        let [a, b, c] = &self.connectors;
        let (a, b, c) = join3(a.connection(), b.connection(), c.connection()).await;
        Ok([a?, b?, c?])
    }

    pub(super) async fn run(self: Arc<Self>) {
        let mut was_connected = false;
        loop {
            let began = Instant::now();
            match self.connect().await {
                Ok(connections) => {
                    was_connected = true;
                    let closed = connections.iter().map(|connection| Box::pin(connection.closed()));
                    tokio::select! {
                        _ = select_all(closed) => {}
                        () = self.watch(&connections) => {}
                        () = self.renew_credentials(&connections) => {}
                    }
                }
                // Until then, the error goes to whoever is connecting.
                Err(fault) if was_connected => self.log.failed(|| {
                    tracing::warn!(error = %fault.describe(&self.node.address), "lost a Redis server");
                }),
                Err(_) => {}
            }
            sleep(RECONNECT_PAUSE.saturating_sub(began.elapsed())).await;
        }
    }

    /// Runs for ever. A check that fails closes what has to be closed, so its error is dropped.
    async fn watch(&self, [main, critical, control]: &[Arc<Connection>; 3]) {
        let node = &*self.node;
        let limits = node.deployment.options.limits;
        let limit = limits.timeout.max(Duration::from_secs(1));
        // These wait behind the operations on their connections, which know best when to give up.
        let busy_limit = 4 * (limit + limits.replica_timeout());
        let check_role =
            || control.within(limit, RoleCheck::send(control, node).finish(control, node));
        let (mut last_kept_alive, mut last_probe) = (Instant::now(), None);
        loop {
            sleep(TICK).await;
            let now = Instant::now();
            if now - last_kept_alive >= KEEP_ALIVE {
                (last_kept_alive, last_probe) = (now, None);
                let time = main.within(busy_limit, node.read_clock(main));
                let ping = critical.within(busy_limit, critical.call(Command::new("PING")));
                let _ = join3(time, ping, check_role()).await;
            }
            let is_at_risk = node.replicas.lock().is_at_risk(now);
            if is_at_risk {
                let _ = check_role().await;
            }
            // An idle instance probes a lagging replica only as often as it keeps alive.
            if is_at_risk || last_probe.is_none() || !node.tells_replication() {
                let probe = Wait::probe(control, node);
                if control
                    .within(limit + limits.replica_timeout(), probe)
                    .await
                    .is_ok_and(|sent| sent)
                {
                    last_probe = Some(now);
                }
            }
        }
    }

    /// Runs for ever.
    async fn renew_credentials(&self, connections: &[Arc<Connection>; 3]) {
        let options = &self.node.deployment.options;
        loop {
            sleep(TICK).await;
            let Ok(Some(credentials)) = options.credentials.get().await else { continue };
            for connection in connections {
                if let Ok(Err(fault)) = timeout(KEEP_ALIVE, connection.renew(&credentials)).await {
                    let error = fault.describe(&self.node.address);
                    self.log.failed(|| tracing::warn!(error, "Redis refused the new credentials"));
                }
            }
        }
    }
}
