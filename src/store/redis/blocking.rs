//! A connection beside the pipelines, for reads that block. It follows the master of their key.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::{
    client::Redis,
    command::{Command, Reply},
    connector::Connector,
    fault::Fault,
    node::Node,
    operation::{Attempt, Operation, Outcome},
};
use crate::{Key, Result};

/// How often a waiting read looks whether its server was replaced. That costs Redis nothing.
const ROUTE_CHECK: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(in crate::store) struct BlockingConnection {
    /// For the last two servers, since a slot in migration sends each read to both.
    connectors: Mutex<Vec<Arc<Connector>>>,
    /// The count of breaks in Redis's history when they were made.
    breaks: u64,
}

impl BlockingConnection {
    pub(in crate::store) async fn read(
        &mut self,
        redis: &Redis,
        key: &Key,
        command: Command,
        limit: Duration,
    ) -> Result<Reply> {
        let (deadline, breaks) = (Instant::now() + limit, redis.history().breaks());
        let master = || redis.tracker.router.master_of(key);
        let first = master()?;
        // A master that was failed over may leave the read waiting for data that goes elsewhere.
        let replaced = async {
            while redis.history().breaks() == breaks
                && master().is_ok_and(|master| master.address() == first.address())
            {
                sleep(ROUTE_CHECK).await;
            }
        };
        // Taken out, so that an abandoned read closes the connection that it still blocks.
        let mut connection = std::mem::take(self);
        if connection.breaks != breaks {
            connection = Self { breaks, ..Self::default() };
        }
        let attempt = |node: &Node, attempt| {
            Box::pin(send(connection.connector(node), command.clone(), attempt, deadline))
        };
        let read = async {
            let fault = match attempt(&first, Attempt::First).await {
                Ok(reply) => return Ok(reply),
                Err(fault) => fault,
            };
            let operation = Operation::Command(command.clone());
            Box::pin(redis.retry(key, &operation, first.clone(), fault, deadline, attempt)).await
        };
        let reply = tokio::select! {
            reply = read => reply,
            () = replaced => return Ok(Reply::Nil),
        };
        *self = connection;
        reply
    }

    fn connector(&self, node: &Node) -> Arc<Connector> {
        let mut connectors = self.connectors.lock();
        if let Some(known) = connectors.iter().find(|known| known.address == *node.address()) {
            return known.clone();
        }
        let options = node.state.deployment.options.clone();
        let connector = Arc::new(Connector::new(node.address().clone(), options));
        connectors.truncate(1);
        connectors.insert(0, connector.clone());
        connector
    }
}

async fn send(
    connector: Arc<Connector>,
    command: Command,
    attempt: Attempt,
    deadline: Instant,
) -> Outcome {
    let connection = connector.connection_within(deadline - Instant::now()).await?;
    if attempt == Attempt::Asking {
        drop(connection.send(Command::new("ASKING")));
    }
    match connection.within(deadline - Instant::now(), connection.call(command)).await {
        // The keys are on two nodes, maybe for long. The caller has other ways to make progress.
        Err(Fault::TryAgain) => Err(Fault::Migrating),
        Err(Fault::Demoted) => {
            connection.close();
            Err(Fault::Demoted)
        }
        outcome => outcome,
    }
}
