//! One master, and the connections to it.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::{
    batch::{Op, Outcome},
    command::Command,
    config::{Access, Address},
    connector::Connector,
    fault::Fault,
    pipeline::Pipeline,
    replication::Replicas,
};
use crate::{
    Result,
    clock::{Clock, Timestamp},
};

/// What is known about a server.
pub(super) struct NodeState {
    pub(super) clock: Clock,
    pub(super) replicas: Replicas,
    /// Whether the last check succeeded.
    pub(super) answering: AtomicBool,
}

pub(super) struct Node {
    pub(super) state: Arc<NodeState>,
    /// Operations wait until then. See `topology::HANDOVER`.
    pub(super) settled_at: Instant,
    main: Pipeline,
    /// `WAIT` blocks its connection, so the writes that need it have their own.
    critical: Pipeline,
    control: Arc<Connector>,
    _checks: AbortOnDropHandle<()>,
}

impl Node {
    /// Connections open on first use.
    pub(super) fn new(address: &Address, access: &Arc<Access>, schedule: Schedule) -> Self {
        let connector = || Connector::new(address.clone(), access.clone());
        let state = Arc::new(NodeState {
            clock: Clock::new(),
            replicas: Replicas::default(),
            answering: AtomicBool::new(false),
        });
        let control = Arc::new(connector());
        let checks = tokio::spawn(keep_checking(control.clone(), state.clone(), schedule));
        Self {
            settled_at: Instant::now() + schedule.handover,
            main: Pipeline::spawn(connector(), state.clone()),
            critical: Pipeline::spawn(connector(), state.clone()),
            state,
            control,
            _checks: AbortOnDropHandle::new(checks),
        }
    }

    pub(super) fn address(&self) -> &Address {
        &self.control.address
    }

    pub(super) fn submit(
        &self,
        op: Op,
        asking: bool,
        deadline: Instant,
    ) -> impl Future<Output = Outcome> + use<> {
        let pipeline = if op.is_critical() { &self.critical } else { &self.main };
        pipeline.submit(op, asking, deadline)
    }

    pub(super) async fn check(&self) -> Result<()> {
        check(&self.control, &self.state).await.map_err(|fault| fault.into_error(self.address()))
    }
}

/// When a node is checked, and when it is first used.
#[derive(Clone, Copy)]
pub(super) struct Schedule {
    pub(super) first_check: Duration,
    pub(super) interval: Duration,
    pub(super) handover: Duration,
}

async fn keep_checking(control: Arc<Connector>, state: Arc<NodeState>, schedule: Schedule) {
    sleep(schedule.first_check).await;
    loop {
        let was_answering = state.answering.load(Relaxed);
        if let Err(fault) = check(&control, &state).await
            && was_answering
        {
            tracing::warn!(error = %fault.into_error(&control.address), "lost a Redis server");
        }
        sleep(schedule.interval).await;
    }
}

/// Reads the server's clock and counts its replicas.
async fn check(control: &Connector, state: &NodeState) -> Result<(), Fault> {
    // Nothing waits on this but start-up, which may be slower than a request.
    let deadline = Instant::now() + control.access.limits.timeout.max(Duration::from_secs(3));
    let checked = async {
        let connection = control.connection(deadline).await?;
        let sent = Instant::now();
        let time = connection.guard(deadline, connection.call(Command::new("TIME"))).await??;
        let part = |index: usize| time.items().get(index)?.number();
        let (seconds, micros) =
            part(0).zip(part(1)).ok_or_else(|| Fault::unexpected(&connection.address))?;
        let time =
            Timestamp::default() + Duration::from_secs(seconds) + Duration::from_micros(micros);
        state.clock.observe(sent, time);
        state.replicas.count(&connection, deadline).await.map(drop)
    }
    .await;
    state.answering.store(checked.is_ok(), Relaxed);
    checked
}
