//! A tower session that outlives its response, as in a WebSocket or a spawned task.
//!
//! Its `insert` tells no one, and no layer is left to save it. So a task looks for changes until
//! the app has dropped its last clone.

use std::{sync::Arc, time::Duration};

use tokio::time::sleep;

use crate::session::{
    background,
    http::{Context, log_lost_change},
};

/// The pause between two looks starts short, for a task that soon ends, and grows to the longest.
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// How a request has ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::session) enum Ending {
    Answered,
    /// Or it was cancelled. What it had changed must not be saved after all.
    Failed,
}

/// Lets go of the request's tower session, now or when the app has.
pub(in crate::session) fn release(context: &Arc<Context>, ending: Ending) {
    let mut state = context.bridge.state();
    if ending == Ending::Answered && !state.is_abandoned() {
        drop(state);
        return background::start(save_until_abandoned(Watched(context.clone())));
    }
    (state.tower, state.hook) = (None, None);
}

struct Watched(Arc<Context>);

impl Drop for Watched {
    fn drop(&mut self) {
        release(&self.0, Ending::Failed);
    }
}

async fn save_until_abandoned(watched: Watched) {
    let (context, mut pause, mut has_failed) = (&watched.0, FIRST_PAUSE, false);
    loop {
        sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 2);
        let is_last = context.bridge.state().is_abandoned();
        if context.bridge.has_news() {
            let saved = context.save().await;
            // A value that cannot be stored would fail at every look.
            let had_failed = std::mem::replace(&mut has_failed, saved.is_err());
            saved.err().filter(|_| !had_failed).into_iter().for_each(log_lost_change);
        }
        if is_last {
            return;
        }
    }
}
