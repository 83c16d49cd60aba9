//! What a URL and the store's settings say to connect to.

use std::{fmt, time::Duration};

use fred::types::config::{Config, Server, ServerConfig};
use url::Url;

use crate::{Error, Result};

const PARAMETERS: [&str; 4] =
    ["node", "sentinelServiceName", "sentinelUsername", "sentinelPassword"];

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub(crate) limits: Limits,
    #[cfg(feature = "tls")]
    pub(crate) tls: Option<super::tls::Tls>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub(crate) timeout: Duration,
    pub(crate) max_pending: usize,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Address {
    pub(super) host: String,
    pub(super) port: u16,
}

impl Address {
    /// An address that this server named. An empty or unknown host means its own.
    pub(super) fn sibling(&self, host: &str, port: u64) -> Option<Self> {
        let host = if matches!(host, "" | "?") { &self.host } else { host };
        Some(Self { host: host.to_owned(), port: port.try_into().ok()? })
    }

    /// The same, from `host:port`.
    pub(super) fn resolve(&self, address: &str) -> Option<Self> {
        let (host, port) = address.rsplit_once(':')?;
        self.sibling(host, port.parse().ok()?)
    }
}

impl From<&Server> for Address {
    fn from(server: &Server) -> Self {
        // A URL puts brackets around an IPv6 address, which the resolver does not take.
        Self { host: server.host.trim_matches(['[', ']']).to_owned(), port: server.port }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

/// What a server runs as, in the words of `HELLO`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    Standalone,
    Sentinel,
    Cluster,
}

/// How to connect to servers of one kind. It has no `Debug`, because it holds the password.
#[derive(Clone)]
pub(super) struct Access {
    pub(super) config: Config,
    pub(super) mode: Mode,
    pub(super) limits: Limits,
}

pub(super) enum Topology {
    Standalone,
    Sentinel { service: String, sentinels: Box<Access> },
    Cluster,
}

pub(super) struct Target {
    pub(super) topology: Topology,
    /// The servers that the URL names. There is at least one.
    pub(super) seeds: Vec<Address>,
    /// For the servers that hold data.
    pub(super) access: Access,
}

impl Target {
    /// No error repeats any part of the URL, which may hold a password anywhere if it is malformed.
    pub(super) fn parse(url: &str, settings: &Settings) -> Result<Self> {
        let limits = settings.limits;
        let bad = |why: &str| Error::config(format!("the Redis URL is not valid: {why}"));
        let url = Url::parse(url.trim()).map_err(|error| {
            bad(&format!(
                "{error}; write it as redis://user:password@host:6379, with the password percent-encoded"
            ))
        })?;
        let (base, suffix) = url.scheme().split_once('-').unwrap_or((url.scheme(), ""));
        if !matches!((base, suffix), ("redis" | "rediss", "" | "sentinel" | "cluster")) {
            return Err(bad(
                "it must start with redis://, redis-sentinel:// or redis-cluster://, or rediss for TLS",
            ));
        }
        if [url.path(), url.fragment().unwrap_or_default()].iter().any(|part| part.contains('@')) {
            return Err(bad("a /, ? or # in the password must be percent-encoded"));
        }
        // Ignored, a parameter such as `ssl=true` would leave the password in the clear.
        if url.query_pairs().any(|(name, _)| !PARAMETERS.contains(&&*name)) {
            return Err(bad(&format!(
                "its only parameters are {}, and a ? in the password must be percent-encoded",
                PARAMETERS.join(", ")
            )));
        }
        if suffix == "cluster" && !matches!(url.path(), "" | "/" | "/0") {
            return Err(Error::config(
                "Redis Cluster has no numbered databases; remove the number from the URL and use a namespace",
            ));
        }
        // Given `rediss`, fred would set up TLS its own way, or go without and only log a warning.
        let plain = format!("redis{}", &url.as_str()[base.len()..]);
        let config = Config::from_url(&plain).map_err(|_| {
            bad("it needs a host, a database number from 0 to 255 if any, node=host:port for further \
                 nodes, and sentinelServiceName=name for Sentinel")
        })?;

        let seeds: Vec<_> = config.server.hosts().iter().map(Address::from).collect();
        let config = secure(config, base, settings, &seeds)?;
        let mut access = Access { config, mode: Mode::Standalone, limits };
        let topology = match access.config.server.clone() {
            ServerConfig::Sentinel { service_name, username, password, .. } => {
                let config = Config { username, password, database: None, ..access.config.clone() };
                let sentinels = Box::new(Access { config, mode: Mode::Sentinel, limits });
                Topology::Sentinel { service: service_name, sentinels }
            }
            ServerConfig::Clustered { .. } => {
                access.mode = Mode::Cluster;
                Topology::Cluster
            }
            _ => Topology::Standalone,
        };
        Ok(Self { topology, seeds, access })
    }
}

#[cfg(feature = "tls")]
fn secure(config: Config, scheme: &str, settings: &Settings, seeds: &[Address]) -> Result<Config> {
    let tls = match (scheme, settings.tls.clone()) {
        ("rediss", tls) => Some(tls.unwrap_or_default().config(seeds)?.into()),
        (_, None) => None,
        (_, Some(_)) => {
            return Err(Error::config("the store has TLS settings; start its URL with rediss"));
        }
    };
    Ok(Config { tls, ..config })
}

#[cfg(not(feature = "tls"))]
fn secure(config: Config, scheme: &str, _: &Settings, _: &[Address]) -> Result<Config> {
    match scheme {
        "rediss" => Err(Error::config("a rediss:// URL needs cloakroom's `tls` feature")),
        _ => Ok(config),
    }
}
