//! Keeping a request's tower session in step with its native one.

use std::{
    mem,
    sync::{Arc, Weak},
};

use futures_util::future::BoxFuture;
use parking_lot::{Mutex, MutexGuard};
use tower_sessions::{Expiry, Session, session_store};

use super::{
    quirks::{self, Purpose},
    record::{Decoded, public_id},
    store::RequestStore,
};
use crate::{
    Error, Result,
    session::{http::Context, id::Digest, record::Attributes},
};

#[derive(Default)]
pub(in crate::session) struct Bridge(Mutex<State>);

#[derive(Default)]
pub(super) struct State {
    /// It holds the request's context, so it must be [released](super::release).
    pub(super) tower: Option<Session>,
    /// Each clone of the tower session holds this once.
    store: Weak<RequestStore>,
    /// What the tower session's record held when it was last in step. `None` if it was given no
    /// record: one that it saves all the same was made by `clear`.
    pub(super) handed_out: Option<Attributes>,
    /// Saves work for the next record that is handed out.
    pub(super) decoded: Option<Box<Decoded>>,
    /// The tower session's expiry when it was last in step.
    pub(super) expiry: Option<Expiry>,
    /// Whom that record named, while the app's own attribute says who is signed in.
    pub(super) user: Option<String>,
    /// Whether that record held [`quirks::WITNESS`].
    pub(super) has_witness: bool,
    /// Set when that record holds the attributes of a session that has ended.
    pub(super) is_stale: bool,
    pub(super) is_cycled: bool,
    pub(super) is_deleted: bool,
    /// The cause of the last failure, of which tower-sessions carries only the text.
    error: Option<Error>,
    /// What must happen before the session is next used. This is how axum-login is reached.
    pub(super) hook: Option<BoxFuture<'static, Result<()>>>,
}

impl State {
    /// Whether the app has dropped all its clones of the tower session.
    pub(super) fn is_abandoned(&self) -> bool {
        self.store.strong_count() <= 1
    }

    /// The same, asked during a pull, which has a clone of its own.
    pub(super) fn is_abandoned_but_for_a_pull(&self) -> bool {
        self.store.strong_count() <= 2
    }

    fn has_news(&self) -> bool {
        self.hook.is_some() || self.tower.as_ref().is_some_and(Session::is_modified)
    }
}

impl Bridge {
    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock()
    }

    /// The tower session of `context`. If it has none, one is made with the `id` that is given.
    pub(in crate::session) fn attach(
        context: &Arc<Context>,
        id: impl FnOnce() -> Option<Digest>,
    ) -> Session {
        let mut state = context.bridge.state();
        if let Some(tower) = &state.tower {
            return tower.clone();
        }
        let (id, store) = (id().map(public_id), Arc::new(RequestStore(context.clone())));
        state.store = Arc::downgrade(&store);
        state.handed_out = id.is_none().then(Attributes::default);
        (state.has_witness, state.is_deleted) = (false, false);
        state.expiry = quirks::unset_expiry(context.request.sessions.policy.timeouts.idle);
        let tower = Session::new(id, store, state.expiry);
        state.tower.insert(tower).clone()
    }

    /// Whether the request lacks changes that were made through another interface.
    pub(in crate::session) fn has_news(&self) -> bool {
        self.state().has_news()
    }

    pub(in crate::session) fn was_used_without_id(&self) -> bool {
        let was_used = |tower: &Session| tower.id().is_none() && quirks::was_looked_at(tower);
        self.state().tower.as_ref().is_some_and(was_used)
    }

    /// Has `hook` run once, before the session is next used. It must not call the tower session.
    #[allow(dead_code, reason = "only axum-login has a hook")]
    pub(in crate::session) fn set_hook(&self, hook: BoxFuture<'static, Result<()>>) {
        self.state().hook = Some(hook);
    }

    #[allow(dead_code, reason = "only axum-login decodes a value before the app does")]
    pub(in crate::session) fn offer(&self, decoded: Decoded) {
        self.state().decoded = Some(Box::new(decoded));
    }

    pub(in crate::session) async fn run_hook(&self) -> Result<()> {
        let hook = self.state().hook.take();
        if let Some(hook) = hook { hook.await } else { Ok(()) }
    }

    /// Brings the request up to date with what was done through the other interfaces.
    pub(in crate::session) async fn pull(&self) -> Result<()> {
        if self.has_news() { Box::pin(self.pull_if(Session::is_modified)).await } else { Ok(()) }
    }

    async fn pull_if(&self, is_needed: fn(&Session) -> bool) -> Result<()> {
        self.run_hook().await?;
        let Some(tower) = self.state().tower.clone().filter(is_needed) else { return Ok(()) };
        quirks::own_call(Purpose::Pull, tower.save()).await.map_err(|_| self.take_error())?;
        if mem::take(&mut self.state().is_stale) {
            self.forget(&tower).await;
        }
        Ok(())
    }

    /// Pulls, and gives the tower session an id: without one it would never ask for its record.
    pub(in crate::session) async fn before_change(&self) -> Result<()> {
        {
            let mut state = self.state();
            // Most handlers never take the tower session, and then it needs no more care.
            if state.is_abandoned() && !state.has_news() {
                state.tower = None;
                return Ok(());
            }
        }
        Box::pin(self.pull_if(|tower| tower.is_modified() || tower.id().is_none())).await
    }

    /// Lets the tower session see a native change.
    pub(in crate::session) async fn after_change(&self) -> Result<()> {
        let tower = {
            let state = self.state();
            let has_record = |tower: &&Session| state.handed_out.is_some() && tower.id().is_some();
            state.tower.as_ref().filter(has_record).cloned()
        };
        let Some(tower) = tower else { return Ok(()) };
        Box::pin(async move {
            // The app may have used the tower session while the native call was waiting.
            self.pull().await?;
            self.forget(&tower).await;
            Ok(())
        })
        .await
    }

    /// Gives the tower session, which has been pulled, the id that the session has or will get.
    pub(in crate::session) async fn after_new_id(&self) {
        if let Some(tower) = self.reset(None) {
            Box::pin(quirks::rename(&tower)).await;
        }
    }

    pub(in crate::session) async fn after_logout(&self) {
        if let Some(tower) = self.reset(Some(Attributes::default())) {
            Box::pin(quirks::empty(&tower)).await;
        }
    }

    async fn forget(&self, tower: &Session) {
        self.reset(None);
        quirks::forget(tower).await;
    }

    /// Notes what the tower session is about to be left with, and gives it.
    fn reset(&self, record: Option<Attributes>) -> Option<Session> {
        let mut state = self.state();
        (state.handed_out, state.user, state.has_witness) = (record, None, false);
        (state.is_cycled, state.is_deleted) = (false, false);
        state.tower.clone()
    }

    /// Drops an expiry that was set through the tower session, since a native call has come later.
    pub(in crate::session) fn ignore_expiry(&self) {
        let mut state = self.state();
        state.expiry = state.tower.as_ref().and_then(Session::expiry);
    }

    /// Turns `error` into what a store fails with, and keeps it for [`take_error`](Self::take_error).
    pub(in crate::session) fn report(&self, error: Error) -> session_store::Error {
        let text = error.to_string();
        self.state().error = Some(error);
        session_store::Error::Backend(text)
    }

    fn take_error(&self) -> Error {
        self.state().error.take().unwrap_or_else(|| Error::unavailable("the tower session failed"))
    }
}
