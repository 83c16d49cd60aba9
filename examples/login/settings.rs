//! What the arguments and the environment ask for.

use std::{env, error::Error};

use cloakroom::{Secret, Store};

use crate::browser::Scheme;

pub struct Settings {
    pub addresses: Vec<String>,
    pub name: Option<String>,
    pub store: Store,
    pub secret: Secret,
    pub scheme: Scheme,
    pub proxies: Vec<String>,
}

impl Settings {
    pub async fn read() -> Result<Self, Box<dyn Error>> {
        let mut addresses: Vec<String> = env::args().skip(1).collect();
        // Only the demo on loopback may make up a secret and assume plain HTTP.
        let is_demo = addresses.is_empty();
        if is_demo {
            addresses = vec!["127.0.0.1:3000".into(), "127.0.0.1:3001".into()];
        }
        let secret = match var("SECRET") {
            Some(secret) => Secret::new(secret)?,
            None if is_demo => Secret::new(rand::random::<[u8; 32]>())?,
            None => Err("give all instances the same SECRET, as from `openssl rand -hex 32`")?,
        };
        let is_plain = is_demo || var("ALLOW_PLAIN_HTTP").is_some_and(|value| value == "1");
        let scheme = if is_plain { Scheme::PlainHttp } else { Scheme::Https };
        let store = match var("REDIS_URL") {
            Some(url) => Store::connect(url).await?,
            None => {
                tracing::info!("sessions are kept in memory; set REDIS_URL to keep them in Redis");
                Store::memory()
            }
        };
        let proxies = var("TRUSTED_PROXIES").unwrap_or_default();
        let proxies = proxies.split_terminator(',').map(|range| range.trim().into()).collect();
        Ok(Self { addresses, name: var("INSTANCE"), store, secret, scheme, proxies })
    }
}

fn var(name: &str) -> Option<String> {
    env::var_os(name).map(|value| value.to_string_lossy().into())
}
