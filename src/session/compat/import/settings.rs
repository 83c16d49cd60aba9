//! Where an app's old sessions are, and how to read them.

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use tower_sessions::{
    SessionStore,
    session::{Id, Record},
    session_store,
};

use crate::{
    Error, Result,
    session::{
        compat::auth_attribute,
        id::{Digest, SessionId},
        policy::check_user,
        request::{Origin, PresentedId},
    },
};

type Function<In, Out> = Arc<dyn Fn(&In) -> Option<Out> + Send + Sync>;

/// Where an app's tower-sessions sessions are, for
/// [`SessionsBuilder::import`](crate::SessionsBuilder::import).
///
/// ```
/// use cloakroom::{Import, Sessions, Store, tower_sessions::MemoryStore};
///
/// let import = Import::new(MemoryStore::default(), "id")
///     .user(|record| Some(record.data.get("user_id")?.as_u64()?.to_string()));
/// Sessions::builder(Store::memory()).import(import).build()?;
/// # Ok::<_, cloakroom::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Import {
    pub(super) store: Arc<dyn SessionStore>,
    pub(in crate::session) cookie_name: String,
    user_of: Option<Function<Record, String>>,
    unwrap_cookie: Option<Function<str, String>>,
    pub(super) expiry: Option<tower_sessions::Expiry>,
    has_axum_login: Flag,
    is_beside_old_layer: Flag,
}

/// What the app tells by the layers that it makes. Each `Sessions` has its own.
#[derive(Default)]
struct Flag(AtomicBool);

impl Clone for Flag {
    fn clone(&self) -> Self {
        Self(self.0.load(Relaxed).into())
    }
}

/// Who is signed in to an old session.
#[derive(Clone, PartialEq, Eq)]
pub(super) enum Owner {
    User(String),
    Nobody,
    /// The app has not said how to tell, so it may be anyone.
    Unknown,
}

impl Import {
    /// Sessions are in `store`, and their ids in the cookie `cookie_name` (`id` unless the app
    /// chose another).
    pub fn new(store: impl SessionStore, cookie_name: impl Into<String>) -> Self {
        Self {
            store: Arc::new(store),
            cookie_name: cookie_name.into(),
            user_of: None,
            unwrap_cookie: None,
            expiry: None,
            has_axum_login: Flag::default(),
            is_beside_old_layer: Flag::default(),
        }
    }

    /// Tells who is signed in to an old session, so that it is listed and revoked with that user's.
    ///
    /// An app with `auth_layer` needs none. In any other app that leaves it out, an old session
    /// may be anyone's, so every [`revoke_all`](crate::Sessions::revoke_all) ends them all.
    pub fn user(
        mut self,
        user_of: impl Fn(&Record) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        self.user_of = Some(Arc::new(user_of));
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

    /// Records that a session without axum-login's attribute has no user.
    #[allow(dead_code, reason = "only axum-login's layer calls it")]
    pub(in crate::session) fn trust_axum_login(&self) {
        self.has_axum_login.0.store(true, Relaxed);
    }

    pub(super) fn put_beside_old_layer(&self) {
        self.is_beside_old_layer.0.store(true, Relaxed);
    }

    pub(in crate::session) fn is_beside_old_layer(&self) -> bool {
        self.is_beside_old_layer.0.load(Relaxed)
    }

    pub(super) fn owner(&self, record: &Record) -> Owner {
        let named = match &self.user_of {
            Some(user_of) => user_of(record),
            None => record.data.get(auth_attribute::KEY).and_then(auth_attribute::user_in),
        };
        match named {
            Some(user) if check_user(&user).is_ok() => Owner::User(user),
            None if self.user_of.is_some() || self.has_axum_login.0.load(Relaxed) => Owner::Nobody,
            _ => Owner::Unknown,
        }
    }

    pub(in crate::session) fn user_in(&self, record: &Record) -> Option<String> {
        match self.owner(record) {
            Owner::User(user) => Some(user),
            Owner::Nobody | Owner::Unknown => None,
        }
    }

    /// The id that the session in an old cookie has or will get.
    pub(in crate::session) fn read(&self, cookie: &[u8]) -> Option<PresentedId> {
        let text = percent_encoding::percent_decode(cookie).decode_utf8().ok()?;
        let old: Id = match &self.unwrap_cookie {
            Some(unwrap) => unwrap(&text)?.parse().ok()?,
            None => text.parse().ok()?,
        };
        Some(PresentedId { id: new_id(old), origin: Origin::Imported(old.0.to_le_bytes()) })
    }

    /// The old session, unless it has expired.
    pub(super) async fn load(&self, id: Id) -> Result<Option<Record>> {
        match self.store.load(&id).await {
            Ok(old) => Ok(old.filter(|old| old.expiry_date > time::OffsetDateTime::now_utc())),
            Err(session_store::Error::Decode(_)) => {
                tracing::error!("a session to import is corrupt and counts as absent");
                Ok(None)
            }
            Err(error) => Err(old_store_failed(error)),
        }
    }
}

impl fmt::Debug for Import {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Import").field("cookie_name", &self.cookie_name).finish_non_exhaustive()
    }
}

/// It is derived from the old id, so that parallel requests agree on it.
pub(super) fn new_id(old: Id) -> SessionId {
    SessionId::first(Digest::of(&[*b"cloakroom import", old.0.to_le_bytes()].concat()).0)
}

/// The old store's own message is left out, since it may quote an id.
pub(super) fn old_store_failed(_: session_store::Error) -> Error {
    Error::unavailable("the store that sessions are imported from has failed")
}
