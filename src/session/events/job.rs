//! Events, and the jobs that carry them.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use serde::{Deserialize, Serialize};
use time::OffsetDateTime;

use crate::{
    DeviceId, Error, ErrorKind, EventKind, Result,
    clock::Timestamp,
    session::{
        id::Digest,
        record::{Record, RecordCipher},
    },
};

/// Something that happened to a session. See [`Sessions::handle_events`](crate::Sessions::handle_events).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event {
    /// What happened.
    pub kind: EventKind,
    /// Who was signed in, if anyone.
    pub user: Option<String>,
    /// The session's public name.
    pub device: DeviceId,
    /// When it happened, on Redis's clock. For an expiry, that is the last deadline that was seen.
    pub at: OffsetDateTime,
}

/// Looks at a session when its deadline has come.
#[derive(Clone)]
pub(super) struct Watch {
    pub(super) cell: Digest,
    pub(super) device: DeviceId,
    pub(super) user: Option<String>,
    /// Of several watches on one cell, the one with the highest number goes on.
    pub(super) number: u64,
    pub(super) due: Timestamp,
    /// No watch that this one has replaced is due later.
    pub(super) last_watch: Timestamp,
    /// Whether the session is encrypted, so that its user must be too.
    pub(super) is_sealed: bool,
}

impl Watch {
    pub(super) fn on(cell: Digest, record: &Record, due: Timestamp) -> Self {
        let outbox = record.outbox.as_deref();
        let (number, last_watch) =
            outbox.map(|outbox| (outbox.watch, outbox.last_watch)).unwrap_or_default();
        let (device, user) = (record.device, record.user.clone());
        Self { cell, device, user, number, due, last_watch, is_sealed: record.was_sealed }
    }
}

/// The tag is the format's version: a build that does not know a job retries it, unchanged.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Task {
    #[serde(rename = "event1")]
    Event { kind: EventKind, user: Option<String>, device: DeviceId, at: u64 },
    #[serde(rename = "event2")]
    SealedEvent { kind: EventKind, user: String, device: DeviceId, at: u64 },
    /// See [`ledger`](super::ledger).
    #[serde(rename = "watch1")]
    OldWatch { device: DeviceId, since: u64, deadline: u64 },
    #[serde(rename = "watch2")]
    Watch { cell: String, device: DeviceId, user: Option<User>, number: u64, due: u64, last: u64 },
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum User {
    Plain(String),
    Sealed(String),
}

impl User {
    /// Encrypts `user` for `device` if a cipher is given.
    fn new(user: &str, device: DeviceId, cipher: Option<&RecordCipher>) -> Result<Self> {
        let sealed =
            cipher.map(|cipher| cipher.seal(&device.0, user.as_bytes())).transpose()?.flatten();
        Ok(sealed.map_or_else(
            || Self::Plain(user.to_owned()),
            |sealed| Self::Sealed(URL_SAFE_NO_PAD.encode(sealed)),
        ))
    }

    pub(super) fn open(self, device: DeviceId, cipher: &RecordCipher) -> Result<String> {
        let sealed = match self {
            Self::Plain(user) => return Ok(user),
            Self::Sealed(sealed) => URL_SAFE_NO_PAD.decode(sealed).unwrap_or_default(),
        };
        let user = cipher
            .open(&device.0, &sealed)?
            .and_then(|(_, user)| String::from_utf8(user.into()).ok());
        user.ok_or_else(|| {
            Error::new(
                ErrorKind::NewerFormat,
                "an event is encrypted with a secret that this instance lacks",
            )
        })
    }
}

impl Task {
    pub(super) fn event(
        kind: EventKind,
        user: Option<&str>,
        device: DeviceId,
        at: Timestamp,
        cipher: Option<&RecordCipher>,
    ) -> Result<Self> {
        let at = at.as_millis();
        Ok(match user.map(|user| User::new(user, device, cipher)).transpose()? {
            Some(User::Sealed(user)) => Self::SealedEvent { kind, user, device, at },
            _ => Self::Event { kind, user: user.map(str::to_owned), device, at },
        })
    }

    pub(super) fn watch(watch: &Watch, cipher: &RecordCipher) -> Result<Self> {
        let cipher = watch.is_sealed.then_some(cipher);
        Ok(Self::Watch {
            cell: URL_SAFE_NO_PAD.encode(watch.cell.0),
            device: watch.device,
            user: watch
                .user
                .as_deref()
                .map(|user| User::new(user, watch.device, cipher))
                .transpose()?,
            number: watch.number,
            due: watch.due.as_millis(),
            last: watch.last_watch.as_millis(),
        })
    }

    pub(super) fn device(&self) -> DeviceId {
        let (Self::Event { device, .. }
        | Self::SealedEvent { device, .. }
        | Self::OldWatch { device, .. }
        | Self::Watch { device, .. }) = self;
        *device
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::EndReason;

    #[test]
    fn every_version_is_pinned() {
        let (device, at) = (DeviceId([0xab; 8]), Timestamp::from_millis(9));
        let event = |kind| Task::event(kind, Some("ada"), device, at, None).unwrap();
        let (cell, user) = (Digest(*b"0123456789abcdef"), Some("ada".into()));
        let watch =
            Watch { cell, device, user, number: 2, due: at, last_watch: at, is_sealed: false };
        let tasks = [
            (
                event(EventKind::SignedIn),
                r#"{"event1":{"kind":"signed_in","user":"ada","device":"abababababababab","at":9}}"#,
            ),
            (
                event(EventKind::Ended(EndReason::LoggedOut)),
                r#"{"event1":{"kind":{"ended":"logged_out"},"user":"ada","device":"abababababababab","at":9}}"#,
            ),
            (
                Task::SealedEvent { kind: EventKind::Created, user: "AQ".into(), device, at: 9 },
                r#"{"event2":{"kind":"created","user":"AQ","device":"abababababababab","at":9}}"#,
            ),
            (
                Task::OldWatch { device, since: 1, deadline: 2 },
                r#"{"watch1":{"device":"abababababababab","since":1,"deadline":2}}"#,
            ),
            (
                Task::watch(&watch, &RecordCipher::default()).unwrap(),
                r#"{"watch2":{"cell":"MDEyMzQ1Njc4OWFiY2RlZg","device":"abababababababab","user":{"plain":"ada"},"number":2,"due":9,"last":9}}"#,
            ),
        ];
        for (task, json) in tasks {
            assert_eq!(serde_json::to_string(&task).unwrap(), json);
            assert_eq!(serde_json::from_str::<Task>(json).unwrap(), task);
        }
    }
}
