//! A connection beside the pipelines, for reads that block. It follows the master of their key.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::{
    batch::{Op, Outcome},
    client::Redis,
    command::{Command, Reply},
    connector::Connector,
    fault::Fault,
    node::Node,
};
use crate::{Key, Result};

/// How often a waiting read looks at the router. That costs Redis nothing.
const ROUTE_CHECK: Duration = Duration::from_millis(250);

/// Holds connectors for the last two servers, since a slot in migration sends each read to both.
#[derive(Default)]
pub(in crate::store) struct BlockingConnection(Mutex<Vec<Arc<Connector>>>);

impl BlockingConnection {
    pub(in crate::store) async fn read(
        &mut self,
        redis: &Redis,
        key: &Key,
        command: Command,
        patience: Duration,
    ) -> Result<Reply> {
        let deadline = Instant::now() + patience;
        let master = || redis.shared.router.master_of(key);
        let first = master()?;
        // A master that was failed over may leave the read waiting for data that goes elsewhere.
        let replaced = async {
            while master().is_ok_and(|master| master.address() == first.address()) {
                sleep(ROUTE_CHECK).await;
            }
        };
        // Taken out, so that an abandoned read closes the connection that it still blocks.
        let connection = std::mem::take(self);
        let attempt = |node: &Node, asking| {
            Box::pin(send(connection.connector(redis, node), command.clone(), asking, deadline))
        };
        let read = async {
            let fault = match attempt(&first, false).await {
                Ok(reply) => return Ok(reply),
                Err(fault) => fault,
            };
            let op = Op::Command(command.clone());
            Box::pin(redis.recover(key, &op, first.clone(), fault, deadline, attempt)).await
        };
        let reply = tokio::select! {
            reply = read => reply,
            () = replaced => return Ok(Reply::Nil),
        };
        *self = connection;
        reply
    }

    fn connector(&self, redis: &Redis, node: &Node) -> Arc<Connector> {
        let mut connectors = self.0.lock();
        if let Some(connector) =
            connectors.iter().find(|connector| connector.address == *node.address())
        {
            return connector.clone();
        }
        let access = redis.shared.router.access.clone();
        let connector = Arc::new(Connector::new(node.address().clone(), access));
        connectors.truncate(1);
        connectors.insert(0, connector.clone());
        connector
    }
}

async fn send(
    connector: Arc<Connector>,
    command: Command,
    asking: bool,
    deadline: Instant,
) -> Outcome {
    let connection = connector.connection(deadline).await?;
    let call = async {
        if asking { connection.ask(command).await } else { connection.call(command).await }
    };
    connection.guard(deadline, call).await?.map_err(|fault| match fault {
        // The keys are on two nodes, maybe for long. The caller has other ways to make progress.
        Fault::TryAgain => Fault::Refused(fault.into_error(&connection.address)),
        fault => fault,
    })
}
