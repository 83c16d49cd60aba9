//! Settings of [`Sessions`].

use std::{sync::Arc, time::Duration};

use http::HeaderValue;

use super::{
    CookieSettings, Sessions, Transport, id_codec::IdCodec, sessions::Shared,
    transport::IdTransport,
};
use crate::{
    Error, Import, Result, Store, WhenFull,
    session::{Policy, SessionRepository, Timeouts},
    settings::{Setting, within},
};
#[cfg(any(feature = "encryption", feature = "signing"))]
use crate::{Secret, session::Unprotected};

const MINUTE: Duration = Duration::from_secs(60);
const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const SHORTEST: Duration = Duration::from_millis(1);
/// Browsers keep no cookie longer.
const LONGEST: Duration = DAY.saturating_mul(400);
const MAX_SIZE_LIMIT: usize = 64 << 20;
const MAX_PER_USER_LIMIT: usize = 100_000;

/// Configures [`Sessions`]. The defaults are the safe ones.
#[derive(Clone, Debug)]
#[must_use]
pub struct SessionsBuilder {
    store: Store,
    policy: Policy,
    cookie: CookieSettings,
    transport: Transport,
    sign_in_url: Option<String>,
    import: Option<Import>,
    #[cfg(feature = "events")]
    records_events: bool,
    #[cfg(feature = "signing")]
    signing: Option<Secret>,
    #[cfg(feature = "encryption")]
    encryption: Option<Secret>,
    #[cfg(any(feature = "encryption", feature = "signing"))]
    unprotected: Unprotected,
}

impl SessionsBuilder {
    pub(in crate::session) fn new(store: Store) -> Self {
        let policy = Policy {
            timeouts: Timeouts { idle: 30 * MINUTE, absolute: DAY, remember: 30 * DAY },
            max_size: 1 << 20,
            max_per_user: 1000,
            when_full: WhenFull::default(),
        };
        Self {
            store,
            policy,
            cookie: CookieSettings::default(),
            transport: Transport::default(),
            sign_in_url: None,
            import: None,
            #[cfg(feature = "events")]
            records_events: false,
            #[cfg(feature = "signing")]
            signing: None,
            #[cfg(feature = "encryption")]
            encryption: None,
            #[cfg(any(feature = "encryption", feature = "signing"))]
            unprotected: Unprotected::Refused,
        }
    }

    /// How long a session lives without being used. Default: 30 minutes.
    ///
    /// The deadline moves in steps of a sixtieth of this, so a session may end that much earlier.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.policy.timeouts.idle = timeout;
        self
    }

    /// How long a session lives at most, from its start or its last login. Default: 24 hours.
    pub fn absolute_timeout(mut self, timeout: Duration) -> Self {
        self.policy.timeouts.absolute = timeout;
        self
    }

    /// How long a [remembered](crate::Session::remember) session lives, and the most that
    /// [`set_expiry`](crate::Session::set_expiry) can ask for. It is never less than the absolute
    /// timeout. Default: 30 days.
    pub fn remember_for(mut self, duration: Duration) -> Self {
        self.policy.timeouts.remember = duration;
        self
    }

    /// The most that a session's attributes may take, in bytes of JSON. Default: 1 MiB.
    pub fn max_size(mut self, bytes: usize) -> Self {
        self.policy.max_size = bytes;
        self
    }

    /// How many sessions one user may have. Default: 1,000.
    pub fn max_per_user(mut self, sessions: usize) -> Self {
        self.policy.max_per_user = sessions;
        self
    }

    /// What a login beyond [`max_per_user`](Self::max_per_user) does. Default: evict the oldest.
    pub fn when_full(mut self, when_full: WhenFull) -> Self {
        self.policy.when_full = when_full;
        self
    }

    /// The cookie's name and attributes.
    pub fn cookie(mut self, cookie: CookieSettings) -> Self {
        self.cookie = cookie;
        self
    }

    /// Where clients keep their id. Default: in a cookie.
    pub fn transport(mut self, transport: Transport) -> Self {
        self.transport = transport;
        self
    }

    /// Makes [`SignedIn`](crate::SignedIn) send anonymous browsers to `url` with a 303. Default:
    /// it answers 401, as it always does to a client that uses a header.
    pub fn sign_in_url(mut self, url: impl Into<String>) -> Self {
        self.sign_in_url = Some(url.into());
        self
    }

    /// Takes over each session of tower-sessions when its visitor next comes. Default: none.
    pub fn import(mut self, import: Import) -> Self {
        self.import = Some(import);
        self
    }

    /// Queues an [`Event`](crate::Event) whenever a session starts, is signed in to or ends, for
    /// [`Sessions::handle_events`]. Set it on every instance. It needs Redis. Default: off.
    #[cfg(feature = "events")]
    pub fn record_events(mut self) -> Self {
        self.records_events = true;
        self
    }

    /// Signs ids (HMAC-SHA-256), so that made-up ones never reach Redis. Default: unsigned.
    ///
    /// A client whose id was signed with an [older secret](Secret::also_accept) is sent it anew.
    #[cfg(feature = "signing")]
    pub fn sign_ids(mut self, secret: Secret) -> Self {
        self.signing = Some(secret);
        self
    }

    /// Encrypts stored sessions (XChaCha20-Poly1305), each bound to its key. Default: off.
    ///
    /// A session that was encrypted with an [older secret](Secret::also_accept) is written anew
    /// when it is next used.
    #[cfg(feature = "encryption")]
    pub fn encrypt(mut self, secret: Secret) -> Self {
        self.encryption = Some(secret);
        self
    }

    /// Accepts, and upgrades, sessions from before signing or encryption was turned on. Remove it
    /// once those have expired: until then neither keeps forgeries out. Default: they are unknown.
    #[cfg(any(feature = "encryption", feature = "signing"))]
    pub fn accept_unprotected(mut self) -> Self {
        self.unprotected = Unprotected::Accepted;
        self
    }

    /// Checks the settings. An error names the one to change.
    pub fn build(self) -> Result<Sessions> {
        check(&self.policy)?;
        let sign_in_url = self.sign_in_url.map(|url| {
            let is_ascii = !url.is_empty() && url.bytes().all(|byte| byte.is_ascii_graphic());
            HeaderValue::try_from(url).ok().filter(|_| is_ascii).ok_or_else(|| {
                Error::config("sign_in_url must be a percent-encoded URL or path, such as /login")
            })
        });
        let id_codec = IdCodec::default();
        #[cfg(feature = "signing")]
        let id_codec = self
            .signing
            .map_or(Ok(id_codec), |secret| IdCodec::signing(&secret, self.unprotected))?;
        let carrier =
            IdTransport { transport: self.transport, cookie: self.cookie.build()?, id_codec };

        let mut repository = SessionRepository::new(self.store, self.policy);
        repository.import = self.import;
        #[cfg(feature = "encryption")]
        if let Some(secret) = self.encryption {
            repository.cipher =
                crate::session::RecordCipher::encrypting(&secret, self.unprotected)?;
        }
        #[cfg(feature = "events")]
        if self.records_events {
            repository.events = Some(crate::session::Recorder::new(&repository.store)?);
        }
        Ok(Sessions(Arc::new(Shared {
            repository: Arc::new(repository),
            carrier,
            sign_in_url: sign_in_url.transpose()?,
        })))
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
