//! The request as the `SessionStore` of its tower session.

use std::{fmt, mem, sync::Arc};

use async_trait::async_trait;
use tower_sessions::{
    Expiry as TowerExpiry, Session, SessionStore,
    session::{Id, Record},
    session_store,
};

use super::{
    quirks::{self, Purpose, WITNESS, purpose},
    record::{self, public_id},
};
use crate::{
    Result,
    session::{
        compat::{Import, auth_attribute},
        http::{Context, expiry_from},
        record::{Attributes, Expiry},
    },
};

pub(super) struct RequestStore(pub(super) Arc<Context>);

impl RequestStore {
    /// The import, while the app's handlers still sign users in by an attribute of their own.
    fn followed(&self) -> Option<&Import> {
        self.0.request.sessions.import.as_ref().filter(|import| import.is_beside_old_layer())
    }

    async fn hand_out(&self, id: Id) -> Result<Option<Record>> {
        let Context { request, bridge, .. } = &*self.0;
        bridge.run_hook().await?;
        let all = request.all().await?;
        let known = bridge.state().decoded.take();
        let record =
            all.as_ref().map(|(all, _)| record::with_witness(id, record::decode(all, known)));
        let user = self.followed().and_then(|import| import.user_in(record.as_ref()?));
        let (attributes, expiry) = all.unwrap_or((Attributes::default(), Expiry::Default));
        let stored = match expiry {
            Expiry::Default | Expiry::Remembered | Expiry::Custom { .. } => None,
            Expiry::Idle(idle) => idle.try_into().ok().map(TowerExpiry::OnInactivity),
            Expiry::At(time) => Some(TowerExpiry::AtDateTime(time.into())),
        };
        let mut state = bridge.state();
        (state.handed_out, state.user) = (Some(attributes), user);
        (state.has_witness, state.is_deleted) = (record.is_some(), false);
        if stored.is_some()
            && let Some(tower) = state.tower.as_ref().filter(|it| it.expiry() == state.expiry)
        {
            tower.set_expiry(stored);
            state.expiry = stored;
        }
        Ok(record)
    }

    /// Turns a saved record into pending changes, and saves them if the app asked for that.
    async fn take_in(&self, record: &Record) -> Result<()> {
        let Context { request, bridge, .. } = &*self.0;
        bridge.run_hook().await?;
        let (handed_out, was_cycled) = {
            let mut state = bridge.state();
            if let Some(expiry) = state.tower.as_ref().map(Session::expiry)
                && expiry != mem::replace(&mut state.expiry, expiry)
            {
                // To tower-sessions, no expiry is the same as `OnSessionEnd`.
                let expiry =
                    expiry_from(&request.sessions, expiry.or(Some(TowerExpiry::OnSessionEnd)));
                request.configure(|settings| settings.expiry = Some(expiry));
            }
            let has_witness = record.data.contains_key(WITNESS);
            let was_cleared = mem::replace(&mut state.has_witness, has_witness) && !has_witness;
            (state.handed_out.clone().filter(|_| !was_cleared), mem::take(&mut state.is_cycled))
        };
        let mut before = match handed_out {
            Some(handed_out) => handed_out,
            // After `cycle_id` the tower session has no id, so its `flush` never calls `delete`.
            None if was_cycled => self.logout().await.map(|()| Attributes::default())?,
            None => Box::pin(self.clear()).await.map(|()| Attributes::default())?,
        };
        if let Some(import) = self.followed() {
            Box::pin(self.follow(import.user_in(record), &mut before)).await?;
        }

        let edits = record::difference(&before, &record.data)?;
        if edits.iter().any(|(name, value)| *name == auth_attribute::KEY && value.is_none()) {
            self.logout().await?;
            bridge.state().is_stale = true;
        }
        for (name, value) in &edits {
            request.set(name, value.clone(), |_| ()).await?;
        }
        {
            let mut state = bridge.state();
            if purpose().is_some() && state.is_abandoned_but_for_a_pull() {
                // Its record is then freed before the wait for Redis, while it is in the CPU's cache.
                (state.tower, state.handed_out) = (None, None);
            } else {
                state.handed_out = Some(record::apply(&before, &edits));
            }
        }
        match purpose() {
            None => Box::pin(async { request.writer().await.save().await }).await,
            Some(_) => Ok(()),
        }
    }

    async fn clear(&self) -> Result<()> {
        let request = &self.0.request;
        let names_a_user = auth_attribute::is_in(request).await?
            || self.followed().is_some() && request.user().is_some();
        if names_a_user {
            return self.logout().await;
        }
        request.clear();
        Ok(())
    }

    /// Signs in or out if the record names another `user` than `before` did.
    async fn follow(&self, user: Option<String>, before: &mut Attributes) -> Result<()> {
        let Context { request, bridge, .. } = &*self.0;
        if self.0.bridge.state().user == user {
            return Ok(());
        }
        request.load(None).await?;
        // The app expects its whole record to be kept, so that goes into the next session.
        if request.user().is_some_and(|known| Some(known) != user) {
            *before = Attributes::default();
        }
        match &user {
            Some(user) => request.stage_login(user).await?,
            None => self.logout().await.map(|()| *before = Attributes::default())?,
        }
        bridge.state().user = user;
        Ok(())
    }

    async fn logout(&self) -> Result<()> {
        Box::pin(async { self.0.request.writer().await.logout().await }).await?;
        self.0.bridge.state().user = None;
        Ok(())
    }

    async fn cycle_or_flush(&self) -> Result<()> {
        let Context { request, bridge, .. } = &*self.0;
        bridge.run_hook().await?;
        let is_cycle = bridge.state().tower.as_ref().is_some_and(quirks::is_cycling);
        if is_cycle {
            request.cycle_id().await?
        } else {
            self.logout().await?
        }
        let mut state = bridge.state();
        (state.is_cycled, state.is_deleted) = (is_cycle, state.is_deleted || !is_cycle);
        Ok(())
    }
}

#[async_trait]
impl SessionStore for RequestStore {
    async fn load(&self, id: &Id) -> session_store::Result<Option<Record>> {
        if purpose() == Some(Purpose::Reset) {
            return Ok(None);
        }
        self.hand_out(*id).await.map_err(|error| self.0.bridge.report(error))
    }

    async fn create(&self, record: &mut Record) -> session_store::Result<()> {
        let bridge = &self.0.bridge;
        if purpose() != Some(Purpose::Reset) {
            {
                let mut state = bridge.state();
                if mem::take(&mut state.is_deleted) {
                    (state.handed_out, state.has_witness) = (Some(Attributes::default()), false);
                }
            }
            self.save(record).await?;
            record.data.insert(WITNESS.to_owned(), serde_json::Value::Null);
            bridge.state().has_witness = true;
        }
        record.id = public_id(self.0.request.final_id());
        Ok(())
    }

    async fn save(&self, record: &Record) -> session_store::Result<()> {
        self.take_in(record).await.map_err(|error| self.0.bridge.report(error))
    }

    async fn delete(&self, _: &Id) -> session_store::Result<()> {
        if purpose() == Some(Purpose::Reset) {
            return Ok(());
        }
        self.cycle_or_flush().await.map_err(|error| self.0.bridge.report(error))
    }
}

impl fmt::Debug for RequestStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("cloakroom")
    }
}
