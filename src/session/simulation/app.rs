//! The app that is simulated.

use std::convert::Infallible;

use axum::{Json, Router, extract::Path, http::StatusCode, routing::get};
use axum_login::{AuthSession, AuthUser, AuthnBackend};
use serde::{Deserialize, Serialize};

use crate::{DeviceId, Result, Session, Sessions};

/// The interface that a login goes through.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Via {
    Native,
    /// `cycle_id`, and then an attribute.
    Tower,
    AxumLogin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Action {
    View,
    Add(u32),
    Login(&'static str, Via),
    Reauthenticate,
    Cycle,
    Logout,
}

impl Action {
    pub(super) fn path(self) -> String {
        match self {
            Self::Add(item) => format!("/Add/{item}"),
            Self::Login(user, via) => format!("/{via:?}/{user}"),
            other => format!("/{other:?}"),
        }
    }
}

/// What a request sees of its session.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct View {
    pub(super) user: Option<String>,
    /// Each login stores its user's name here, so it stands for all that a login adds.
    pub(super) secret: Option<String>,
    pub(super) cart: Vec<u32>,
    pub(super) device: Option<DeviceId>,
}

pub(super) async fn add(session: &Session, item: u32) -> Result<()> {
    let push = |cart: Option<Vec<u32>>| [cart.unwrap_or_default(), vec![item]].concat();
    session.update("cart", push).await.map(drop)
}

pub(super) fn router(sessions: &Sessions) -> Router {
    let view = async |session: Session| -> Result<_> {
        let (user, device) = (session.user().await?, session.device().await?);
        let cart = session.get("cart").await?.unwrap_or_default();
        Ok(Json(View { user, secret: session.get("secret").await?, cart, device }))
    };
    let native = async |session: Session, Path(user): Path<String>| {
        session.login(&user).await?;
        // A handler may wait for something else after its login, and be dropped there.
        tokio::task::yield_now().await;
        Ok::<_, crate::Error>(())
    };
    let with_secret = async move |session: Session, Path(user): Path<String>| {
        session.insert("secret", &user).await?;
        native(session, Path(user)).await
    };
    let tower = async |session: tower_sessions::Session, Path(user): Path<String>| {
        session.cycle_id().await.or(Err(StatusCode::INTERNAL_SERVER_ERROR))?;
        session.insert("secret", user).await.or(Err(StatusCode::INTERNAL_SERVER_ERROR))
    };
    let axum_login = async |auth: AuthSession<Everyone>,
                            session: tower_sessions::Session,
                            Path(user): Path<String>| {
        auth.login(&User(user.clone())).await.or(Err(StatusCode::INTERNAL_SERVER_ERROR))?;
        session
            .insert(&format!("greeted {user}"), true)
            .await
            .or(Err(StatusCode::INTERNAL_SERVER_ERROR))
    };
    let plain = Router::new()
        .route("/View", get(view))
        .route("/Add/{item}", get(async |session: Session, Path(item)| add(&session, item).await))
        .route("/Native/{user}", get(with_secret))
        .route("/Tower/{user}", get(tower))
        .route("/Reauthenticate", get(async |session: Session| session.reauthenticated().await))
        .route("/Cycle", get(async |session: Session| session.cycle_id().await))
        .route("/Logout", get(async |session: Session| session.logout().await))
        .layer(sessions.layer());
    plain.merge(
        Router::new()
            .route("/AxumLogin/{user}", get(axum_login))
            .layer(sessions.auth_layer(Everyone)),
    )
}

#[derive(Clone, Debug)]
struct User(String);

impl AuthUser for User {
    type Id = String;

    fn id(&self) -> String {
        self.0.clone()
    }

    fn session_auth_hash(&self) -> &[u8] {
        b"hash"
    }
}

#[derive(Clone)]
struct Everyone;

impl AuthnBackend for Everyone {
    type User = User;
    type Credentials = String;
    type Error = Infallible;

    async fn authenticate(&self, name: String) -> Result<Option<User>, Infallible> {
        Ok(Some(User(name)))
    }

    async fn get_user(&self, name: &String) -> Result<Option<User>, Infallible> {
        Ok(Some(User(name.clone())))
    }
}
