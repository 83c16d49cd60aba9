//! The one place where sessions reach events, which are an optional feature.

use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::{ending::Ended, loaded::LoadedSession, record::Notice, repository::SessionRepository};

pub(super) trait EventHook: Send + Sync {
    /// In the background, queues `own`, which the caller's write has put in the session's outbox.
    fn publish(&self, sessions: &Arc<SessionRepository>, of: &Arc<LoadedSession>, own: Vec<Notice>);

    /// In the background, queues what is still in the session's outbox once whoever put it there
    /// has had time to do so.
    fn recover(&self, sessions: &Arc<SessionRepository>, of: &LoadedSession);

    /// Queues the end of a session. If that fails, its watch reports the end at its deadline.
    fn report_end(&self, sessions: &Arc<SessionRepository>, ended: Ended)
    -> BoxFuture<'static, ()>;
}
