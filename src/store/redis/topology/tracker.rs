//! The task that keeps the router and the store's clock up to date.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};

use super::Discovery;
use crate::{
    Result,
    clock::Clock,
    outage::OutageLog,
    store::redis::{deployment::Deployment, router::Router},
};

/// The shortest pause between look-ups, however many operations fail.
const PAUSE: Duration = Duration::from_millis(100);
/// How long a frozen server may hold up a look-up.
const LIMIT: Duration = Duration::from_millis(300);

pub(in crate::store::redis) struct Tracker {
    pub(in crate::store::redis) router: Router,
    pub(in crate::store::redis) clock: Clock,
    wake: Notify,
}

impl Tracker {
    pub(in crate::store::redis) fn new(deployment: Arc<Deployment>) -> Self {
        Self { router: Router::new(deployment), clock: Clock::new(), wake: Notify::new() }
    }

    /// For after a fault or a redirect.
    pub(in crate::store::redis) fn look_up_soon(&self) {
        self.wake.notify_one();
    }

    /// Waits at most `limit` for each server. A new master is left alone for `handover`.
    pub(in crate::store::redis) async fn look_up(
        &self,
        discovery: &mut Discovery,
        limit: Duration,
        handover: Duration,
    ) -> Result<()> {
        self.router.install(discovery.layout(limit).await?, handover);
        if let Some(replicas) = discovery.unpromotable(limit).await {
            *self.router.deployment.unpromotable.write() = replicas;
        }
        Ok(())
    }

    pub(in crate::store::redis) fn set_clock(&self) {
        if let Some(node) = self.router.timekeeper() {
            self.clock.follow(&node.state.clock);
        }
    }

    pub(in crate::store::redis) async fn run(self: Arc<Self>, mut discovery: Discovery) {
        let (log, handover, mut limit) = (OutageLog::default(), discovery.handover(), LIMIT);
        loop {
            sleep(PAUSE).await;
            let _ = timeout(discovery.interval() - PAUSE, self.wake.notified()).await;
            let found = log.check(self.look_up(&mut discovery, limit, handover).await, |error| {
                tracing::warn!(%error, "cannot look up the Redis topology");
            });
            // The next gets more time, in case the connection is slow rather than dead.
            limit = if found.is_some() { LIMIT } else { 3 * LIMIT };
            self.set_clock();
        }
    }
}
