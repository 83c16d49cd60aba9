//! The request as the `SessionStore` of its tower session.

use std::{
    collections::{BTreeMap, HashMap},
    fmt, mem,
};

use async_trait::async_trait;
use time::OffsetDateTime;
use tower_sessions::{
    SessionStore,
    session::{Id, Record},
    session_store,
};

use super::{Context, Purpose, public_id, purpose};
use crate::{
    Error, Result,
    session::record::{Attribute, Attributes, Expiry},
};

/// An attribute that every record is given and that is never stored. The app cannot know of it, so
/// it goes missing only through `clear` or `flush`.
pub(super) const WITNESS: &str = "\0cloakroom";

impl Context {
    fn report(&self, error: Error) -> session_store::Error {
        let text = error.to_string();
        self.bridge.lock().error = Some(error);
        session_store::Error::Backend(text)
    }

    async fn hand_out(&self, id: Id) -> Result<Option<Record>> {
        let all = self.request.all().await?;
        let mut bridge = self.bridge.lock();
        (bridge.handed_out, bridge.is_deleted) = (Some(Attributes::default()), false);
        bridge.has_witness = all.is_some();
        let Some((attributes, expiry)) = all else { return Ok(None) };

        let stored = match expiry {
            Expiry::Default | Expiry::Remembered | Expiry::Custom { .. } => None,
            Expiry::Idle(idle) => idle.try_into().ok().map(tower_sessions::Expiry::OnInactivity),
            Expiry::At(time) => Some(tower_sessions::Expiry::AtDateTime(time.into())),
        };
        if let Some(tower) =
            bridge.tower.clone().filter(|tower| stored.is_some() && tower.expiry() == bridge.expiry)
        {
            tower.set_expiry(stored);
            bridge.expiry = stored;
        }
        let decode = |(name, value): (&str, Attribute<&[u8]>)| {
            Some((name.to_owned(), value.value.decode(name).ok()?))
        };
        let mut data = HashMap::with_capacity(attributes.len() + 1);
        data.extend(
            attributes
                .iter()
                .filter_map(decode)
                .chain([(WITNESS.to_owned(), serde_json::Value::Null)]),
        );
        bridge.handed_out = Some(attributes);
        // `save` overwrites the date before anyone can read it.
        Ok(Some(Record { id, data, expiry_date: OffsetDateTime::UNIX_EPOCH }))
    }

    /// Turns a saved record into pending changes, and saves them if the app asked for that.
    async fn take_in(&self, record: &Record) -> Result<()> {
        let (handed_out, was_cycled) = {
            let mut bridge = self.bridge.lock();
            if let Some(expiry) = bridge.tower.as_ref().map(tower_sessions::Session::expiry)
                && expiry != mem::replace(&mut bridge.expiry, expiry)
            {
                let expiry = Some(Expiry::from_tower(expiry, self.request.sessions.store.now()));
                self.request.configure(|settings| settings.expiry = expiry);
            }
            let has_witness = record.data.contains_key(WITNESS);
            let was_cleared = mem::replace(&mut bridge.has_witness, has_witness) && !has_witness;
            (bridge.handed_out.clone().filter(|_| !was_cleared), mem::take(&mut bridge.is_cycled))
        };
        if handed_out.is_none() {
            // After `cycle_id` the tower session has no id, so its `flush` never calls `delete`.
            let is_logout = was_cycled;
            #[cfg(feature = "axum-login")]
            let is_logout = is_logout || self.has_axum_login().await?;
            if is_logout {
                self.request.writer().await.logout().await?
            } else {
                self.request.clear()
            }
        }
        let handed_out = handed_out.unwrap_or_default();

        let edits = difference(&handed_out, record)?;
        let now = handed_out.with(
            edits.iter().map(|(name, value)| (*name, value.as_ref().map(Attribute::borrowed))),
        );
        #[cfg(feature = "axum-login")]
        if self.follow_axum_login(&handed_out, record, edits.keys().copied().collect()).await? {
            self.bridge.lock().is_stale = true;
        }
        for (name, value) in edits {
            self.request.set(name, value, |_| ()).await?;
        }
        self.bridge.lock().handed_out = Some(now);
        if purpose().is_none() { self.request.writer().await.save().await } else { Ok(()) }
    }
}

/// What the app has set or removed in `record`. Nothing else may be written, or it would undo
/// what parallel requests have stored.
fn difference<'a>(
    before: &'a Attributes,
    record: &'a Record,
) -> Result<BTreeMap<&'a str, Option<Attribute>>> {
    let as_json = |value: Attribute<&[u8]>| value.value.decode::<serde_json::Value>("").ok();
    // What could not be decoded was never in the record.
    let removed = before
        .iter()
        .filter(|(name, value)| !record.data.contains_key(*name) && as_json(*value).is_some());
    let mut edits: BTreeMap<_, _> = removed.map(|(name, _)| (name, None)).collect();
    for (name, json) in record.data.iter().filter(|(name, _)| *name != WITNESS) {
        // The text differs, with the value the same, if a struct's fields were not in this order.
        let is_same = |old: Attribute<&[u8]>| {
            old.value.is_text_of(json) || as_json(old).as_ref() == Some(json)
        };
        if !before.get(name).is_some_and(is_same) {
            edits.insert(name, Some(Attribute::encode(name, json)?));
        }
    }
    Ok(edits)
}

#[async_trait]
impl SessionStore for Context {
    async fn load(&self, id: &Id) -> session_store::Result<Option<Record>> {
        if purpose() == Some(Purpose::Forget) {
            return Ok(None);
        }
        self.hand_out(*id).await.map_err(|error| self.report(error))
    }

    async fn create(&self, record: &mut Record) -> session_store::Result<()> {
        {
            let mut bridge = self.bridge.lock();
            if mem::take(&mut bridge.is_deleted) {
                (bridge.handed_out, bridge.has_witness) = (Some(Attributes::default()), false);
            }
        }
        self.take_in(record).await.map_err(|error| self.report(error))?;
        record.data.insert(WITNESS.to_owned(), serde_json::Value::Null);
        self.bridge.lock().has_witness = true;
        record.id = public_id(self.request.final_id());
        Ok(())
    }

    async fn save(&self, record: &Record) -> session_store::Result<()> {
        self.take_in(record).await.map_err(|error| self.report(error))
    }

    async fn delete(&self, _: &Id) -> session_store::Result<()> {
        // `cycle_id` drops the tower session's id before it calls this; `flush` does so after.
        let is_cycle = self.tower_if(|_, tower| tower.id().is_none()).is_some();
        match purpose() {
            Some(Purpose::Forget) => Ok(()),
            _ if is_cycle => self.request.cycle_id().await,
            _ => self.request.writer().await.logout().await,
        }
        .map_err(|error| self.report(error))?;
        let mut bridge = self.bridge.lock();
        (bridge.is_cycled, bridge.is_deleted) = (is_cycle, bridge.is_deleted || !is_cycle);
        Ok(())
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("cloakroom")
    }
}
