//! All sessions of an app.

use std::{fmt, sync::Arc};

use http::HeaderValue;

use super::{Session, SessionLayer, SessionsBuilder, bridge::Context, transport::IdTransport};
use crate::{Device, DeviceId, Result, Store, session::SessionRepository};

/// An app's sessions: the source of the [layer](Self::layer), and the way to a user's devices.
///
/// Clones are cheap. A user is named by any text of up to 1,024 bytes, compared exactly; use the
/// same stable id as in [`Session::login`](crate::Session::login).
#[derive(Clone)]
pub struct Sessions(pub(in crate::session) Arc<Shared>);

pub(in crate::session) struct Shared {
    pub(in crate::session) repository: Arc<SessionRepository>,
    pub(in crate::session) carrier: IdTransport,
    pub(in crate::session) sign_in_url: Option<HeaderValue>,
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
    /// To test a whole router, give it `.layer(Extension(session))` in place of the session layer.
    pub fn test_session(&self) -> Session {
        Session(Context::alone(self.clone()))
    }

    /// The user's live sessions, oldest first. It reads the user's index and each session in it.
    pub async fn list(&self, user: impl fmt::Display) -> Result<Vec<Device>> {
        self.0.repository.list(&user.to_string()).await
    }

    /// Ends the user's session on `device`. Gives `false` if the user has none there, so that no
    /// one can revoke another's device.
    pub async fn revoke(&self, user: impl fmt::Display, device: DeviceId) -> Result<bool> {
        Ok(self.0.repository.revoke(&user.to_string(), |other| other == device).await? > 0)
    }

    /// Ends every session of `user` but the one on `keep`, and gives their number.
    pub async fn revoke_others(&self, user: impl fmt::Display, keep: DeviceId) -> Result<usize> {
        Box::pin(self.0.repository.revoke_except(&user.to_string(), Some(keep))).await
    }

    /// Ends every session of `user`, on every instance, and gives their number.
    ///
    /// Once it returns, no session that existed when it began works, even one that was getting a
    /// new id. After an error or a cancellation some may be left: call it again.
    pub async fn revoke_all(&self, user: impl fmt::Display) -> Result<usize> {
        Box::pin(self.0.repository.revoke_except(&user.to_string(), None)).await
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
