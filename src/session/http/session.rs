//! The session that handlers use.

use std::{fmt, sync::Arc, time::Duration};

use axum_core::extract::FromRequestParts;
use http::request::Parts;
use serde::{Serialize, de::DeserializeOwned};
use time::OffsetDateTime;

use super::{Context, expiry_from, flash, log_lost_change, signed_in::signed_out};
use crate::{
    DeviceId, EndReason, Error, ErrorKind, Result, SignedIn,
    codec::Value,
    session::{
        background,
        compat::auth_attribute,
        login::LoginKind,
        record::{Attribute, Details, Expiry, decode_attribute, update_attribute},
        request::{Mark, PendingSettings, RequestSession, connection},
    },
};

const MAX_LABEL_CHARS: usize = 256;
const MAX_DETAILS_LEN: usize = 4096;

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
/// and every change is stored at once.
///
/// ```
/// use cloakroom::Session;
///
/// async fn add_to_cart(session: Session, item: String) -> cloakroom::Result<String> {
///     session.insert("last_item", &item).await?;
///     let count = session.update("items", |count: Option<u32>| count.unwrap_or(0) + 1).await?;
///     Ok(format!("{count} items"))
/// }
/// ```
#[derive(Clone)]
pub struct Session(pub(in crate::session) Arc<Context>);

// The rarer calls are boxed: inlined, their futures would make every handler's larger and deeper.
impl Session {
    /// The request's session, with whatever was done through `tower_sessions::Session` taken in.
    pub(super) async fn request(&self) -> Result<&RequestSession> {
        self.0.bridge.pull().await?;
        Ok(&self.0.request)
    }

    /// Runs `change`, and lets `tower_sessions::Session` see what it did.
    async fn change<T, F: Future<Output = Result<T>>>(
        &self,
        change: impl FnOnce() -> F,
    ) -> Result<T> {
        self.0.bridge.before_change().await?;
        let mark = self.0.request.mark();
        let output = change().await;
        let output = self.0.bridge.after_change().await.and(output)?;
        if self.0.request.is_detached() {
            Box::pin(self.save_since(mark)).await?;
        }
        Ok(output)
    }

    /// Saves a change for which no response is left. Other tasks may be saving theirs too.
    async fn save_since(&self, mark: Mark) -> Result<()> {
        self.0.save().await?;
        if self.0.request.was_dropped(mark) {
            let message =
                "the change was part of another task's write to the session, which failed";
            return Err(Error::new(ErrorKind::Unconfirmed, message));
        }
        Ok(())
    }

    /// Replaces an attribute by what `change` makes of it, atomically and at once.
    async fn swap<T>(
        &self,
        key: &str,
        change: impl FnMut(Option<Attribute<&[u8]>>) -> Result<(Option<Attribute>, T)>,
    ) -> Result<T> {
        self.change(|| {
            Box::pin(async move { self.0.request.writer().await.update(key, change).await })
        })
        .await
    }

    /// Changes a setting whose caller cannot be told of a failure.
    fn configure(&self, change: impl FnOnce(&mut PendingSettings)) {
        let mark = self.0.request.mark();
        self.0.request.configure(change);
        if self.0.request.is_detached() {
            let session = self.clone();
            let save =
                async move { session.save_since(mark).await.unwrap_or_else(log_lost_change) };
            background::start(save);
        }
    }

    /// Reads an attribute. If it is not a `T`, this call fails and the others stay readable.
    pub async fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        self.request().await?.get(key, |value| decode_attribute(key, value)).await
    }

    /// Sets an attribute. It fails past the size limit, and for a value that could not be read
    /// back: NaN, a map whose keys are not strings or numbers, or more than 100 levels of nesting.
    pub async fn insert(&self, key: &str, value: impl Serialize) -> Result<()> {
        let value = Attribute::encode(key, &value)?;
        self.change(|| self.0.request.set(key, Some(value), |_| ())).await
    }

    /// Sets an attribute that disappears after `ttl`, such as a pending second factor or the state
    /// of an OAuth flow. The session's own expiry stays as it is.
    ///
    /// [`update`](Self::update) keeps that deadline, and [`insert`](Self::insert) removes it.
    pub async fn insert_for(&self, key: &str, value: impl Serialize, ttl: Duration) -> Result<()> {
        let value =
            Attribute { expires: Some(self.now() + ttl), ..Attribute::encode(key, &value)? };
        self.change(|| self.0.request.set(key, Some(value), |_| ())).await
    }

    /// Removes an attribute and gives it. One that is not a `T` is an error, but removed too.
    pub async fn remove<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        if key == auth_attribute::KEY {
            return Box::pin(self.remove_auth_attribute()).await;
        }
        self.change(|| self.0.request.set(key, None, |value| decode_attribute(key, value))).await?
    }

    async fn remove_auth_attribute<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        let key = auth_attribute::KEY;
        let value =
            self.request().await?.get(key, |value| Ok(value.map(|it| it.value.decode(key))));
        let Some(value) = value.await? else { return Ok(None) };
        self.logout().await.and(value).map(Some)
    }

    /// Removes every attribute. The session goes on, and its user stays signed in.
    ///
    /// axum-login keeps its user in an attribute, so for one of its users this is a logout.
    pub async fn clear(&self) {
        let clear = || async {
            if auth_attribute::is_in(&self.0.request).await? {
                return self.logout().await;
            }
            self.0.request.clear();
            Ok(())
        };
        match self.change(clear).await {
            Err(error) if self.0.request.is_detached() => log_lost_change(error),
            // What failed to be taken in would have been cleared.
            Err(_) => self.0.request.clear(),
            Ok(()) => {}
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
        self.swap(key, |before| {
            update_attribute(key, before, &mut change).map(|(stored, after)| (Some(stored), after))
        })
        .await
    }

    /// Removes an attribute atomically: of any number of parallel requests, one gets it.
    pub async fn take<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        if key == auth_attribute::KEY {
            return Box::pin(self.remove_auth_attribute()).await;
        }
        if self.request().await?.get(key, |value| Ok(value.is_none())).await? {
            return Ok(None);
        }
        self.swap(key, |value| Ok((None, decode_attribute(key, value)))).await?
    }

    /// Queues a message for a later request: text, or any type of the app's own. At most 100 wait.
    pub async fn flash(&self, message: impl Serialize) -> Result<()> {
        let message = flash::encode(&message)?;
        self.swap(flash::KEY, |waiting| Ok((Some(flash::push(waiting, &message)?), ()))).await
    }

    /// Takes the queued messages, oldest first. Of parallel requests, only one gets each.
    ///
    /// A HEAD request shows nothing to anyone, so it gets them without using them up.
    pub async fn take_flashes<T: DeserializeOwned>(&self) -> Result<Vec<T>> {
        let waiting =
            if self.0.is_head { self.get(flash::KEY).await } else { self.take(flash::KEY).await };
        Ok(waiting?.unwrap_or_default())
    }

    /// Gives the session a new id, as after a gain in privilege. The old id stops working with the
    /// write that stores the new one. The session's absolute limit stays.
    pub async fn cycle_id(&self) -> Result<()> {
        self.change(|| self.0.request.cycle_id()).await?;
        self.0.bridge.after_new_id().await;
        Ok(())
    }

    /// Keeps the session for 30 days from its start or last login, idle or not, and past the
    /// closing of the browser. See [`remember_for`](crate::SessionsBuilder::remember_for).
    pub fn remember(&self) {
        self.expire(Expiry::Remembered);
    }

    /// Gives this session an expiry of its own, on every instance. `None` restores the default.
    /// So does `OnSessionEnd`, but its cookie ends with the browser whatever the default is.
    ///
    /// The absolute timeout still ends a shorter `OnInactivity`. A longer one, or a date, holds
    /// for at most [`remember_for`](crate::SessionsBuilder::remember_for). The cookie's `Max-Age`
    /// follows the session's deadline.
    pub fn set_expiry(&self, expiry: Option<tower_sessions::Expiry>) {
        self.expire(expiry_from(&self.0.request.sessions, expiry));
    }

    /// Gives this session an idle and an absolute timeout of its own, as for an admin. Its cookie
    /// ends with the browser. `absolute` counts from the session's start or last login, and holds
    /// for at most [`remember_for`](crate::SessionsBuilder::remember_for).
    pub fn set_timeouts(&self, idle: Duration, absolute: Duration) {
        self.expire(Expiry::Custom { idle, absolute });
    }

    fn expire(&self, expiry: Expiry) {
        self.0.bridge.ignore_expiry();
        self.configure(|settings| settings.expiry = Some(expiry));
    }

    /// When the session will end unless it is used again after this request, by whichever of its
    /// timeouts comes first. It is `None` for a session that has not been stored yet.
    pub async fn expires_at(&self) -> Result<Option<OffsetDateTime>> {
        Ok(self.request().await?.expires_at().await?.map(Into::into))
    }

    /// Keeps this request from counting as activity, as a polling route should. Call it first.
    pub fn skip_sliding(&self) {
        self.0.request.skip_sliding();
    }

    /// Names the session in device lists, as in "Firefox on Linux". Cut to 256 characters.
    pub fn set_label(&self, label: &str) {
        let label = label.chars().take(MAX_LABEL_CHARS).collect();
        self.configure(|settings| settings.label = Some(label));
    }

    /// Stores a value of the app's own for device lists, such as the address and the user agent.
    /// Read it with [`Device::details`](crate::Device::details). It fails past 4 KiB of JSON.
    pub async fn set_details(&self, details: impl Serialize) -> Result<()> {
        let details = Value::encode(&details, "the device's details")?;
        if details.borrowed().json_len() > MAX_DETAILS_LEN {
            let message =
                format!("a device's details may have at most {MAX_DETAILS_LEN} bytes of JSON");
            return Err(Error::new(ErrorKind::TooLarge, message));
        }
        let mark = self.0.request.mark();
        self.0
            .request
            .configure(|settings| settings.details = Some(Details::new(details.borrowed())));
        if self.0.request.is_detached() { Box::pin(self.save_since(mark)).await } else { Ok(()) }
    }

    /// Signs `user` in, under a new id and with the absolute timeout started anew. Call it only
    /// once the visitor has proved who they are.
    ///
    /// An anonymous visitor's attributes are kept, and another user's are dropped. It takes effect
    /// at once, together with what is pending. If it fails or is cancelled, the session stays as it
    /// was. If its response is lost, the client can repeat the request for a minute and gets the
    /// same session. It fails with [`TooManySessions`](ErrorKind::TooManySessions) if so configured.
    pub async fn login(&self, user: impl fmt::Display) -> Result<()> {
        self.sign_in(user.to_string(), LoginKind::SignIn).await
    }

    /// Notes that the signed-in user has just proved again who they are, which refreshes
    /// [`SignedIn::since`] but not the absolute timeout.
    ///
    /// The session gets a new id, and only that one counts as fresh. The old id works until the new
    /// one comes back, for at most a minute, so a double click signs no one out.
    pub async fn reauthenticated(&self) -> Result<()> {
        self.sign_in(self.user().await?.ok_or_else(signed_out)?, LoginKind::Reauthenticate).await
    }

    async fn sign_in(&self, user: String, kind: LoginKind) -> Result<()> {
        let user = &user;
        self.change(|| {
            Box::pin(async move { self.0.request.writer().await.login(user, kind).await })
        })
        .await?;
        self.0.bridge.after_new_id().await;
        Ok(())
    }

    /// What the [`SignedIn`] extractor would give.
    pub async fn signed_in(&self) -> Result<Option<SignedIn>> {
        let loaded = self.request().await?.live().await?;
        Ok(loaded.and_then(|loaded| SignedIn::of(&loaded, &self.0.sessions)))
    }

    /// Who is signed in.
    pub async fn user(&self) -> Result<Option<String>> {
        Ok(self.request().await?.live().await?.and_then(|loaded| loaded.record.user.clone()))
    }

    /// The session's public name, unless it has not been stored yet.
    pub async fn device(&self) -> Result<Option<DeviceId>> {
        Ok(self.request().await?.live().await?.map(|loaded| loaded.record.device))
    }

    /// Ends the session for good, on every instance and on Redis's replicas, and removes the
    /// cookie. No request in flight can bring it back. A later write starts a new session.
    pub async fn logout(&self) -> Result<()> {
        Box::pin(self.0.logout()).await
    }

    /// Why the id that this request came with no longer works, if that is known.
    ///
    /// A revoked or evicted session can tell until it would have expired.
    pub async fn end_reason(&self) -> Result<Option<EndReason>> {
        self.0.request.end_reason().await
    }

    /// Resolves within about a second of the session's end on any instance, with the reason.
    ///
    /// It waits through rotation, and through an outage until the session's deadline has passed.
    /// With no session it resolves at once. It does not count as activity. It is cancel-safe, but
    /// each new call starts with a round trip, so in a `select!` loop pin one and reuse it.
    pub async fn ended(&self) -> EndReason {
        Box::pin(connection::ended(&self.0.request)).await
    }

    /// Counts as activity now, as for a WebSocket message after the response has gone. It costs a
    /// round trip only when the deadline is due to move.
    pub async fn keep_alive(&self) -> Result<()> {
        Box::pin(connection::keep_alive(&self.0.request)).await
    }

    /// Saves what is pending now. Otherwise the layer does this before the response.
    pub async fn save(&self) -> Result<()> {
        Box::pin(self.0.save()).await
    }

    pub(crate) fn now(&self) -> crate::clock::Timestamp {
        self.0.request.sessions.store.now()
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
