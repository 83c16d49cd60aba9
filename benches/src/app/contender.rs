//! Each contender, set up as its documentation shows.

use std::{fmt, net::Ipv4Addr, time::Duration};

use anyhow::Result;
use axum::{Router, serve::ListenerExt};
use axum_session::{SessionConfig, SessionLayer, SessionStore};
use axum_session_redispool::{SessionRedisPool, SessionRedisSession};
use cloakroom::{Secret, Sessions, Store, Tls, axum_login::AuthManagerLayerBuilder};
use fred::prelude::{Builder, ClientLike, Config, Pool};
use redis_pool::RedisPool;
use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, pem::PemObject},
};
use serde::{Deserialize, Serialize};
use tokio::net::TcpListener;
use tower_sessions::{Expiry, SessionManagerLayer, cookie::Key};
use tower_sessions_redis_store::RedisStore;

use super::{
    Accounts,
    adapters::NoSession,
    auth::{Auth, Users},
    handlers::routes,
};
use crate::data::Shape;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
pub enum Contender {
    Bare,
    Tower,
    TowerFixed,
    AxumSession,
    AxumSessionShared,
    Cloakroom,
    Bridge,
}

impl fmt::Display for Contender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Bare => "axum alone",
            Self::Tower => "tower-sessions",
            Self::TowerFixed => "tower-sessions, no sliding",
            Self::AxumSession => "axum_session, reading its local copy",
            Self::AxumSessionShared => "axum_session, no local copy",
            Self::Cloakroom => "cloakroom",
            Self::Bridge => "cloakroom, `tower_sessions::Session`",
        })
    }
}

#[derive(Serialize, Deserialize)]
pub struct Settings {
    pub contender: Contender,
    pub redis_url: String,
    pub idle_timeout: Duration,
    pub shape: Shape,
    pub accounts: Accounts,
    pub setup: Setup,
    pub certificate: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Setup {
    Plain,
    /// Signed ids and, where the contender has that, encrypted sessions.
    Protected,
    /// Every request loads its user through axum-login.
    AxumLogin,
}

pub async fn serve(settings: Settings) -> Result<()> {
    let router = router(&settings).await?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    println!("{}", listener.local_addr()?.port());
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    // Served directly, a router would be rebuilt for each connection.
    Ok(axum::serve(listener, router.into_make_service()).await?)
}

async fn router(settings: &Settings) -> Result<Router> {
    let Settings { contender, redis_url, idle_timeout, setup, certificate, .. } = settings;
    Ok(match contender {
        Contender::Bare => routes::<NoSession>(settings),
        Contender::Tower | Contender::TowerFixed => {
            let layer = SessionManagerLayer::new(RedisStore::new(
                fred_pool(redis_url, 6, certificate.as_deref()).await?,
            ))
            .with_expiry(Expiry::OnInactivity((*idle_timeout).try_into()?))
            .with_always_save(*contender == Contender::Tower);
            let plain = routes::<tower_sessions::Session>(settings);
            match setup {
                Setup::Plain => plain.layer(layer),
                Setup::Protected => plain.layer(layer.with_signed(Key::from(&[7; 64]))),
                Setup::AxumLogin => routes::<Auth>(settings)
                    .layer(AuthManagerLayerBuilder::new(Users, layer).build()),
            }
        }
        Contender::AxumSession | Contender::AxumSessionShared => {
            // In its favour, it slides as seldom as cloakroom does, and never waits to connect.
            let mut config = SessionConfig::default()
                .with_lifetime((*idle_timeout).try_into()?)
                .with_db_update_interval((*idle_timeout / 60).try_into()?);
            if *contender == Contender::AxumSessionShared {
                config = config.with_memory_lifetime(Duration::ZERO.try_into()?);
            }
            let pool = RedisPool::new(redis::Client::open(redis_url.as_str())?, 64, None);
            let store = SessionStore::new(Some(SessionRedisPool::from(pool)), config).await?;
            routes::<SessionRedisSession>(settings).layer(SessionLayer::new(store))
        }
        Contender::Cloakroom | Contender::Bridge => {
            let mut store = Store::builder();
            if let Some(pem) = certificate {
                store = store.tls(Tls::new().ca(pem.as_str()));
            }
            let mut sessions =
                Sessions::builder(store.connect(redis_url).await?).idle_timeout(*idle_timeout);
            if *setup == Setup::Protected {
                let secret = Secret::new([7; 64])?;
                sessions = sessions.sign_ids(secret.clone()).encrypt(secret);
            }
            let sessions = sessions.build()?;
            if *setup == Setup::AxumLogin {
                return Ok(routes::<Auth>(settings).layer(sessions.auth_layer(Users)));
            }
            let routes = match contender {
                Contender::Bridge => routes::<tower_sessions::Session>(settings),
                _ => routes::<cloakroom::Session>(settings),
            };
            routes.layer(sessions.layer())
        }
    })
}

/// fred with its defaults, and `TCP_NODELAY` as on cloakroom's connections.
pub async fn fred_pool(url: &str, size: usize, certificate: Option<&str>) -> Result<Pool> {
    let mut config = Config::from_url(&url.replace("rediss:", "redis:"))?;
    if let Some(pem) = certificate {
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(pem.as_bytes())?)?;
        let tls = ClientConfig::builder_with_provider(
            rustls::crypto::aws_lc_rs::default_provider().into(),
        );
        config.tls = Some(
            tls.with_safe_default_protocol_versions()?
                .with_root_certificates(roots)
                .with_no_client_auth()
                .into(),
        );
    }
    let pool = Builder::from_config(config)
        .with_connection_config(|config| config.tcp.nodelay = Some(true))
        .build_pool(size)?;
    pool.init().await?;
    Ok(pool)
}
