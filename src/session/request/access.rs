//! Reading and changing what a session holds.

use std::fmt;

use serde::de::DeserializeOwned;

use super::state::{RequestSession, State, Status};
use crate::{
    Result,
    clock::Timestamp,
    codec::Value,
    session::{
        Attributes, DeviceId, EndReason, Expiry,
        record::Record,
        repository::{Activity, session_ended},
    },
};

const MAX_LABEL_CHARS: usize = 256;

/// Who a live session belongs to.
pub(crate) struct Identity {
    pub(crate) user: Option<String>,
    pub(crate) device: DeviceId,
    pub(crate) since: Timestamp,
}

/// Names an attribute in an error.
pub(super) struct Attribute<'a>(&'a str);

impl fmt::Display for Attribute<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the session attribute {:?}", self.0)
    }
}

impl State {
    /// Fails for a request that may not write.
    pub(super) fn writable(&mut self) -> Result<()> {
        let late = matches!(self.standing, Status::Stale(..));
        self.note(if late { Err(session_ended()) } else { Ok(()) })
    }
}

impl RequestSession {
    pub(crate) fn encode(name: &str, value: &(impl serde::Serialize + ?Sized)) -> Result<Value> {
        Value::encode(value, Attribute(name))
    }

    pub(crate) fn decode<T: DeserializeOwned>(
        name: &str,
        value: Option<Value<&[u8]>>,
    ) -> Result<Option<T>> {
        value.map(|value| value.decode(Attribute(name))).transpose()
    }

    /// Looks at one attribute, with this request's changes.
    pub(crate) async fn get<T>(
        &self,
        name: &str,
        look: impl FnOnce(Option<Value<&[u8]>>) -> Result<T>,
    ) -> Result<T> {
        let (mut state, none) = (self.open().await?, Attributes::default());
        let (stored, changes) = state.attributes(&none);
        look(changes.get(name, stored))
    }

    /// All attributes with this request's changes, unless there is neither session nor change.
    /// A late request has an empty session, so that its logout still comes here to be refused.
    pub(crate) async fn all(&self) -> Result<Option<(Attributes, Expiry)>> {
        let (mut state, none) = (self.open().await?, Attributes::default());
        let expiry = match &state.standing {
            Status::Live(loaded) => Some(loaded.record.lifetime.expiry),
            Status::Stale(..) => Some(Expiry::Default),
            _ => None,
        };
        let (stored, changes) = state.attributes(&none);
        let all = changes.apply(stored);
        Ok((expiry.is_some() || !all.is_empty()).then(|| (all, expiry.unwrap_or(Expiry::Default))))
    }

    /// Sets or removes an attribute when the request is saved. `look` sees the value before.
    pub(crate) async fn set<T>(
        &self,
        name: &str,
        value: Option<Value>,
        look: impl FnOnce(Option<Value<&[u8]>>) -> T,
    ) -> Result<T> {
        let mut state = self.open().await?;
        self.stage(&mut state, name, |before| Ok((value, look(before))))
    }

    fn stage<T>(
        &self,
        state: &mut State,
        name: &str,
        change: impl FnOnce(Option<Value<&[u8]>>) -> Result<(Option<Value>, T)>,
    ) -> Result<T> {
        let none = Attributes::default();
        let (stored, changes) = state.attributes(&none);
        let before = changes.get(name, stored);
        let (value, output) = change(before)?;
        // Removing what is not there is no write, so it needs no session and makes none.
        if value.is_some() || before.is_some() {
            state.writable()?;
            let (stored, changes) = state.attributes(&none);
            changes.set(name, value, stored, |before, after| {
                self.repository.policy.allow_size(before, after)
            })?;
        }
        Ok(output)
    }

    /// Replaces an attribute by what `change` makes of it, atomically and at once.
    pub(crate) async fn swap<T>(
        &self,
        name: &str,
        mut change: impl FnMut(Option<Value<&[u8]>>) -> Result<(Option<Value>, T)>,
    ) -> Result<T> {
        let mut state = self.open().await?;
        if state.cycle && state.loaded().is_some() {
            // What is written after `cycle_id` must never be readable with the old id.
            Box::pin(self.cycle_now(&mut state)).await?;
        }
        // No one else can reach a session that does not exist yet.
        let Some(loaded) = state.loaded() else { return self.stage(&mut state, name, change) };

        let edit = |record: &mut Record| {
            let (value, output) = change(state.changes.get(name, &record.attributes))?;
            record.attributes =
                record.attributes.with([(name, value.as_ref().map(Value::borrowed))]);
            Ok(output)
        };
        let activity = self.settings.lock().activity;
        let (digest, edited) = (loaded.digest, self.repository.edit(loaded, activity, edit).await);
        let output = self.edited(&mut state, digest, edited)?;
        state.changes.saved(name);
        Ok(output)
    }

    pub(crate) async fn clear(&self) {
        self.turn().await.changes.clear();
    }

    pub(crate) async fn identity(&self) -> Result<Option<Identity>> {
        let identity = |Record { user, device, lifetime, .. }: &Record| Identity {
            user: user.clone(),
            device: *device,
            since: lifetime.started,
        };
        Ok(self.open().await?.loaded().map(|loaded| identity(&loaded.record)))
    }

    pub(crate) async fn end_reason(&self) -> Result<Option<EndReason>> {
        Ok(match self.open().await?.standing {
            Status::Absent(reason) | Status::Stale(_, reason) => reason,
            _ => None,
        })
    }

    pub(crate) fn set_expiry(&self, expiry: Expiry) {
        self.settings.lock().expiry = Some(expiry);
    }

    pub(crate) fn set_label(&self, label: &str) {
        self.settings.lock().label = Some(label.chars().take(MAX_LABEL_CHARS).collect());
    }

    pub(crate) fn skip_sliding(&self) {
        self.settings.lock().activity = Activity::Passive;
    }
}
