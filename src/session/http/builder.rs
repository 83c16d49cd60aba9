//! Settings of [`Sessions`].

use std::{sync::Arc, time::Duration};

use axum_core::response::IntoResponse;

use super::{
    CookieSettings, SessionSettings, Sessions, Transport, protection::Protection,
    response::ErrorRenderer, sessions::Shared, transport::IdTransport,
};
use crate::{
    Error, Import, Result, Store, WhenFull,
    session::{
        index::UserIndex,
        policy::Policy,
        record::Timeouts,
        repository::{SessionRepository, Tables},
    },
    settings::{self, Setting, within},
};

const MINUTE: Duration = Duration::from_secs(60);
const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const SHORTEST: Duration = Duration::from_millis(1);
/// Browsers keep no cookie longer.
const LONGEST: Duration = DAY.saturating_mul(400);
const MAX_SIZE_LIMIT: usize = 64 << 20;
const MAX_PER_USER_LIMIT: usize = 100_000;

/// Configures [`Sessions`]. The defaults are the safe ones.
///
/// ```
/// use std::time::Duration;
///
/// use cloakroom::{Sessions, Store};
///
/// let sessions = Sessions::builder(Store::memory())
///     .idle_timeout(Duration::from_secs(2 * 60 * 60))
///     .max_per_user(5)
///     .sign_in_url("/login")
///     .build()?;
/// # Ok::<_, cloakroom::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct SessionsBuilder {
    store: Store,
    settings: SessionSettings,
    renderer: Option<ErrorRenderer>,
    import: Option<Import>,
    records_events: bool,
    protection: Protection,
}

impl SessionsBuilder {
    pub(super) fn new(store: Store) -> Self {
        let (settings, protection) = Default::default();
        Self { store, settings, renderer: None, import: None, records_events: false, protection }
    }

    /// Takes over every field that is set in `settings`.
    pub fn settings(mut self, settings: SessionSettings) -> Self {
        self.settings = settings.or(self.settings);
        self
    }

    /// Keeps these sessions, their users and their events apart from others in the same store.
    ///
    /// Every `Sessions` that names a table accepts all ids in it. Without one, sessions are in the
    /// table `default`, and each works only in the cookie or header that it was issued for.
    pub fn table(mut self, name: impl Into<String>) -> Self {
        self.settings.table = Some(name.into());
        self
    }

    /// How long a session lives without being used. Default: 30 minutes.
    ///
    /// The deadline moves in steps of a sixtieth of this, so a session may end that much earlier.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.settings.idle_timeout = Some(timeout);
        self
    }

    /// How long a session lives at most, from its start or its last login. Default: 24 hours.
    pub fn absolute_timeout(mut self, timeout: Duration) -> Self {
        self.settings.absolute_timeout = Some(timeout);
        self
    }

    /// How long a [remembered](crate::Session::remember) session lives, and the most that
    /// [`set_expiry`](crate::Session::set_expiry) can ask for. It is never less than the absolute
    /// timeout. Default: 30 days.
    pub fn remember_for(mut self, duration: Duration) -> Self {
        self.settings.remember_for = Some(duration);
        self
    }

    /// The most that a session's attributes may take, in bytes of JSON. Default: 1 MiB.
    pub fn max_size(mut self, bytes: usize) -> Self {
        self.settings.max_size = Some(bytes);
        self
    }

    /// How many sessions one user may have. Default: 1,000.
    pub fn max_per_user(mut self, sessions: usize) -> Self {
        self.settings.max_per_user = Some(sessions);
        self
    }

    /// What a login beyond [`max_per_user`](Self::max_per_user) does. Default: evict the oldest.
    pub fn when_full(mut self, when_full: WhenFull) -> Self {
        self.settings.when_full = Some(when_full);
        self
    }

    /// The cookie's name and attributes.
    pub fn cookie(mut self, cookie: CookieSettings) -> Self {
        self.settings.cookie = Some(cookie);
        self
    }

    /// Gives every cookie a `Max-Age` that follows its session's deadline, so that closing the
    /// browser signs no one out. Default: only a session with an expiry of its own has one.
    pub fn persistent_cookie(mut self) -> Self {
        self.settings.persistent_cookie = Some(true);
        self
    }

    /// Where clients keep their id. Default: in a cookie.
    pub fn transport(mut self, transport: Transport) -> Self {
        self.settings.transport = Some(transport);
        self
    }

    /// Makes [`SignedIn`](crate::SignedIn) send anonymous browsers to `url` with a 303, and with
    /// the page that they wanted for [`ReturnTo`](crate::ReturnTo). Default: it answers 401, as it
    /// always does to scripts and to clients that use a header.
    pub fn sign_in_url(mut self, url: impl Into<String>) -> Self {
        self.settings.sign_in_url = Some(url.into());
        self
    }

    /// Gives the app's own body and headers to every response that is made from an [`Error`]: those
    /// of the layer, of the extractors, and of handlers that return one. The status stays
    /// [`Error::status`]. Default: [`Error::public_message`] as plain text.
    ///
    /// ```
    /// # use cloakroom::{Sessions, Store};
    /// let builder = Sessions::builder(Store::memory())
    ///     .render_errors(|error| axum::Json(serde_json::json!({ "error": error.public_message() })));
    /// ```
    pub fn render_errors<R: IntoResponse>(
        mut self,
        render: impl Fn(&Error) -> R + Send + Sync + 'static,
    ) -> Self {
        self.renderer = Some(ErrorRenderer(Arc::new(move |error| render(error).into_response())));
        self
    }

    /// Takes over each session of tower-sessions when its visitor next comes. Default: none.
    pub fn import(mut self, import: Import) -> Self {
        self.import = Some(import);
        self
    }

    /// Queues an [`Event`](crate::Event) whenever a session starts, is signed in to or ends, for
    /// [`Sessions::handle_events`]. Set it on every instance. Default: off.
    #[cfg(feature = "events")]
    pub fn record_events(mut self) -> Self {
        self.records_events = true;
        self
    }

    /// Signs ids (HMAC-SHA-256), so that made-up ones never reach Redis. Default: unsigned.
    ///
    /// A client whose id was signed with an [older secret](crate::Secret::also_accept) is sent it anew.
    #[cfg(feature = "signing")]
    pub fn sign_ids(mut self, secret: crate::Secret) -> Self {
        self.protection.signers = Some(super::id_codec::signing::ring(&secret));
        self
    }

    /// Encrypts stored sessions (XChaCha20-Poly1305), each bound to its key. Default: off.
    ///
    /// A session that was encrypted with an [older secret](crate::Secret::also_accept) is written anew
    /// when it is next used.
    #[cfg(feature = "encryption")]
    pub fn encrypt(mut self, secret: crate::Secret) -> Self {
        self.protection.cipher = Some(crate::session::record::RecordCipher::with_secret(&secret));
        self
    }

    /// Checks the settings. An error names the one to change.
    pub fn build(self) -> Result<Sessions> {
        let Self { store, settings, renderer, import, records_events, protection } = self;
        let (id_codec, cipher) = protection.build()?;
        let cookie = settings.cookie.unwrap_or_default().build()?;
        let transport = IdTransport::new(settings.transport.unwrap_or_default(), cookie, id_codec);
        let policy = Policy {
            timeouts: Timeouts {
                idle: settings.idle_timeout.unwrap_or(30 * MINUTE),
                absolute: settings.absolute_timeout.unwrap_or(DAY),
                remember: settings.remember_for.unwrap_or(30 * DAY),
            },
            max_size: settings.max_size.unwrap_or(1 << 20),
            max_per_user: settings.max_per_user.unwrap_or(1000),
            when_full: settings.when_full.unwrap_or_default(),
            records_events,
            has_persistent_cookie: settings.persistent_cookie.unwrap_or(false),
            scope: settings.table.is_none().then_some(transport.scope),
        };
        check(&policy)?;
        settings.table.iter().try_for_each(|table| settings::name("the sessions' table", table))?;
        let sign_in_url = settings.sign_in_url;
        if sign_in_url
            .as_ref()
            .is_some_and(|url| url.is_empty() || !url.bytes().all(|byte| byte.is_ascii_graphic()))
        {
            return Err(Error::config(
                "sign_in_url must be a percent-encoded URL or path, such as /login",
            ));
        }

        let (tables, cipher) = (Tables::new(&store, settings.table.as_deref()), Arc::new(cipher));
        // An instance that records no events still reports the end of a session that is watched.
        let events = None;
        #[cfg(feature = "events")]
        let events = events.or(Some(Box::new(crate::session::events::Publisher::new(
            &store,
            &tables,
            cipher.clone(),
        )?) as _));
        let index = UserIndex::new(&store, &tables);
        let repository =
            Arc::new(SessionRepository { store, policy, tables, cipher, index, import, events });
        Ok(Sessions(Arc::new(Shared { repository, transport, sign_in_url, renderer })))
    }
}

#[cfg(any(feature = "encryption", feature = "signing"))]
impl SessionsBuilder {
    /// Understands signed ids but hands out none yet, so that this instance can run beside those
    /// that have no secret. Deploy [`accept_unprotected`](Self::accept_unprotected) in its place next.
    pub fn defer_signing(mut self) -> Self {
        self.protection.signing = super::Rollout::Reading;
        self
    }

    /// Reads encrypted sessions but stores none yet, so that this instance can run beside those
    /// that have no secret. Deploy [`accept_unprotected`](Self::accept_unprotected) in its place next.
    pub fn defer_encryption(mut self) -> Self {
        self.protection.encryption = super::Rollout::Reading;
        self
    }

    /// Accepts, and upgrades, sessions from before signing or encryption was turned on. Remove it
    /// once those have expired: until then neither keeps forgeries out. Default: they are unknown.
    pub fn accept_unprotected(mut self) -> Self {
        for rollout in [&mut self.protection.signing, &mut self.protection.encryption] {
            *rollout = super::Rollout::Writing.min(*rollout);
        }
        self
    }
}

fn check(policy: &Policy) -> Result<()> {
    let Timeouts { idle, absolute, remember } = policy.timeouts;
    within("idle_timeout", idle, SHORTEST..=LONGEST)?;
    within("absolute_timeout", absolute, SHORTEST..=LONGEST)?;
    within("remember_for", remember, SHORTEST..=LONGEST)?;
    if idle > absolute {
        return Err(Error::config(format!(
            "idle_timeout ({}) is longer than absolute_timeout ({}); \
             raise absolute_timeout or lower idle_timeout",
            idle.show(),
            absolute.show()
        )));
    }
    within("max_size", policy.max_size, 1..=MAX_SIZE_LIMIT)?;
    within("max_per_user", policy.max_per_user, 1..=MAX_PER_USER_LIMIT)
}
