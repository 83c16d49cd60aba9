//! The session that handlers use.

use std::{fmt, sync::Arc, time::Duration};

use axum_core::extract::FromRequestParts;
use http::request::Parts;
use serde::{Serialize, de::DeserializeOwned};
use time::OffsetDateTime;

use super::{flash, signed_in::signed_out};
use crate::{
    DeviceId, EndReason, Error, ErrorKind, Result, SignedIn,
    codec::Value,
    session::{
        background,
        compat::bridge::Context,
        login::LoginKind,
        record::{Attribute, Details, Expiry, decode_attribute, update_attribute},
        request::{RequestSession, connection},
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
    async fn request(&self) -> Result<&RequestSession> {
        self.0.pull().await?;
        Ok(&self.0.request)
    }

    /// Runs `change`, and lets `tower_sessions::Session` see what it did.
    async fn change<T, F: Future<Output = Result<T>>>(
        &self,
        change: impl FnOnce() -> F,
    ) -> Result<T> {
        self.0.before_change().await?;
        let output = change().await;
        let output = self.0.after_change().await.and(output)?;
        // No response is left to save what is pending.
        if self.0.request.is_detached() {
            self.save().await?;
        }
        Ok(output)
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

    /// After the response, saves a change whose caller cannot be told of a failure.
    fn save_if_detached(&self) {
        if self.0.request.is_detached() {
            let session = self.clone();
            background::start(async move { session.save().await.unwrap_or_else(log_lost_change) });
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
        self.change(|| self.0.request.set(key, None, |value| decode_attribute(key, value))).await?
    }

    /// Removes every attribute. The session goes on, and its user stays signed in.
    pub async fn clear(&self) {
        let clear = || async {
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
        self.request().await?.cycle_id().await?;
        if self.0.request.is_detached() { self.save().await } else { Ok(()) }
    }

    /// Keeps the session for 30 days from its start or last login, idle or not, and past the
    /// closing of the browser. See [`remember_for`](crate::SessionsBuilder::remember_for).
    pub fn remember(&self) {
        self.expire(Expiry::Remembered);
    }

    /// Gives this session an expiry of its own, on every instance. `None` and `OnSessionEnd`
    /// restore the default.
    ///
    /// The absolute timeout still ends a shorter `OnInactivity`. A longer one, or a date, holds
    /// for at most [`remember_for`](crate::SessionsBuilder::remember_for). The cookie's `Max-Age`
    /// follows the session's deadline.
    pub fn set_expiry(&self, expiry: Option<tower_sessions::Expiry>) {
        self.expire(Expiry::from_tower(expiry, self.now()));
    }

    /// Gives this session an idle and an absolute timeout of its own, as for an admin. Its cookie
    /// ends with the browser. `absolute` counts from the session's start or last login, and holds
    /// for at most [`remember_for`](crate::SessionsBuilder::remember_for).
    pub fn set_timeouts(&self, idle: Duration, absolute: Duration) {
        self.expire(Expiry::Custom { idle, absolute });
    }

    fn expire(&self, expiry: Expiry) {
        self.0.set_expiry(expiry);
        self.save_if_detached();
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
        self.0.request.configure(|settings| settings.label = Some(label));
        self.save_if_detached();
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
        self.0
            .request
            .configure(|settings| settings.details = Some(Details::new(details.borrowed())));
        if self.0.request.is_detached() { self.save().await } else { Ok(()) }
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
        let login = async move { self.0.request.writer().await.login(&user, kind).await.map(drop) };
        self.change(|| Box::pin(login)).await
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
        // Nothing that is wrong with the attributes may stand in the way.
        let _ = self.0.before_change().await;
        Box::pin(async { self.0.request.writer().await.logout().await }).await?;
        Box::pin(self.0.after_logout()).await;
        Ok(())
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
        Box::pin(async { self.request().await?.writer().await.save().await }).await
    }

    pub(crate) fn now(&self) -> crate::clock::Timestamp {
        self.0.request.sessions.store.now()
    }

    /// Who is signed in and the session's absolute limit, once the store has said again that the
    /// session stands.
    #[cfg(feature = "token")]
    pub(crate) async fn confirm(&self) -> Result<Option<(SignedIn, crate::clock::Timestamp)>> {
        let Some(loaded) = self.request().await?.live().await? else { return Ok(None) };
        let confirmed =
            crate::session::lookup::check_now(&self.0.request.sessions, &loaded).await?;
        Ok(confirmed.live().and_then(|now| {
            Some((SignedIn::of(now, &self.0.sessions)?, now.record.lifetime.limit))
        }))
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

/// What the admission layer asks.
#[cfg(feature = "admission")]
impl Session {
    /// The ids that the request claims to have. Nothing says that they were ever issued.
    pub(crate) fn claimed_ids(&self) -> impl Iterator<Item = crate::session::Digest> {
        self.0.request.presented.iter().map(|presented| presented.id.digest)
    }

    /// The id that the client will hold after `response`, if it is known to be a real one.
    pub(crate) fn id_after<B>(
        &self,
        response: &http::Response<B>,
    ) -> impl Future<Output = Result<Option<crate::session::Digest>>> + use<'_, B> {
        // A failed request's pending changes are dropped, so they lead to no new id.
        let has_failed = crate::response::has_failed(response);
        async move {
            if !has_failed && self.request().await?.will_have_id() {
                return Ok(Some(self.0.request.final_id()));
            }
            Ok(self.0.request.known().map(|loaded| loaded.id().digest))
        }
    }
}

/// What the rate limit's layer asks.
#[cfg(feature = "limit")]
impl Session {
    /// Where the session is kept, if the request came with an id.
    pub(crate) fn place(&self) -> Option<(&crate::Store, crate::Key)> {
        let RequestSession { sessions, presented, .. } = &self.0.request;
        Some((&sessions.store, sessions.cell(presented.first()?.id.cell).key))
    }

    /// Like [`user`](Self::user), but a failure does not make the response a 503.
    pub(crate) async fn try_user(&self) -> Result<Option<String>> {
        Ok(self.0.request.try_live().await?.and_then(|loaded| loaded.record.user.clone()))
    }
}

fn log_lost_change(error: Error) {
    tracing::error!(%error, "a change to a session, made after its response, could not be stored");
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
