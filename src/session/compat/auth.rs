//! axum-login on top of the session layer.

use std::fmt;

use axum_login::{AuthManager, AuthnBackend};
use tower_layer::Layer;
use tower_sessions::session::Record;

use super::bridge::Context;
use crate::{
    Error, ErrorKind, Result,
    session::{
        compat::axum_login::{KEY, user_in},
        login::LoginKind,
        record::Attributes,
    },
};
use crate::{SessionLayer, SessionService, Sessions};

/// The session layer and axum-login's in one. Make it with [`Sessions::auth_layer`].
#[derive(Clone)]
pub struct AuthLayer<Backend> {
    sessions: SessionLayer,
    backend: Backend,
}

impl Sessions {
    /// Takes the place of both [`layer`](Self::layer) and axum-login's `AuthManagerLayer`.
    ///
    /// When axum-login's `login` changes the user, it then also does what
    /// [`Session::login`](crate::Session::login) does, with the user's id as text, so its users
    /// can be listed and revoked.
    pub fn auth_layer<Backend: AuthnBackend>(&self, backend: Backend) -> AuthLayer<Backend> {
        AuthLayer { sessions: self.layer(), backend }
    }
}

impl<S, Backend: AuthnBackend> Layer<S> for AuthLayer<Backend> {
    type Service = SessionService<AuthManager<S, Backend>>;

    fn layer(&self, inner: S) -> Self::Service {
        self.sessions.layer(AuthManager::new(inner, self.backend.clone(), KEY))
    }
}

impl<Backend> fmt::Debug for AuthLayer<Backend> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AuthLayer").field("sessions", &self.sessions).finish_non_exhaustive()
    }
}

impl Context {
    pub(super) async fn has_axum_login(&self) -> Result<bool> {
        self.request.get(KEY, |data| Ok(data.is_some())).await
    }

    /// Signs in or out if axum-login's attribute is among those `edited` since the record loaded
    /// `before`. Gives whether that has dropped the stored attributes.
    pub(super) async fn follow_axum_login(
        &self,
        before: &Attributes,
        record: &Record,
        edited: Vec<&str>,
    ) -> Result<bool> {
        if !edited.contains(&KEY) {
            return Ok(false);
        }
        let Some(user) = record.data.get(KEY).and_then(user_in) else {
            return self.request.writer().await.logout().await.map(|()| true);
        };
        let known = self.request.live().await?.and_then(|loaded| loaded.record.user.clone());
        let is_switch = known.is_some_and(|known| known != user);
        // The record has shown the old user's values all along, and a new one may be built on them.
        let is_shared = |name: &&str| {
            *name != KEY && before.get(name).is_some() && record.data.contains_key(*name)
        };
        if is_switch && let Some(name) = edited.into_iter().find(is_shared) {
            return Err(Error::new(
                ErrorKind::SessionEnded,
                format!(
                    "the request switched user and changed the old user's attribute {name:?}; call logout() before login()"
                ),
            ));
        }
        self.request.writer().await.login(&user, LoginKind::SignIn).await.map(|_| is_switch)
    }
}
