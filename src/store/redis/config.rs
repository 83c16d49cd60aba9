//! The store's settings, and what they and a URL say about connecting.

use std::{sync::Arc, time::Duration};

use super::{
    credentials::{CredentialSource, Provider},
    url::{RedisUrl, Topology},
};
use crate::{Error, Result};

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub(crate) limits: Limits,
    pub(crate) credentials: Option<Provider>,
    #[cfg(feature = "tls")]
    pub(crate) tls: Option<super::tls::Tls>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub(crate) timeout: Duration,
    pub(crate) max_pending: usize,
}

impl Limits {
    /// How long a replica may take to confirm a write before it counts as lagging. It does not
    /// depend on any one caller's deadline, so that a caller in a hurry cannot write a replica off.
    pub(super) fn replica_timeout(self) -> Duration {
        (self.timeout / 2).clamp(Duration::from_millis(500), Duration::from_secs(2))
    }
}

/// What a server runs as, in the words of `HELLO`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mode {
    Standalone,
    Sentinel,
    Cluster,
}

/// How to connect to servers of one kind.
#[derive(Clone)]
pub(super) struct ConnectOptions {
    pub(super) mode: Mode,
    pub(super) credentials: CredentialSource,
    pub(super) database: Option<u8>,
    pub(super) limits: Limits,
    #[cfg(feature = "tls")]
    pub(super) tls: Option<rustls::ClientConfig>,
}

impl ConnectOptions {
    /// For the servers that hold data.
    pub(super) fn new(url: &RedisUrl, settings: &Settings) -> Result<Self> {
        #[cfg(not(feature = "tls"))]
        if url.is_secure {
            return Err(Error::config("a rediss:// URL needs cloakroom's `tls` feature"));
        }
        Ok(Self {
            mode: match url.topology {
                Topology::Cluster => Mode::Cluster,
                _ => Mode::Standalone,
            },
            credentials: match &settings.credentials {
                Some(provider) => CredentialSource::callback(provider.clone()),
                None => CredentialSource::Fixed(url.credentials.clone().map(Arc::new)),
            },
            database: url.database.filter(|number| *number != 0),
            limits: settings.limits,
            #[cfg(feature = "tls")]
            tls: match (url.is_secure, settings.tls.clone()) {
                (true, tls) => Some(
                    tls.unwrap_or_default()
                        .config(url.seeds.iter().filter_map(|seed| seed.host()))?,
                ),
                (false, None) => None,
                (false, Some(_)) => {
                    return Err(Error::config(
                        "the store has TLS settings; start its URL with rediss",
                    ));
                }
            },
        })
    }
}
