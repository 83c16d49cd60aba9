//! A master as the router hands it out.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::{NodeState, monitor::Monitor};
use crate::store::redis::{
    address::Address,
    connection::Connection,
    connector::Connector,
    deployment::Deployment,
    fault::Fault,
    operation::{Attempt, Operation, Outcome},
    pipeline::{Pipeline, Purpose},
};

pub(in crate::store::redis) struct Node {
    pub(in crate::store::redis) state: Arc<NodeState>,
    handover_ends: Option<Instant>,
    main: Pipeline,
    critical: Pipeline,
    monitor: Arc<Monitor>,
    _monitoring: AbortOnDropHandle<()>,
}

impl Node {
    /// Its connections open now, so that no request has to wait for one.
    pub(in crate::store::redis) fn new(
        address: Address,
        deployment: Arc<Deployment>,
        handover: Duration,
    ) -> Self {
        let state = Arc::new(NodeState::new(address, deployment));
        let [main, critical] = [(); 2].map(|()| Arc::new(Connector::for_node(&state)));
        let monitor = Arc::new(Monitor::new(state.clone(), [main.clone(), critical.clone()]));
        Self {
            handover_ends: (!handover.is_zero()).then(|| Instant::now() + handover),
            main: Pipeline::spawn(main, state.clone(), Purpose::Main),
            critical: Pipeline::spawn(critical, state.clone(), Purpose::Critical),
            _monitoring: AbortOnDropHandle::new(tokio::spawn(monitor.clone().run())),
            monitor,
            state,
        }
    }

    pub(in crate::store::redis) fn address(&self) -> &Address {
        &self.state.address
    }

    /// Until when operations must wait, so that all instances have left the last master.
    pub(in crate::store::redis) fn usable_from(&self) -> Option<Instant> {
        self.handover_ends.filter(|end| Instant::now() < *end)
    }

    pub(in crate::store::redis) fn submit(
        &self,
        operation: Operation,
        attempt: Attempt,
        deadline: Instant,
    ) -> impl Future<Output = Outcome> + use<> {
        let pipeline = if operation.is_critical() { &self.critical } else { &self.main };
        pipeline.submit(operation, attempt, deadline)
    }

    pub(in crate::store::redis) fn is_connected(&self) -> bool {
        self.monitor.is_connected()
    }

    /// Waits until its connections are open, and gives the one that may be blocked.
    pub(in crate::store::redis) async fn connect(&self) -> Result<Arc<Connection>, Fault> {
        self.monitor.connect().await.map(|[_, critical]| critical)
    }
}
