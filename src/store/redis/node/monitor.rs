//! The task that keeps a node's connections open, signed in and known to the network.

use std::{sync::Arc, time::Duration};

use futures_util::future::{join, select_all};
use tokio::time::{Instant, sleep, timeout};

use super::{NodeState, RoleCheck, Wait};
use crate::{
    outage::OutageLog,
    store::redis::{connection::Connection, connector::Connector, fault::Fault},
};

/// Some load balancers forget a connection after 45 idle seconds, and some services bill for each
/// command. Two connections at this interval send 130,000 in a month.
const KEEP_ALIVE: Duration = Duration::from_secs(41);
/// How often the state is looked at. That alone sends nothing.
const TICK: Duration = Duration::from_millis(500);
const RECONNECT_PAUSE: Duration = Duration::from_millis(250);

pub(super) struct Monitor {
    node: Arc<NodeState>,
    /// For the main pipeline and the critical one.
    connectors: [Arc<Connector>; 2],
    log: OutageLog,
}

impl Monitor {
    pub(super) fn new(node: Arc<NodeState>, connectors: [Arc<Connector>; 2]) -> Self {
        Self { node, connectors, log: OutageLog::default() }
    }

    pub(super) fn is_connected(&self) -> bool {
        self.connectors.iter().any(|connector| connector.current().is_some())
    }

    pub(super) async fn connect(&self) -> Result<[Arc<Connection>; 2], Fault> {
        let [main, critical] = &self.connectors;
        let (main, critical) = join(main.connection(), critical.connection()).await;
        Ok([main?, critical?])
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
                        () = self.check(&connections) => {}
                        () = self.probe_replicas() => {}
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
    async fn check(&self, [main, critical]: &[Arc<Connection>; 2]) {
        let (node, limit) = (&*self.node, self.limit());
        let check_role = || main.within(limit, RoleCheck::send(main, node).finish(main, node));
        let mut last_kept_alive = Instant::now();
        loop {
            sleep(TICK).await;
            let now = Instant::now();
            if now - last_kept_alive >= KEEP_ALIVE {
                last_kept_alive = now;
                // `TIME` may have to wait behind a few `WAIT`s.
                let _ =
                    join(check_role(), critical.within(2 * limit, node.read_clock(critical))).await;
            } else if node.replicas.lock().is_at_risk(now) {
                let _ = check_role().await;
            }
        }
    }

    /// Runs for ever. A probe blocks its connection, so it has one of its own while they go on.
    async fn probe_replicas(&self) {
        let node = &*self.node;
        let mut last: Option<(Connector, Instant)> = None;
        loop {
            sleep(TICK).await;
            last = last.filter(|(_, at)| at.elapsed() < KEEP_ALIVE);
            let wanted = {
                let (mut replicas, now) = (node.replicas.lock(), Instant::now());
                // An idle instance probes a lagging replica only as often as it keeps alive.
                let is_idle =
                    last.is_some() && node.tells_replication() && !replicas.is_at_risk(now);
                if is_idle || !node.deployment.wait.is_available() {
                    None
                } else {
                    replicas.probe(now)
                }
            };
            let Some(wanted) = wanted else { continue };
            let connector = last.take().map_or_else(
                || Connector::new(node.address.clone(), node.deployment.options.clone()),
                |(connector, _)| connector,
            );
            if let Ok(connection) = connector.connection().await {
                let _ =
                    connection.within(self.limit(), Wait::probe(&connection, node, wanted)).await;
            }
            last = Some((connector, Instant::now()));
        }
    }

    /// How long a server that is merely busy may take.
    fn limit(&self) -> Duration {
        let limits = self.node.deployment.options.limits;
        limits.timeout.max(Duration::from_secs(1)) + limits.replica_timeout()
    }

    /// Runs for ever.
    async fn renew_credentials(&self, connections: &[Arc<Connection>; 2]) {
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
