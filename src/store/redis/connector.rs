//! Keeps one [`Connection`] to one server, and opens another when it is needed after a fault.

use std::{sync::Arc, time::Duration};

use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use super::{
    address::Address, config::ConnectOptions, connection::Connection, fault::Fault,
    handshake::ConnectError, node::NodeState,
};

/// How long a failed attempt answers for further callers, so that load cannot become a storm.
const RETRY_AFTER: Duration = Duration::from_millis(50);
/// Connecting may take this long in any case.
const SHORTEST_LIMIT: Duration = Duration::from_secs(2);
/// With TLS and a database, it takes nine round trips.
const ROUND_TRIPS: u32 = 12;
/// Assumed until a connection has measured it.
const LONGEST_ROUND_TRIP: Duration = Duration::from_millis(400);

type Attempt = Shared<BoxFuture<'static, Result<Arc<Connection>, (ConnectError, Instant)>>>;

pub(super) struct Connector {
    pub(super) address: Address,
    options: Arc<ConnectOptions>,
    /// It examines each new connection before that is used.
    node: Option<Arc<NodeState>>,
    state: Mutex<State>,
}

struct State {
    attempt: Option<Attempt>,
    round_trip: Duration,
}

impl Connector {
    pub(super) fn new(address: Address, options: Arc<ConnectOptions>) -> Self {
        let state = Mutex::new(State { attempt: None, round_trip: LONGEST_ROUND_TRIP });
        Self { address, options, node: None, state }
    }

    pub(super) fn for_node(node: &Arc<NodeState>) -> Self {
        let connector = Self::new(node.address.clone(), node.deployment.options.clone());
        Self { node: Some(node.clone()), ..connector }
    }

    /// The connection, if it is open now.
    pub(super) fn current(&self) -> Option<Arc<Connection>> {
        let state = self.state.lock();
        let connection = state.attempt.as_ref()?.peek()?.as_ref().ok()?;
        (!connection.is_closed()).then(|| connection.clone())
    }

    /// The open connection. Callers who find none share one attempt to connect.
    pub(super) async fn connection(&self) -> Result<Arc<Connection>, Fault> {
        let attempt = {
            let State { attempt, round_trip } = &mut *self.state.lock();
            let is_usable = |attempt: &Attempt| match attempt.peek() {
                None => true,
                Some(Ok(connection)) => {
                    *round_trip = connection.round_trip;
                    !connection.is_closed()
                }
                Some(Err((_, at))) => at.elapsed() < RETRY_AFTER,
            };
            let usable = attempt.take().filter(is_usable);
            attempt.insert(usable.unwrap_or_else(|| self.connect(*round_trip))).clone()
        };
        attempt.await.map_err(|(error, _)| Fault::Unreachable(error))
    }

    /// The same, for a caller who waits no longer than `limit`. The attempt goes on without it.
    pub(super) async fn connection_within(
        &self,
        limit: Duration,
    ) -> Result<Arc<Connection>, Fault> {
        let connection = timeout(limit, self.connection()).await;
        connection.unwrap_or(Err(Fault::Unreachable(ConnectError::Silent)))
    }

    fn connect(&self, round_trip: Duration) -> Attempt {
        let (address, options, node) =
            (self.address.clone(), self.options.clone(), self.node.clone());
        let limit = options.limits.timeout.max(SHORTEST_LIMIT).max(round_trip * ROUND_TRIPS);
        let attempt = async move {
            let open = || open(&address, &options, node.as_deref(), limit);
            let connection = match open().await {
                Err(ConnectError::Password(_)) if options.credentials.expire().await => {
                    open().await
                }
                connection => connection,
            };
            connection.map_err(|error| (error, Instant::now()))
        };
        let attempt = attempt.boxed().shared();
        tokio::spawn(attempt.clone().map(drop));
        attempt
    }
}

async fn open(
    address: &Address,
    options: &ConnectOptions,
    node: Option<&NodeState>,
    limit: Duration,
) -> Result<Arc<Connection>, ConnectError> {
    let credentials = options.credentials.get().await?;
    let open = async {
        let connection = Arc::new(Connection::open(address.clone(), options, credentials).await?);
        if let Some(node) = node {
            connection.within(limit, node.admit(&connection)).await?;
        }
        Ok(connection)
    };
    timeout(limit, open).await.unwrap_or(Err(ConnectError::Silent))
}
