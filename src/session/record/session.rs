//! A live session.

use bytes::Bytes;
use xxhash_rust::xxh3::xxh3_64;

use super::{
    Attributes, Expiry, Lifetime, OldId, Timeouts,
    access::{Access, Visitor},
    outbox::Outbox,
};
use crate::{
    DeviceId,
    clock::Timestamp,
    codec::{Value, wire::Reader},
    session::id::{Digest, SessionId},
};

#[derive(Clone)]
pub(crate) struct Record {
    pub(crate) device: DeviceId,
    pub(crate) lifetime: Lifetime,
    pub(crate) user: Option<String>,
    /// When the user last proved who they are. 1970 if that is not known.
    pub(crate) authenticated: Timestamp,
    pub(crate) label: Option<String>,
    pub(crate) details: Option<Details>,
    pub(crate) attributes: Attributes,
    pub(crate) access: Access,
    pub(crate) scope: Scope,
    /// Only a session whose events are recorded has one.
    pub(crate) outbox: Option<Box<Outbox>>,
    /// Whether it was read without the current encryption, and so should be written again.
    pub(crate) is_outdated: bool,
    /// Whether it was read encrypted.
    pub(crate) was_sealed: bool,
}

/// The app's own value for device lists, in its stored form.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Details(pub(super) Bytes);

impl Details {
    pub(crate) fn new(value: Value<&[u8]>) -> Self {
        let mut stored = Vec::new();
        value.write(&mut stored);
        Self(stored.into())
    }

    pub(crate) fn json(&self) -> Option<serde_json::Value> {
        Value::read(&mut Reader(&self.0))?.decode("").ok()
    }
}

/// The cookie or header that a session was issued for. Two apps that share a table by accident
/// differ in this, and so do not accept each other's ids.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Scope(pub(super) u16);

impl Scope {
    /// Not bound to any.
    pub(crate) const ANY: Self = Self(0);
    pub(crate) const HEADER: Self = Self(1);

    pub(crate) fn of_cookie(name: &str, path: &str) -> Self {
        Self((xxh3_64(format!("{name};{path}").as_bytes()) as u16).max(2))
    }
}

impl Record {
    /// An anonymous session with nothing in it, which its first id opens.
    pub(crate) fn new(now: Timestamp, scope: Scope, timeouts: &Timeouts) -> Self {
        Self {
            device: DeviceId::random(),
            lifetime: Lifetime::new(now, Expiry::Default, timeouts),
            user: None,
            authenticated: now,
            label: None,
            details: None,
            attributes: Attributes::default(),
            access: Access::default(),
            scope,
            outbox: None,
            is_outdated: false,
            was_sealed: false,
        }
    }

    pub(crate) fn belongs_to(&self, user: &str) -> bool {
        self.user.as_deref() == Some(user)
    }

    /// The anonymous session that the id from before a pending login still opens.
    pub(crate) fn visitor(&self) -> Option<&Self> {
        match &self.access.rotation.as_ref()?.old_opens {
            OldId::AnonymousCopy(visitor) => Some(&visitor.record),
            _ => None,
        }
    }

    pub(crate) fn visitor_mut(&mut self) -> Option<&mut Self> {
        match &mut self.access.rotation.as_mut()?.old_opens {
            OldId::AnonymousCopy(visitor) => {
                visitor.at_login.get_or_insert_with(|| visitor.record.attributes.clone());
                Some(&mut visitor.record)
            }
            _ => None,
        }
    }

    /// What the old id keeps when this anonymous session is signed in to.
    pub(crate) fn as_visitor(&self) -> OldId {
        OldId::AnonymousCopy(Box::new(Visitor { record: self.clone(), at_login: None }))
    }

    /// Admits the id of a repeated login, with what the visitor has stored since the last one.
    pub(crate) fn repeat_login(&mut self, id: &SessionId) {
        self.access.add(id);
        if let Some(rotation) = &mut self.access.rotation
            && let OldId::AnonymousCopy(visitor) = &mut rotation.old_opens
            && let Some(base) = visitor.at_login.take()
        {
            self.attributes = self.attributes.merge(&base, &visitor.record.attributes);
        }
    }

    /// Takes back an id that never reached its client. Tells whether that leaves a working one.
    pub(crate) fn withdraw(&mut self, id: Digest) -> bool {
        if self.access.ids.len() > 1 {
            self.access.ids.retain(|other| *other != id);
            return true;
        }
        match self.access.rotation.take().map(|rotation| (rotation.old, rotation.old_opens)) {
            Some((_, OldId::AnonymousCopy(visitor))) => self.restore(visitor.record),
            Some((old, OldId::Session { authenticated })) => {
                (self.access.ids, self.authenticated) = ([old].into(), authenticated);
            }
            _ => return false,
        }
        true
    }

    /// Becomes `earlier` again, without the events that have been queued since.
    pub(crate) fn restore(&mut self, mut earlier: Self) {
        if let (Some(then), Some(now)) = (&mut earlier.outbox, &self.outbox) {
            then.notices.retain(|notice| now.notices.contains(notice));
        }
        *self = earlier;
    }
}
