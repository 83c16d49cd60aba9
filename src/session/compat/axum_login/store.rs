//! The store of the tower session that only axum-login holds.
//!
//! That session is kept without a record, so `login` must first ask for one. The store then sets
//! the bridge's hook, which takes the login in before anyone next uses the request's session.

use std::{fmt, mem, sync::Arc};

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::Value;
use tower_sessions::{
    Session, SessionStore,
    session::{Id, Record},
    session_store,
};

use crate::{
    Result,
    session::{
        compat::{
            auth_attribute::{KEY, user_in},
            tower_sessions::{
                quirks::{self, Purpose, WITNESS, purpose},
                record::{self, Data, Decoded},
            },
        },
        http::Context,
        record::{Attribute, decode_attribute},
    },
};

/// Any id will do: a session asks its store only if it has one.
const ID: Id = Id(0);

#[derive(Clone)]
pub(super) struct AuthStore(Arc<Shared>);

struct Shared {
    context: Arc<Context>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// It holds this store, so it is let go when the request ends.
    session: Option<Session>,
    stage: Stage,
    /// What the first record was decoded from.
    stored: Option<Attribute>,
    /// The record as it was last pulled.
    pulled: Data,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Stage {
    /// axum-login has yet to look for its user.
    #[default]
    Starting,
    /// It has found its attribute, and asks the app's backend for that user.
    Verifying,
    /// The session has no record.
    Idle,
    LoggingIn,
    LoggedOut,
}

impl AuthStore {
    pub(super) fn attach(context: Arc<Context>) -> (Self, Session) {
        let store = Self(Arc::new(Shared { context, state: Mutex::default() }));
        let session = Session::new(Some(ID), Arc::new(store.clone()), None);
        store.0.state.lock().session = Some(session.clone());
        (store, session)
    }

    pub(super) fn context(&self) -> &Arc<Context> {
        &self.0.context
    }

    pub(super) fn release(&self) {
        self.0.state.lock().session = None;
    }

    /// Whether the session named a user for axum-login to look up.
    pub(super) fn was_signed_in(&self) -> bool {
        self.0.state.lock().stage == Stage::Verifying
    }

    /// Makes axum-login's next `login` ask for a record.
    pub(super) async fn listen(&self) {
        let (session, stored) = {
            let mut state = self.0.state.lock();
            (state.session.clone(), state.stored.take())
        };
        // Without an id it has been flushed, and the hook is set.
        if let Some(session) = session.filter(|session| session.id().is_some()) {
            if let Some(stored) = stored
                && let Ok(Some(json)) = session.remove_value(KEY).await
            {
                self.context().bridge.offer(Decoded { stored, json });
            }
            quirks::forget(&session).await;
            self.0.state.lock().stage = Stage::Idle;
        }
    }

    async fn hand_out(&self) -> Result<Record> {
        let Context { request, bridge, .. } = &**self.context();
        if self.0.state.lock().stage == Stage::Starting {
            bridge.pull().await?;
            let stored = request.get(KEY, |data| Ok(data.map(Attribute::into_owned))).await?;
            let data: Option<Value> =
                decode_attribute(KEY, stored.as_ref().map(Attribute::borrowed))?;
            let mut state = self.0.state.lock();
            state.stored = stored;
            if data.as_ref().and_then(user_in).is_some() {
                state.stage = Stage::Verifying;
            }
            return Ok(record::new(ID, Data::from_iter(data.map(|data| (KEY.into(), data)))));
        }
        // What the app has done so far was for whoever was signed in so far.
        bridge.before_change().await?;
        request.expect_login()?;
        bridge.after_new_id().await;
        self.wait_for_login(Stage::LoggingIn);
        Ok(record::with_witness(ID, Data::new()))
    }

    fn wait_for_login(&self, stage: Stage) {
        let mut state = self.0.state.lock();
        state.stage = stage;
        if let Some(session) = state.session.clone() {
            drop(state);
            self.context().bridge.set_hook(self.clone().take_in(session));
        }
    }

    /// Passes on to the request what axum-login has done with `session`.
    fn take_in(self, session: Session) -> BoxFuture<'static, Result<()>> {
        Box::pin(async move {
            let request = &self.context().request;
            let _ = quirks::own_call(Purpose::Pull, session.save()).await;
            let (stage, data) = {
                let mut state = self.0.state.lock();
                (state.stage, mem::take(&mut state.pulled))
            };
            if data.contains_key(WITNESS) && !data.contains_key(KEY) {
                // Another task is still in the middle of `login`.
                self.wait_for_login(stage);
                return Ok(());
            }
            quirks::forget(&session).await;
            self.0.state.lock().stage = Stage::Idle;
            // A `logout` right after a `login` does not reach `delete`.
            if stage == Stage::LoggingIn && !data.contains_key(WITNESS) {
                request.writer().await.logout().await?;
            }
            let Some((user, data)) = data.get(KEY).and_then(|data| Some((user_in(data)?, data)))
            else {
                return Ok(());
            };
            request.stage_login(&user).await?;
            request.set(KEY, Some(Attribute::encode(KEY, data)?), |_| ()).await
        })
    }

    async fn logout(&self) -> Result<()> {
        self.context().logout().await?;
        self.wait_for_login(Stage::LoggedOut);
        Ok(())
    }
}

#[async_trait]
impl SessionStore for AuthStore {
    async fn load(&self, _: &Id) -> session_store::Result<Option<Record>> {
        if purpose() == Some(Purpose::Reset) {
            return Ok(None);
        }
        self.hand_out().await.map(Some).map_err(|error| self.context().bridge.report(error))
    }

    async fn create(&self, record: &mut Record) -> session_store::Result<()> {
        self.save(record).await
    }

    async fn save(&self, record: &Record) -> session_store::Result<()> {
        self.0.state.lock().pulled = record.data.clone();
        Ok(())
    }

    async fn delete(&self, _: &Id) -> session_store::Result<()> {
        // Every login gets a new id, whether or not axum-login asks for one.
        if self.0.state.lock().session.as_ref().is_some_and(quirks::is_cycling) {
            return Ok(());
        }
        self.logout().await.map_err(|error| self.context().bridge.report(error))
    }
}

impl fmt::Debug for AuthStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("cloakroom")
    }
}
