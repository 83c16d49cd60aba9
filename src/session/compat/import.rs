//! Taking over sessions from a tower-sessions store, each on first sight.
//!
//! The new id is derived from the old, so parallel requests agree on it. Every step can be done
//! twice, and the last one leaves a note that keeps the session from being imported again.

use std::{fmt, sync::Arc, time::Duration};

use tokio::time::Instant;
use tower_sessions::{
    SessionStore,
    session::{Id, Record as OldRecord},
    session_store,
};

use crate::{
    DeviceId, EndReason, Error, ErrorKind, Key, Result,
    clock::Timestamp,
    session::{
        id::{Digest, SessionId},
        index::{Entries, Entry, admission},
        policy::check_user,
        record::{Attribute, Attributes, Expiry, Lifetime, Record, Scope},
        repository::SessionRepository,
        request::{Origin, PresentedId},
        rotation::NewId,
    },
    store::{Cell, Change, Durability, Snapshot},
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
            super::axum_login::user_in(record.data.get(super::axum_login::KEY)?)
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
        let id = SessionId::first(Digest::of(&[*b"cloakroom import", old].concat()).0);
        Some(PresentedId { id, origin: Origin::Imported(old) })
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

/// If `presented` stands for an old session, makes sure that it has been imported.
pub(in crate::session) async fn adopt(
    sessions: &Arc<SessionRepository>,
    presented: &PresentedId,
    deadline: Instant,
) -> Result<()> {
    let (Some(import), Origin::Imported(old_id)) = (&sessions.import, presented.origin) else {
        return Ok(());
    };
    let (old_id, store) = (Id(i128::from_le_bytes(old_id)), &sessions.store);
    let steps = async {
        let imported = presented.id.cell.key(&sessions.tables.prefix(store, "imported"));
        if store.read(&imported, deadline).await?.cell.is_some() {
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

        create(sessions, convert(sessions, import, &old, &presented.id)?, presented.id, deadline)
            .await?;
        note(sessions, &imported, left + sessions.policy.timeouts.absolute, deadline).await?;
        import.store.delete(&old_id).await.map_err(old_store_failed)
    };
    let timed_out =
        |_| Err(Error::unavailable("a session could not be imported within the timeout"));
    tokio::time::timeout_at(deadline, Box::pin(steps)).await.unwrap_or_else(timed_out)
}

fn convert(
    sessions: &SessionRepository,
    import: &Import,
    old: &OldRecord,
    id: &SessionId,
) -> Result<Record> {
    let encoded =
        old.data.iter().map(|(name, json)| Ok((name.as_str(), Attribute::encode(name, json)?)));
    let encoded: std::collections::BTreeMap<&str, Attribute> = encoded.collect::<Result<_>>()?;
    let (now, timeouts) = (sessions.store.now(), &sessions.policy.timeouts);
    let device = Digest::of(&id.cell.0).0;
    Ok(Record {
        // Parallel requests must agree on it.
        device: DeviceId(std::array::from_fn(|at| device[at])),
        lifetime: Lifetime::new(now, Expiry::from_tower(import.expiry, now), timeouts),
        user: (import.user_of)(old).filter(|user| check_user(user).is_ok()),
        authenticated: Timestamp::default(),
        attributes: Attributes::default()
            .with(encoded.iter().map(|(name, value)| (*name, Some(value.borrowed())))),
        ..Record::new(
            now,
            sessions.policy.scopes.map_or(Scope::ANY, |[cookie, _]| cookie),
            timeouts,
        )
    })
}

async fn create(
    sessions: &Arc<SessionRepository>,
    record: Record,
    id: SessionId,
    deadline: Instant,
) -> Result<()> {
    if let Some(user) = &record.user {
        if is_blocked(sessions, user, deadline).await? {
            return Ok(());
        }
        let entry = Entry::new(
            id.cell,
            &record,
            record.lifetime.deadline(sessions.store.now(), &sessions.policy.timeouts),
        );
        let mut index = sessions.index.read(user, deadline).await?;
        let admit = async {
            let probes = admission::check_limit(sessions, user, &index, &entry, deadline).await?;
            admission::admit(sessions, &mut index, entry, &probes, deadline).await
        };
        match admit.await {
            Err(error) if error.kind() == ErrorKind::TooManySessions => return Ok(()),
            admitted => admitted?,
        }
        // The index first and the note second, and a revocation the other way round, so that at
        // least one of the two sees the other.
        if is_blocked(sessions, user, deadline).await? {
            let revoke = |entries: &mut Entries| {
                entries.revoke(EndReason::Revoked, |other| other.is(&entry));
                Ok(())
            };
            return sessions.index.edit(&mut index, Durability::Critical, deadline, revoke).await;
        }
    }
    // As never seen, it must pass the check against the index before it is first used.
    let mut new = NewId::new(sessions, id, deadline).shared();
    match new.create(&record, Timestamp::default()).await {
        Ok(_) => new.deliver(),
        // Another request has been first.
        Err(error) if error.kind() == ErrorKind::SessionEnded => {}
        Err(error) => return Err(error),
    }
    Ok(())
}

/// Keeps the user's sessions that are still in an old store from being imported. It is done even
/// here without an import, since other instances may have one.
pub(in crate::session) async fn block(
    sessions: &SessionRepository,
    user: &str,
    deadline: Instant,
) -> Result<()> {
    note(sessions, &blocked_key(sessions, user), LONGEST_COOKIE, deadline).await
}

async fn is_blocked(sessions: &SessionRepository, user: &str, deadline: Instant) -> Result<bool> {
    Ok(sessions.store.read(&blocked_key(sessions, user), deadline).await?.cell.is_some())
}

fn blocked_key(sessions: &SessionRepository, user: &str) -> Key {
    Digest::of(user.as_bytes()).key(&sessions.tables.prefix(&sessions.store, "revoked"))
}

async fn note(
    sessions: &SessionRepository,
    key: &Key,
    lifetime: Duration,
    deadline: Instant,
) -> Result<()> {
    let put = |cell: Option<&Cell>, now| {
        let note = Cell { payload: NOTE.into(), deadline: now + lifetime, touched: now };
        Ok::<_, Error>((if cell.is_some() { Change::Keep } else { Change::Put(note) }, ()))
    };
    sessions
        .store
        .modify_from(key, &Snapshot::default(), Durability::Critical, deadline, put)
        .await
        .map(drop)
}
