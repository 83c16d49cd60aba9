//! User names and passwords, fixed or fetched from the app as they expire.

use std::{error::Error as StdError, fmt, sync::Arc, time::Duration};

use futures_util::{FutureExt, TryFutureExt, future::BoxFuture};
use tokio::{
    sync::Mutex,
    time::{Instant, timeout},
};
use tokio_util::task::AbortOnDropHandle;
use zeroize::Zeroizing;

use super::handshake::ConnectError;
use crate::outage::OutageLog;

/// How long a callback's answer is used, unless it expires sooner.
const REFRESH_AFTER: Duration = Duration::from_secs(60);
/// The shortest time between two calls, however often connections fail.
const RETRY_AFTER: Duration = Duration::from_millis(500);
const CALLBACK_TIMEOUT: Duration = Duration::from_secs(10);

type BoxError = Box<dyn StdError + Send + Sync>;

/// What a [credentials callback](crate::StoreBuilder::credentials) signs in to Redis with.
///
/// ```
/// use std::time::Duration;
///
/// let token = String::from("a token from your cloud's SDK");
/// let credentials = cloakroom::Credentials::new("app", token).expires_in(Duration::from_secs(900));
/// assert_eq!(format!("{credentials:?}"), "Credentials(..)");
/// ```
#[derive(Clone)]
#[must_use]
pub struct Credentials {
    pub(super) username: Option<String>,
    pub(super) password: Zeroizing<String>,
    refresh_after: Duration,
}

impl Credentials {
    /// A user, and its password or token.
    pub fn new(username: impl Into<String>, password: impl Into<String>) -> Self {
        Self { username: Some(username.into()), ..Self::password(password) }
    }

    /// A password or token for the default user.
    pub fn password(password: impl Into<String>) -> Self {
        let password = Zeroizing::new(password.into());
        Self { username: None, password, refresh_after: REFRESH_AFTER }
    }

    /// Has the callback asked again after half this time, if that is sooner than the usual minute.
    pub fn expires_in(self, lifetime: Duration) -> Self {
        Self { refresh_after: (lifetime / 2).clamp(RETRY_AFTER, REFRESH_AFTER), ..self }
    }
}

impl PartialEq for Credentials {
    fn eq(&self, other: &Self) -> bool {
        (&self.username, &self.password) == (&other.username, &other.password)
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Credentials(..)")
    }
}

/// The app's callback.
#[derive(Clone)]
pub(crate) struct Provider(
    Arc<dyn Fn() -> BoxFuture<'static, Result<Credentials, BoxError>> + Send + Sync>,
);

impl Provider {
    pub(crate) fn new<F, E>(fetch: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Credentials, E>> + Send + 'static,
        E: Into<BoxError>,
    {
        Self(Arc::new(move || fetch().map_err(|error| error.into()).boxed()))
    }

    /// Calls it in a task of its own, so that a panic in it takes no connection down.
    async fn fetch(&self) -> Result<Credentials, BoxError> {
        let fetch = self.0.clone();
        let task = AbortOnDropHandle::new(tokio::spawn(async move { fetch().await }));
        timeout(CALLBACK_TIMEOUT, task).await??
    }
}

impl fmt::Debug for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Provider(..)")
    }
}

#[derive(Clone)]
pub(super) enum CredentialSource {
    Fixed(Option<Arc<Credentials>>),
    Callback(Arc<Callback>),
}

pub(super) struct Callback {
    provider: Provider,
    /// Locked during a call, so that connections share it.
    last: Mutex<Option<Answer>>,
    log: OutageLog,
}

struct Answer {
    credentials: Result<Arc<Credentials>, ConnectError>,
    given_at: Instant,
    good_for: Duration,
}

impl CredentialSource {
    pub(super) fn callback(provider: Provider) -> Self {
        let (last, log) = Default::default();
        Self::Callback(Arc::new(Callback { provider, last, log }))
    }

    pub(super) async fn get(&self) -> Result<Option<Arc<Credentials>>, ConnectError> {
        match self {
            Self::Fixed(credentials) => Ok(credentials.clone()),
            Self::Callback(callback) => callback.get().await.map(Some),
        }
    }

    /// Takes in that Redis refused what [`get`](Self::get) gave. Gives whether to try again.
    pub(super) async fn expire(&self) -> bool {
        let Self::Callback(callback) = self else { return false };
        callback.last.lock().await.iter_mut().for_each(|answer| answer.good_for = RETRY_AFTER);
        true
    }
}

impl Callback {
    async fn get(&self) -> Result<Arc<Credentials>, ConnectError> {
        let mut last = self.last.lock().await;
        if let Some(answer) = last.as_ref().filter(|last| last.given_at.elapsed() < last.good_for) {
            return answer.credentials.clone();
        }
        let (credentials, good_for) = match self.provider.fetch().await {
            Ok(credentials) => {
                let good_for = credentials.refresh_after;
                (Ok(Arc::new(credentials)), good_for)
            }
            Err(error) => {
                self.log.failed(|| tracing::warn!(%error, "cannot get credentials for Redis"));
                // The last ones may well still work.
                let earlier = last.take().and_then(|last| last.credentials.ok());
                (earlier.ok_or(ConnectError::Callback(error.into())), RETRY_AFTER)
            }
        };
        last.insert(Answer { credentials, given_at: Instant::now(), good_for }).credentials.clone()
    }
}
