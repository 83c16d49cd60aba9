//! The session that handlers use.

use std::{fmt, sync::Arc};

use axum_core::extract::FromRequestParts;
use http::request::Parts;
use serde::{Serialize, de::DeserializeOwned};

use super::bridge::Context;
use crate::{
    DeviceId, EndReason, Error, Result,
    codec::Value,
    session::{Expiry, RequestSession},
};

/// The session of one request: an axum extractor, and an extension of the request.
///
/// It is read on first use, in one round trip. [`insert`](Self::insert), [`remove`](Self::remove),
/// [`clear`](Self::clear), [`cycle_id`](Self::cycle_id) and the settings are *pending*: they are
/// saved together before the response is sent, unless that is a 5xx or an [`Error`]. Only the
/// attributes that were touched are written, so parallel requests keep each other's changes.
/// [`update`](Self::update), [`take`](Self::take), [`login`](Self::login) and
/// [`logout`](Self::logout) take effect *at once*.
///
/// If the store fails, the response is a 503, whatever the handler makes of the error. If the
/// request tries to write to a session that has ended or got a new id meanwhile, it is a 409.
///
/// A clone can outlive the response, as in a WebSocket. Each call then looks at the store anew,
/// and pending changes wait for [`save`](Self::save).
#[derive(Clone)]
pub struct Session(pub(in crate::session) Arc<Context>);

// The rarer calls are boxed: inlined, their futures would make every handler's larger and deeper.
impl Session {
    /// The visit, with whatever was done through `tower_sessions::Session` taken in.
    pub(crate) async fn visit(&self) -> Result<&RequestSession> {
        self.0.pull().await?;
        Ok(&self.0.visit)
    }

    /// Runs `change`, and lets `tower_sessions::Session` see what it did.
    async fn change<T, F: Future<Output = Result<T>>>(
        &self,
        change: impl FnOnce() -> F,
    ) -> Result<T> {
        self.0.before_change().await?;
        let output = change().await;
        self.0.after_change().await.and(output)
    }

    /// Reads an attribute. If it is not a `T`, this call fails and the others stay readable.
    pub async fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        self.visit().await?.get(key, |value| RequestSession::decode(key, value)).await
    }

    /// Sets an attribute. It fails past the size limit, and for a value that could not be read
    /// back: NaN, a map whose keys are not strings or numbers, or more than 100 levels of nesting.
    pub async fn insert(&self, key: &str, value: impl Serialize) -> Result<()> {
        let value = RequestSession::encode(key, &value)?;
        self.change(|| self.0.visit.set(key, Some(value), |_| ())).await
    }

    /// Removes an attribute and gives it. One that is not a `T` is an error, but removed too.
    pub async fn remove<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        self.change(|| self.0.visit.set(key, None, |value| RequestSession::decode(key, value)))
            .await?
    }

    /// Removes every attribute. The session goes on, and its user stays signed in.
    pub async fn clear(&self) {
        let clear = || async {
            self.0.visit.clear().await;
            Ok(())
        };
        // What failed to be taken in would have been cleared.
        if self.change(clear).await.is_err() {
            self.0.visit.clear().await;
        }
    }

    /// Replaces an attribute by what `change` makes of it, atomically across instances, and gives
    /// the new value.
    ///
    /// `change` runs again if another instance wrote first, so it should have no other effect.
    /// The write takes one round trip. If the call is cancelled, it happens once or not at all.
    pub async fn update<T>(&self, key: &str, mut change: impl FnMut(Option<T>) -> T) -> Result<T>
    where
        T: Serialize + DeserializeOwned,
    {
        let swap = |before: Option<Value<&[u8]>>| {
            let after = change(RequestSession::decode(key, before)?);
            let value = RequestSession::encode(key, &after)?;
            // A value that cannot be read as its own type would fail every later update.
            RequestSession::decode::<T>(key, Some(value.borrowed()))?;
            Ok((Some(value), after))
        };
        self.change(|| Box::pin(self.0.visit.swap(key, swap))).await
    }

    /// Removes an attribute atomically: of any number of parallel requests, one gets it.
    pub async fn take<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        if self.visit().await?.get(key, |value| Ok(value.is_none())).await? {
            return Ok(None);
        }
        self.change(|| {
            Box::pin(self.0.visit.swap(key, |value| Ok((None, RequestSession::decode(key, value)))))
        })
        .await?
    }

    /// Gives the session a new id, as after a gain in privilege. Its absolute limit stays.
    pub async fn cycle_id(&self) -> Result<()> {
        self.visit().await?.cycle_id().await
    }

    /// Keeps the session for 30 days from its start or last login, idle or not, and past the
    /// closing of the browser. See [`remember_for`](crate::SessionsBuilder::remember_for).
    pub fn remember(&self) {
        self.0.set_expiry(Expiry::Remembered);
    }

    /// Gives this session an expiry of its own, on every instance. `None` and `OnSessionEnd`
    /// restore the default.
    ///
    /// The absolute timeout still ends a shorter `OnInactivity`. A longer one, or a date, holds
    /// for at most [`remember_for`](crate::SessionsBuilder::remember_for). The cookie's `Max-Age`
    /// follows the session's deadline.
    pub fn set_expiry(&self, expiry: Option<tower_sessions::Expiry>) {
        self.0.set_expiry(Expiry::from_tower(expiry, self.0.visit.repository.store.now()));
    }

    /// Keeps this request from counting as activity, as a polling route should. Call it first.
    pub fn skip_sliding(&self) {
        self.0.visit.skip_sliding();
    }

    /// Names the session in device lists, as in "Firefox on Linux". Cut to 256 characters.
    pub fn set_label(&self, label: &str) {
        self.0.visit.set_label(label);
    }

    /// Signs `user` in, under a new id and with the absolute timeout started anew.
    ///
    /// An anonymous visitor's attributes are kept; another user's are dropped. It takes effect at
    /// once, so call it when nothing else can fail. It fails with
    /// [`TooManySessions`](crate::ErrorKind::TooManySessions) if so configured, and the session
    /// then stays as it was.
    pub async fn login(&self, user: impl fmt::Display) -> Result<()> {
        let user = user.to_string();
        self.change(|| Box::pin(self.0.visit.login(user))).await
    }

    /// Who is signed in.
    pub async fn user(&self) -> Result<Option<String>> {
        Ok(self.visit().await?.identity().await?.and_then(|identity| identity.user))
    }

    /// The session's public name, unless it has not been stored yet.
    pub async fn device(&self) -> Result<Option<DeviceId>> {
        Ok(self.0.visit.identity().await?.map(|identity| identity.device))
    }

    /// Ends the session for good, on every instance and on Redis's replicas, and removes the
    /// cookie. No request in flight can bring it back. A later write starts a new session.
    pub async fn logout(&self) -> Result<()> {
        // Nothing that is wrong with the attributes may stand in the way.
        let _ = self.0.before_change().await;
        Box::pin(self.0.visit.logout()).await?;
        Box::pin(self.0.after_logout()).await;
        Ok(())
    }

    /// Why the id that this request came with no longer works, if that is known.
    ///
    /// A revoked or evicted session can tell until it would have expired.
    pub async fn end_reason(&self) -> Result<Option<EndReason>> {
        self.0.visit.end_reason().await
    }

    /// Resolves within about a second of the session's end on any instance, with the reason.
    ///
    /// It waits through rotation, and through an outage until the session's deadline has passed.
    /// With no session it resolves at once. It does not count as activity. It is cancel-safe, but
    /// each new call starts with a round trip, so in a `select!` loop pin one and reuse it.
    pub async fn ended(&self) -> EndReason {
        Box::pin(self.0.visit.ended()).await
    }

    /// Counts as activity after the response has gone, as for a WebSocket message. It costs a
    /// round trip only when the deadline is due to move.
    pub async fn keep_alive(&self) -> Result<()> {
        Box::pin(self.0.visit.keep_alive()).await
    }

    /// Saves what is pending now. The layer does this before the response; call it after that.
    pub async fn save(&self) -> Result<()> {
        Box::pin(self.visit().await?.save()).await
    }

    pub(crate) fn of(extensions: &http::Extensions) -> Result<&Self> {
        extensions.get().ok_or_else(|| {
            Error::config(
                "the request has no session: add `.layer(sessions.layer())` to the router, \
                 after the routes and layers that use it",
            )
        })
    }
}

impl<S: Sync> FromRequestParts<S> for Session {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        Self::of(&parts.extensions).cloned()
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Session(..)")
    }
}
