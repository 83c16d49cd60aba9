//! Waiting for a master's replicas, but only for those that it had moments ago.
//!
//! `INFO` and `ROLE` are administrative commands that managed Redis may deny, so replicas are
//! counted by asking `WAIT` for more than there can be.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

use super::{command::Command, connection::Connection, fault::Fault};

/// How long a silent replica is still waited for. It may have been promoted, and every instance
/// needs time to learn of that; after this, a master with no replica left must serve alone.
const GRACE: Duration = Duration::from_secs(4);

const BRIEFLY: Duration = Duration::from_millis(50);

#[derive(Default)]
pub(super) struct Replicas {
    count: Mutex<Option<Count>>,
    /// A connection with a write that some replica lacks. From Redis 7.2 on, `WAIT` on a connection that has
    /// written nothing counts a frozen replica too, so only this one tells when it is back.
    witness: Mutex<Option<Arc<Connection>>>,
}

#[derive(Default)]
struct Count {
    expected: u64,
    short_since: Option<Instant>,
}

impl Count {
    fn observe(&mut self, answered: u64, now: Instant) {
        if answered >= self.expected || now - *self.short_since.get_or_insert(now) >= GRACE {
            *self = Self { expected: answered, short_since: None };
        }
    }
}

impl Replicas {
    /// Counts the replicas. This blocks `connection` for a tick of the server's timer.
    pub(super) async fn count(
        &self,
        connection: &Connection,
        deadline: Instant,
    ) -> Result<u64, Fault> {
        let linked = self.wait(connection, 1000, BRIEFLY, deadline).await?;
        let mut answered = linked;
        let witness = self.witness.lock().take();
        if let Some(witness) = witness {
            // If it is lost, nothing is known of the replica until the next write or count.
            let Ok(in_step) = self.wait(&witness, linked, BRIEFLY, deadline).await else {
                return Ok(linked);
            };
            if in_step < linked {
                answered = in_step;
                self.witness.lock().get_or_insert(witness);
            }
        }
        self.observe(answered);
        Ok(answered)
    }

    /// Waits until every replica has what was written on `connection`: any of them may be promoted.
    pub(super) async fn confirm(
        &self,
        connection: &Arc<Connection>,
        deadline: Instant,
    ) -> Result<(), Fault> {
        let expected = self.count.lock().as_ref().map(|count| count.expected);
        let (wanted, patience) = match expected {
            Some(0) => return Ok(()),
            // Half the time, so that the answer comes before the connection is given up.
            Some(expected) => (expected, (deadline - Instant::now()) / 2),
            None => (1000, BRIEFLY),
        };
        let answered =
            self.wait(connection, wanted, patience, deadline).await.map_err(|fault| {
                // The write itself has run, whatever became of `WAIT`.
                if fault.may_have_run() { fault } else { Fault::Unreplicated }
            })?;
        if expected.is_some() && answered < wanted {
            *self.witness.lock() = Some(connection.clone());
        }
        if answered >= self.observe(answered).min(wanted) {
            Ok(())
        } else {
            Err(Fault::Unreplicated)
        }
    }

    /// Gives the number of replicas that are expected from now on.
    fn observe(&self, answered: u64) -> u64 {
        let mut count = self.count.lock();
        let count = count.get_or_insert_default();
        count.observe(answered, Instant::now());
        count.expected
    }

    async fn wait(
        &self,
        connection: &Connection,
        replicas: u64,
        patience: Duration,
        deadline: Instant,
    ) -> Result<u64, Fault> {
        // Zero would mean for ever.
        let command =
            Command::new("WAIT").number(replicas).number((patience.as_millis() as u64).max(1));
        match connection.guard(deadline, connection.call(command)).await? {
            Ok(reply) => Ok(reply.number().unwrap_or(0)),
            // Some managed services lack it. A right that the user lacks is a mistake instead.
            Err(Fault::Refused(error)) if is_unsupported(&error.to_string()) => {
                if self.count.lock().is_none() {
                    tracing::warn!(%error, "without WAIT, a failover can undo a logout");
                }
                Ok(0)
            }
            Err(fault) => Err(fault),
        }
    }
}

/// A server that is loading or has changed its role says so in other words.
fn is_unsupported(error: &str) -> bool {
    error.contains("answered: ERR") && !error.contains("replica instances")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_silent_replica_is_expected_until_the_grace_ends() {
        let (start, mut count) = (Instant::now(), Count::default());
        count.observe(2, start);
        count.observe(1, start);
        count.observe(1, start + GRACE / 2);
        assert_eq!(count.expected, 2);
        count.observe(1, start + GRACE);
        assert_eq!(count.expected, 1);
    }
}
