//! Following a session after its request: through rotations, until it ends.

use std::{ops::Range, time::Duration};

use super::{
    EndReason, SessionRepository,
    record::Tombstone,
    repository::{Found, LoadedSession},
};
use crate::Result;

/// How often a watched session is looked at. Nothing is pushed, so nothing can be missed.
const POLL_MILLIS: Range<u64> = 730..890;
/// Watchers wake on multiples of this, so that their looks share a command.
const TICK_MILLIS: u64 = 20;

impl SessionRepository {
    /// The session that `loaded` has become, or why there is none.
    pub(super) async fn follow(
        &self,
        loaded: &LoadedSession,
    ) -> Result<Result<LoadedSession, EndReason>> {
        let mut found = match self
            .store
            .read_if_changed(&loaded.key, &loaded.snapshot, self.store.deadline())
            .await?
        {
            Some(snapshot) => self.found(loaded.digest, loaded.key.clone(), snapshot)?,
            None => Found::Live(loaded.clone()),
        };
        let mut asked = vec![loaded.digest];
        loop {
            let next = match found {
                // Signing in again must shut out whoever had the old id.
                Found::Live(now)
                    if now.record.device != loaded.record.device
                        || (loaded.record.user.is_some()
                            && now.record.lifetime.started != loaded.record.lifetime.started) =>
                {
                    return Ok(Err(EndReason::Replaced));
                }
                Found::Live(mut now) => {
                    now.checked = now.checked.max(loaded.checked);
                    if !self.is_check_due(&now) {
                        return Ok(Ok(now));
                    }
                    found = match self.check(now).await? {
                        Found::Live(checked) => return Ok(Ok(checked)),
                        found => found,
                    };
                    continue;
                }
                Found::Gone(Tombstone::Ended { reason, .. }) => return Ok(Err(reason)),
                Found::Gone(Tombstone::Rotated { to }) => Some(to).filter(|to| !asked.contains(to)),
                // The marker may have expired; a signed-in session can still be found by its device.
                Found::Absent => match &loaded.record.user {
                    Some(user) => self.index(user).await?.standing().find_map(|entry| {
                        (entry.device == loaded.record.device && !asked.contains(&entry.digest))
                            .then_some(entry.digest)
                    }),
                    None => None,
                },
            };
            let Some(next) = next else { return Ok(Err(EndReason::Expired)) };
            asked.push(next);
            found = self.read(next).await?;
        }
    }

    /// Waits for the session to end. An outage ends it only by outlasting its deadline.
    pub(super) async fn watch(&self, mut loaded: LoadedSession) -> EndReason {
        loop {
            match self.follow(&loaded).await {
                Ok(Ok(now)) => loaded = now,
                Ok(Err(reason)) => return reason,
                Err(_) if self.store.now() > loaded.deadline => return EndReason::Expired,
                Err(error) => tracing::debug!(%error, "cannot look at a watched session"),
            }
            // The jitter spreads out watchers that an outage has lined up.
            let pause = Duration::from_millis(rand::random_range(POLL_MILLIS));
            let past_tick = (self.store.now() + pause).as_millis() % TICK_MILLIS;
            tokio::time::sleep(pause - Duration::from_millis(past_tick)).await;
        }
    }
}
