//! Taking over sessions from a tower-sessions store, each on first sight.
//!
//! The new id is derived from the old, so parallel requests agree on it. Every step can be done
//! twice, and the last one leaves a note that keeps the session from being imported again.

use std::{fmt, sync::Arc, time::Duration};

use tower_sessions::{
    SessionStore,
    session::{Id, Record as OldRecord},
    session_store,
};

use super::{
    Attributes, Digest, EndReason, Expiry, Origin, PresentedId, RequestSession, SessionId,
    SessionRepository, record::Record, repository::Found, user_index::check_user,
};
use crate::{
    Error, ErrorKind, Key, Result,
    clock::Timestamp,
    codec::Value,
    store::{Cell, Change, Durability},
};

/// A note has no content but its format version.
const NOTE: &[u8] = &[1];
/// No browser keeps a cookie longer, so no old session can turn up later.
const LONGEST_COOKIE: Duration = Duration::from_secs(400 * 24 * 60 * 60);

type Function<In, Out> = Arc<dyn Fn(&In) -> Option<Out> + Send + Sync>;

/// Where an app's tower-sessions sessions are, for
/// [`SessionsBuilder::import`](crate::SessionsBuilder::import).
#[derive(Clone)]
#[must_use]
pub struct Import {
    store: Arc<dyn SessionStore>,
    pub(crate) cookie_name: String,
    user_of: Function<OldRecord, String>,
    unwrap_cookie: Option<Function<str, String>>,
    expiry: Option<tower_sessions::Expiry>,
}

impl Import {
    /// Sessions are in `store`, and their ids in the cookie `cookie_name` (`id` unless the app
    /// chose another).
    pub fn new(store: impl SessionStore, cookie_name: impl Into<String>) -> Self {
        let user_of = |record: &OldRecord| {
            super::compat::axum_login::user_in(record.data.get(super::compat::axum_login::KEY)?)
        };
        Self {
            store: Arc::new(store),
            cookie_name: cookie_name.into(),
            user_of: Arc::new(user_of),
            unwrap_cookie: None,
            expiry: None,
        }
    }

    /// Tells who is signed in to an old session, so that it is listed and can be revoked.
    /// Default: the user that axum-login has stored, if any.
    pub fn user(
        mut self,
        user_of: impl Fn(&OldRecord) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        self.user_of = Arc::new(user_of);
        self
    }

    /// Turns the value of a signed or private cookie into the id's text, or refuses it. Default:
    /// the cookie holds the id as it is.
    pub fn unwrap_cookie(
        mut self,
        unwrap: impl Fn(&str) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        self.unwrap_cookie = Some(Arc::new(unwrap));
        self
    }

    /// The expiry that imported sessions get, since tower-sessions did not store theirs. Default:
    /// the same as new sessions.
    pub fn expiry(mut self, expiry: tower_sessions::Expiry) -> Self {
        self.expiry = Some(expiry);
        self
    }

    /// The id that the session in an old cookie has or will get.
    pub(crate) fn read(&self, cookie: &[u8]) -> Option<PresentedId> {
        let text = percent_encoding::percent_decode(cookie).decode_utf8().ok()?;
        let old: Id = match &self.unwrap_cookie {
            Some(unwrap) => unwrap(&text)?.parse().ok()?,
            None => text.parse().ok()?,
        };
        let old = old.0.to_le_bytes();
        let id = SessionId(Digest::of(&[*b"cloakroom import", old].concat()).0);
        Some(PresentedId::new(id, Origin::Imported(old)))
    }
}

impl fmt::Debug for Import {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Import").field("cookie_name", &self.cookie_name).finish_non_exhaustive()
    }
}

/// The old store's own message is left out, since it may quote an id.
fn old_store_failed(_: session_store::Error) -> Error {
    Error::unavailable("the store that sessions are imported from has failed")
}

impl SessionRepository {
    /// If `ticket` stands for an old session, makes sure that it has been imported.
    pub(super) async fn import_session(&self, ticket: &PresentedId) -> Result<()> {
        let (Some(import), Origin::Imported(old_id)) = (&self.import, ticket.origin) else {
            return Ok(());
        };
        let (old_id, digest) = (Id(i128::from_le_bytes(old_id)), ticket.digest);
        let steps = async {
            let note = digest.key(&self.store.prefix("session", "imported"));
            if self.store.read(&note, self.store.deadline()).await?.cell.is_some() {
                return Ok(());
            }
            let old = match import.store.load(&old_id).await {
                Err(session_store::Error::Decode(_)) => {
                    tracing::error!("a session to import is corrupt and counts as absent");
                    None
                }
                loaded => loaded.map_err(old_store_failed)?,
            };
            let Some(old) = old else { return Ok(()) };
            let left = Duration::try_from(old.expiry_date - time::OffsetDateTime::now_utc());
            let Ok(left) = left else { return Ok(()) };

            self.adopt(self.convert(import, &old)?, digest).await?;
            self.note(&note, left + self.policy.timeouts.absolute).await?;
            import.store.delete(&old_id).await.map_err(old_store_failed)
        };
        self.store.within_timeout(Box::pin(steps)).await
    }

    fn convert(&self, import: &Import, old: &OldRecord) -> Result<Record> {
        let encoded = old
            .data
            .iter()
            .map(|(name, json)| Ok((name.as_str(), RequestSession::encode(name, json)?)));
        let encoded: std::collections::BTreeMap<&str, Value> = encoded.collect::<Result<_>>()?;
        let now = self.store.now();
        Ok(Record {
            user: (import.user_of)(old).filter(|user| check_user(user).is_ok()),
            attributes: Attributes::default()
                .with(encoded.iter().map(|(name, value)| (*name, Some(value.borrowed())))),
            ..Record::new(now, Expiry::from_tower(import.expiry, now), &self.policy.timeouts)
        })
    }

    async fn adopt(&self, record: Record, digest: Digest) -> Result<()> {
        if let Some(user) = &record.user
            && self.is_revoked(user).await?
        {
            return Ok(());
        }
        // Another request may have been first, and may have stopped half-way. As "never seen", a
        // session that is left so must pass the check against the index before it can be used.
        let Found::Live(loaded) = self.create(digest, record, Timestamp::default()).await? else {
            return Ok(());
        };
        if let Some(user) = &loaded.record.user {
            let refusal = match self.admit(user, loaded.entry()).await {
                Err(error) if error.kind() == ErrorKind::TooManySessions => {
                    Some(EndReason::SignedInElsewhere)
                }
                Err(error) => return Err(error),
                // The index first and the note second, and a revocation the other way round, so
                // that at least one of the two sees the other.
                Ok(()) => self.is_revoked(user).await?.then_some(EndReason::Revoked),
            };
            if let Some(reason) = refusal {
                return self.end(digest, reason).await.map(drop);
            }
        }
        #[cfg(feature = "events")]
        self.announce(None, &loaded).await?;
        #[cfg(feature = "events")]
        self.track(None, &loaded).await?;
        Ok(())
    }

    /// Keeps the user's sessions that are still in the old store from being imported.
    pub(super) async fn revoke_unimported(&self, user: &str) -> Result<()> {
        match self.import {
            Some(_) => self.note(&self.revoked_key(user), LONGEST_COOKIE).await,
            None => Ok(()),
        }
    }

    async fn is_revoked(&self, user: &str) -> Result<bool> {
        Ok(self.store.read(&self.revoked_key(user), self.store.deadline()).await?.cell.is_some())
    }

    fn revoked_key(&self, user: &str) -> Key {
        Digest::of(user.as_bytes()).key(&self.store.prefix("session", "revoked"))
    }

    async fn note(&self, key: &Key, lifetime: Duration) -> Result<()> {
        let put = |_: Option<&Cell>, now| {
            Ok((
                Change::Put(Cell { payload: NOTE.into(), deadline: now + lifetime, touched: now }),
                (),
            ))
        };
        self.store.modify(key, Durability::Critical, self.store.deadline(), put).await
    }
}
