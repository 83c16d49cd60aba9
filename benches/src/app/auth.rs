//! An app on axum-login, whose users cost nothing to load.

use std::convert::Infallible;

use anyhow::{Result, ensure};
use axum::{
    extract::FromRequestParts,
    http::{StatusCode, request::Parts},
};
use cloakroom::axum_login::{AuthSession, AuthUser, AuthnBackend};
use serde::{Serialize, de::DeserializeOwned};

use super::adapters::Session;

#[derive(Clone, Debug)]
pub struct User(usize);

impl AuthUser for User {
    type Id = usize;

    fn id(&self) -> usize {
        self.0
    }

    fn session_auth_hash(&self) -> &[u8] {
        b"the 32 bytes of a password hash."
    }
}

#[derive(Clone)]
pub struct Users;

impl AuthnBackend for Users {
    type User = User;
    type Credentials = usize;
    type Error = Infallible;

    async fn authenticate(&self, id: usize) -> Result<Option<User>, Infallible> {
        Ok(Some(User(id)))
    }

    async fn get_user(&self, id: &usize) -> Result<Option<User>, Infallible> {
        Ok(Some(User(*id)))
    }
}

pub struct Auth(AuthSession<Users>, tower_sessions::Session);

impl FromRequestParts<()> for Auth {
    type Rejection = (StatusCode, &'static str);

    async fn from_request_parts(parts: &mut Parts, (): &()) -> Result<Self, Self::Rejection> {
        let auth = AuthSession::from_request_parts(parts, &()).await?;
        Ok(Self(auth, tower_sessions::Session::from_request_parts(parts, &()).await?))
    }
}

impl Session for Auth {
    async fn read<T: DeserializeOwned>(&self, key: &str) -> Result<T> {
        ensure!(self.0.user().await.is_some(), "no one is signed in");
        self.1.read(key).await
    }

    async fn write(&self, key: &str, value: impl Serialize + Send) -> Result<()> {
        self.1.write(key, value).await
    }

    async fn sign_in(&self, user: usize) -> Result<()> {
        Ok(self.0.login(&User(user)).await?)
    }
}
