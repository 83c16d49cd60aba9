//! Keeps one [`Connection`] to one server, and opens another when it is needed after a fault.

use std::{sync::Arc, time::Duration};

use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};

use super::{
    command::{Command, Reply},
    config::{Access, Address},
    connection::Connection,
    fault::Fault,
};
use crate::Error;

/// How long a failed attempt answers for further callers, so that load cannot become a storm.
const REDIAL_AFTER: Duration = Duration::from_millis(50);

type Attempt = Shared<BoxFuture<'static, Result<Arc<Connection>, (Error, Instant)>>>;

pub(super) struct Connector {
    pub(super) address: Address,
    pub(super) access: Arc<Access>,
    attempt: Mutex<Option<Attempt>>,
}

impl Connector {
    pub(super) fn new(address: Address, access: Arc<Access>) -> Self {
        Self { address, access, attempt: Mutex::new(None) }
    }

    /// The open connection. Callers who find none share one attempt to connect.
    pub(super) async fn connection(&self, deadline: Instant) -> Result<Arc<Connection>, Fault> {
        let attempt = {
            let mut attempt = self.attempt.lock();
            match attempt.as_ref().map(|attempt| (attempt, attempt.peek())) {
                Some((_, Some(Ok(connection)))) if !connection.is_closed() => {
                    return Ok(connection.clone());
                }
                Some((_, Some(Err((error, at))))) if at.elapsed() < REDIAL_AFTER => {
                    return Err(Fault::Refused(error.clone()));
                }
                Some((running, None)) => running.clone(),
                _ => attempt.insert(self.dial()).clone(),
            }
        };
        match timeout_at(deadline, attempt).await {
            Ok(connection) => connection.map_err(|(error, _)| Fault::Refused(error)),
            Err(_) => Err(Fault::Refused(Fault::Silent.into_error(&self.address))),
        }
    }

    /// Sends one command, with no batching and no retry.
    pub(super) async fn call(&self, command: Command, deadline: Instant) -> Result<Reply, Fault> {
        let connection = self.connection(deadline).await?;
        connection.guard(deadline, connection.call(command)).await?
    }

    fn dial(&self) -> Attempt {
        let (address, access) = (self.address.clone(), self.access.clone());
        let open = async move {
            Connection::open(address, &access)
                .await
                .map(Arc::new)
                .map_err(|error| (error, Instant::now()))
        };
        let attempt = open.boxed().shared();
        // It runs to its end even if every caller gives up first.
        tokio::spawn(attempt.clone().map(drop));
        attempt
    }
}
