//! All sessions of an app.

use std::{fmt, sync::Arc};

use futures_util::future::join;
use serde::{Serialize, de::DeserializeOwned};

use super::{
    Context, Session, SessionLayer, SessionsBuilder, response::ErrorRenderer,
    transport::IdTransport,
};
use crate::{
    Device, DeviceId, Result, SessionView, Store,
    session::{
        compat::import,
        index::members,
        policy::check_user,
        record::{Record, update_attribute},
        repository::SessionRepository,
        request::{Delivery, PresentedIds},
        revocation::{self, Devices},
    },
};

/// An app's sessions: the source of the [layer](Self::layer), and the way to a user's devices.
///
/// Clones are cheap. A user is named by any text of up to 1,024 bytes, compared exactly; use the
/// same stable id as in [`Session::login`](crate::Session::login).
///
/// ```
/// use axum::{Router, extract::State, routing::post};
/// use cloakroom::{Sessions, SignedIn, Store};
///
/// async fn sign_out_everywhere(me: SignedIn, State(sessions): State<Sessions>) -> cloakroom::Result<()> {
///     sessions.revoke_all(me.user()).await.map(drop)
/// }
///
/// let sessions = Sessions::builder(Store::memory()).build()?;
/// let app: Router = Router::new()
///     .route("/sign-out-everywhere", post(sign_out_everywhere))
///     .layer(sessions.layer())
///     .with_state(sessions);
/// # Ok::<_, cloakroom::Error>(())
/// ```
#[derive(Clone)]
pub struct Sessions(pub(in crate::session) Arc<Shared>);

pub(in crate::session) struct Shared {
    pub(in crate::session) repository: Arc<SessionRepository>,
    pub(in crate::session) transport: IdTransport,
    pub(in crate::session) sign_in_url: Option<String>,
    pub(super) renderer: Option<ErrorRenderer>,
}

impl Sessions {
    /// Starts configuring sessions that are kept in `store`.
    pub fn builder(store: Store) -> SessionsBuilder {
        SessionsBuilder::new(store)
    }

    /// The layer that gives each request its [`Session`](crate::Session).
    pub fn layer(&self) -> SessionLayer {
        SessionLayer(self.clone())
    }

    /// An empty session that belongs to no request, to call a handler with in a test.
    ///
    /// ```
    /// # use cloakroom::{Session, Sessions, SignedIn, Store};
    /// async fn greet(me: SignedIn, session: Session) -> cloakroom::Result<String> {
    ///     let items = session.get::<u32>("items").await?.unwrap_or(0);
    ///     Ok(format!("{} has {items} items", me.user()))
    /// }
    ///
    /// # #[tokio::main] async fn main() -> cloakroom::Result<()> {
    /// let session = Sessions::builder(Store::memory()).build()?.test_session();
    /// session.login("ada").await?;
    /// session.insert("items", 3).await?;
    ///
    /// let me = session.signed_in().await?.unwrap();
    /// assert_eq!(greet(me, session).await?, "ada has 3 items");
    /// # Ok(()) }
    /// ```
    ///
    /// To test a whole router, wrap it in `.layer(Extension(session))`. A [`layer`](Self::layer) or
    /// `auth_layer` of these sessions inside then serves that session in place of the cookie's, to
    /// `tower_sessions::Session` and axum-login too.
    pub fn test_session(&self) -> Session {
        Session(Arc::new(Context::alone(self.clone(), PresentedIds::new(), Delivery::Immediate)))
    }

    /// The user's live sessions, oldest first. It reads the user's index and each session in it.
    pub async fn list(&self, user: impl fmt::Display) -> Result<Vec<Device>> {
        members::list(&self.0.repository, &user.to_string()).await
    }

    /// Ends the user's session on `device`. Gives `false` if the user has none there, so that no
    /// one can revoke another's device.
    pub async fn revoke(&self, user: impl fmt::Display, device: DeviceId) -> Result<bool> {
        Ok(self.revoke_devices(user.to_string(), Devices::Only(device)).await? > 0)
    }

    /// Ends every session of `user` but the one on `keep`, and gives their number.
    pub async fn revoke_others(&self, user: impl fmt::Display, keep: DeviceId) -> Result<usize> {
        self.revoke_devices(user.to_string(), Devices::AllBut(keep)).await
    }

    /// Ends every session of `user`, on every instance, and gives their number.
    ///
    /// Once it returns, no session that existed when it began works, even one that was getting a
    /// new id. After an error or a cancellation some may be left: call it again.
    pub async fn revoke_all(&self, user: impl fmt::Display) -> Result<usize> {
        self.revoke_devices(user.to_string(), Devices::All).await
    }

    async fn revoke_devices(&self, user: String, devices: Devices) -> Result<usize> {
        let sessions = &self.0.repository;
        check_user(&user)?;
        let unowned = async {
            match devices {
                Devices::Only(_) => Ok(()),
                Devices::AllBut(keep) => import::revoke_unowned(sessions, Some(keep)).await,
                Devices::All => import::revoke_unowned(sessions, None).await,
            }
        };
        let (revoked, unowned) =
            Box::pin(join(revocation::revoke(sessions, &user, devices), unowned)).await;
        unowned.and(revoked)
    }

    /// Ends every session that passes `test`, signed in or not, and gives their number.
    ///
    /// It walks all keys with `SCAN`, a page at a time, and reads each session, so it is for
    /// operators and jobs. A session that starts meanwhile may be missed. It is safe to call again
    /// after an error.
    ///
    /// Sessions that wait in an [`Import`](crate::Import)'s store cannot be tested, so all of those
    /// end too.
    ///
    /// ```
    /// # async fn close(sessions: cloakroom::Sessions) -> cloakroom::Result<()> {
    /// let ended = sessions
    ///     .revoke_where(|session| session.user().is_some_and(|user| user.starts_with("acme/")))
    ///     .await?;
    /// # Ok(()) }
    /// ```
    pub async fn revoke_where(
        &self,
        test: impl Fn(&SessionView<'_>) -> bool + Sync,
    ) -> Result<usize> {
        Box::pin(import::block_everyone(&self.0.repository)).await?;
        Box::pin(revocation::revoke_where(&self.0.repository, &test)).await
    }

    /// Does what [`Session::update`] does in every session of `user`, and gives their number.
    ///
    /// Change the app's own record first, so that a login that this call misses reads the new value
    /// from there. After an error, some sessions may have been changed and others not.
    pub async fn update_all<T>(
        &self,
        user: impl fmt::Display,
        key: &str,
        change: impl Fn(Option<T>) -> T + Sync,
    ) -> Result<usize>
    where
        T: Serialize + DeserializeOwned,
    {
        let update = |record: &mut Record| {
            let (after, _) = update_attribute(key, record.attributes.get(key), &change)?;
            record.attributes = record.attributes.with([(key, Some(after.borrowed()))]);
            Ok(())
        };
        Box::pin(members::update(&self.0.repository, &user.to_string(), &update)).await
    }

    /// The session with this id, as a client sends it in the cookie or header, for code that has no
    /// HTTP request. It gives `None` if the id opens none.
    ///
    /// It behaves as a `Session` does after its response: each call looks at the store, writes are
    /// stored at once, and only a write or [`keep_alive`](Session::keep_alive) counts as activity.
    pub async fn open(&self, id: &str) -> Result<Option<Session>> {
        let presented = self.0.transport.ids([id.trim().as_bytes()]);
        let context = Arc::new(Context::alone(self.clone(), presented, Delivery::WithResponse));
        context.request.detach();
        Ok(context.request.live().await?.map(|_| Session(context.clone())))
    }

    /// Runs `handler` on session events until `shutdown` resolves. Run it on any number of
    /// instances: each event goes to one of them, at least once and in no fixed order.
    ///
    /// An event whose handler fails, panics or takes more than five minutes is tried again, with
    /// backoff, until it succeeds. The call fails only if
    /// [`record_events`](crate::SessionsBuilder::record_events) is not set.
    #[cfg(feature = "events")]
    pub fn handle_events<H, F, E, S>(
        &self,
        handler: H,
        shutdown: S,
    ) -> impl Future<Output = Result<()>> + use<H, F, E, S>
    where
        H: Fn(crate::Event) -> F + Send + Sync + 'static,
        F: Future<Output = Result<(), E>> + Send + 'static,
        E: fmt::Display + 'static,
        S: Future<Output = ()>,
    {
        crate::session::events::handle(self.0.repository.clone(), handler, shutdown)
    }

    /// How many of the user's sessions are corrupt or encrypted with an unknown secret.
    /// [`list`](Self::list) leaves those out, and a revocation ends them without counting them.
    #[cfg(feature = "cli")]
    pub async fn unreadable(&self, user: &str) -> Result<usize> {
        members::count_unreadable(&self.0.repository, user).await
    }

    #[allow(dead_code, reason = "only the admission layer asks")]
    pub(crate) fn store_and_idle_timeout(&self) -> (Store, std::time::Duration) {
        (self.0.repository.store.clone(), self.0.repository.policy.timeouts.idle)
    }
}

impl fmt::Debug for Sessions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let repository = &self.0.repository;
        f.debug_struct("Sessions")
            .field("store", &repository.store)
            .field("policy", &repository.policy)
            .finish_non_exhaustive()
    }
}
