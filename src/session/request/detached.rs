//! For connections that outlive their response, such as WebSockets.

use std::time::Duration;

use super::state::{RequestSession, Status};
use crate::{
    Result,
    session::{
        EndReason,
        repository::{Activity, Found, LoadedSession, session_ended},
    },
};

/// How long [`RequestSession::ended`] pauses while it has no session to watch yet.
const PAUSE: Duration = Duration::from_millis(500);

impl RequestSession {
    /// Counts as activity. It costs nothing until the deadline is due to move.
    pub(crate) async fn keep_alive(&self) -> Result<()> {
        let is_due = |loaded: &LoadedSession| {
            self.repository.slid(loaded, Activity::Active) != loaded.deadline
                || self.repository.is_check_due(loaded)
        };
        {
            let state = self.state.lock().await;
            if state.loaded().or(state.trail.as_deref()).is_some_and(|loaded| !is_due(loaded)) {
                return Ok(());
            }
        }
        let mut state = self.open().await?;
        let state = &mut *state;
        let loaded = match (&mut state.standing, &mut state.trail) {
            // Until the response has gone, the layer does the sliding.
            (Status::Live(_), _) if !self.is_detached() => return Ok(()),
            (Status::Live(loaded), _) => loaded,
            (_, Some(trail)) => {
                **trail = self.repository.follow(trail).await?.map_err(|_| session_ended())?;
                trail
            }
            _ => return Err(session_ended()),
        };
        if let (Some(()), Found::Live(slid)) =
            self.repository.edit(loaded, Activity::Active, |_| Ok(())).await?
        {
            *loaded = slid;
        }
        Ok(())
    }

    pub(crate) async fn ended(&self) -> EndReason {
        let loaded = loop {
            if let Some(loaded) = self.state.lock().await.loaded() {
                break loaded.clone();
            }
            if let Ok(state) = self.open().await {
                if let Some(loaded) = state.loaded().or(state.trail.as_deref()) {
                    break loaded.clone();
                }
                match state.standing {
                    Status::Stale(_, reason) => return reason.unwrap_or(EndReason::Replaced),
                    // The response may yet start a session.
                    _ if !self.is_detached() && !state.changes.is_empty() => {}
                    Status::Absent(Some(reason)) => return reason,
                    _ => return EndReason::Expired,
                }
            }
            tokio::time::sleep(PAUSE).await;
        };
        self.repository.watch(loaded).await
    }
}
