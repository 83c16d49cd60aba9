//! A small app on cloakroom that is called in-process.

use anyhow::{Result, ensure};
use axum::{Router, body::Body, extract::Path, http::Request, routing::get};
use cloakroom::{Session, Sessions, SignedIn};
use tower_service::Service;

use crate::data;

#[derive(Clone)]
pub struct Site {
    pub sessions: Sessions,
    router: Router,
}

impl Site {
    /// A login stores `size` random characters.
    pub fn new(sessions: Sessions, size: usize) -> Self {
        let bulk = std::sync::Arc::<str>::from(data::token(size));
        let login = move |Path(user): Path<usize>, session: Session| async move {
            session.get::<u8>("visits").await?;
            session.insert("bulk", &*bulk).await?;
            session.login(user).await
        };
        let router = Router::new()
            .route("/login/{user}", get(login))
            .route("/user", get(async |_: SignedIn| ()))
            .route("/write", get(async |session: Session| session.insert("visits", 1).await))
            .route("/cycle", get(async |session: Session| session.cycle_id().await))
            .route("/again", get(async |session: Session| session.reauthenticated().await))
            .route("/logout", get(async |session: Session| session.logout().await));
        Self { router: router.layer(sessions.layer()).with_state(()), sessions }
    }

    /// Sends a request with this session id, and gives the id that the client then holds.
    pub async fn get(&self, path: &str, id: &str) -> Result<String> {
        let request = Request::get(path).header("cookie", format!("__Host-session={id}"));
        let response = self.router.clone().call(request.body(Body::empty())?).await?;
        ensure!(response.status() == 200, "{path} answered {}", response.status());
        let cookie =
            response.headers().get("set-cookie").map(|field| field.to_str()).transpose()?;
        Ok(cookie.and_then(|cookie| cookie.split(['=', ';']).nth(1)).unwrap_or(id).to_owned())
    }

    pub async fn sign_in(&self, user: usize) -> Result<String> {
        self.get(&format!("/login/{user}"), "").await
    }
}
