//! Asking the Sentinels.

use std::{sync::Arc, time::Duration};

use futures_util::future::join_all;
use tokio::time::Instant;

use super::discovery::{ask, parse_address};
use crate::{
    Error, Result,
    store::redis::{
        address::Address,
        command::{Command, Reply},
        config::ConnectOptions,
        connector::Connector,
        fault::Fault,
    },
};

/// How long a Sentinel that lags behind the others is disbelieved. After that it counts, since a
/// rebuilt set of Sentinels starts its epochs anew.
const STALE_EPOCH: Duration = Duration::from_secs(10);

pub(super) struct Sentinels {
    service: String,
    connectors: Vec<Connector>,
    /// The highest configuration epoch, and when it was last seen.
    newest: (u64, Instant),
}

impl Sentinels {
    pub(super) fn new(service: &str, seeds: &[Address], options: Arc<ConnectOptions>) -> Self {
        let connectors = seeds.iter().map(|seed| Connector::new(seed.clone(), options.clone()));
        let (service, connectors) = (service.to_owned(), connectors.collect());
        Self { service, connectors, newest: (0, Instant::now()) }
    }

    /// Asks them all and believes the one that has seen the latest failover.
    pub(super) async fn master(&mut self, limit: Duration) -> Result<Address> {
        let asks = self.connectors.iter().map(|connector| self.master_of(connector, limit));
        let answers = join_all(asks).await.into_iter();
        let best = answers.max_by_key(|answer| answer.as_ref().ok().map(|(epoch, _)| *epoch));
        let (epoch, master) =
            best.unwrap_or_else(|| Err(Error::config("the URL names no Sentinel")))?;
        if epoch < self.newest.0 && self.newest.1.elapsed() < STALE_EPOCH {
            return Err(Error::unavailable("only Sentinels that missed the last failover answer"));
        }
        self.newest = (epoch, Instant::now());
        Ok(master)
    }

    pub(super) async fn unpromotable(&self, limit: Duration) -> Result<Vec<Address>, Fault> {
        let connector = self.connectors.iter().find(|connector| connector.current().is_some());
        let connector = connector.ok_or(Fault::NotSent)?;
        let replicas = ask(connector, self.question("REPLICAS"), limit).await?;
        let unpromotable = |replica: &Reply| {
            let priority = replica.field("slave-priority").or(replica.field("replica-priority"))?;
            let (host, port) = (replica.field("ip")?.text()?, replica.field("port")?.number()?);
            connector.address.peer(host, port).filter(|_| priority.number() == Some(0))
        };
        Ok(replicas.items().iter().filter_map(unpromotable).collect())
    }

    async fn master_of(&self, connector: &Connector, limit: Duration) -> Result<(u64, Address)> {
        let from = &connector.address;
        let answers = async {
            let connection = connector.connection_within(limit).await?;
            // The epoch first: if a failover falls between the two, it is the newer address that wins.
            let state = connection.call(self.question("MASTER"));
            let master = connection.call(self.question("GET-MASTER-ADDR-BY-NAME"));
            connection.within(limit, async { Ok((state.await.ok(), master.await?)) }).await
        };
        let (state, master) =
            answers.await.map_err(|fault: Fault| fault.into_start_up_error(from))?;
        let master = parse_address(&master, from).ok_or_else(|| {
            Error::config(format!(
                "the Sentinel at {from} watches no master named {:?}; check sentinelServiceName",
                self.service
            ))
        })?;
        let epoch = state.and_then(|state| state.field("config-epoch")?.number());
        Ok((epoch.unwrap_or(0), master))
    }

    fn question(&self, name: &'static str) -> Command {
        Command::new("SENTINEL").arg(name).arg(self.service.clone())
    }
}
