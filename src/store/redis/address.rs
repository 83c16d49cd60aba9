//! Where a server listens.

use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Address {
    Tcp { host: String, port: u16 },
    Unix(String),
}

impl Address {
    pub(super) fn tcp(host: &str, port: u16) -> Self {
        // A URL puts brackets around an IPv6 address, which the resolver does not take.
        Self::Tcp { host: host.trim_matches(['[', ']']).to_owned(), port }
    }

    pub(super) fn host(&self) -> Option<&str> {
        match self {
            Self::Tcp { host, .. } => Some(host),
            Self::Unix(_) => None,
        }
    }

    /// An address that this server named. An empty host means its own, and `?` an unknown one.
    pub(super) fn peer(&self, host: &str, port: u64) -> Option<Self> {
        let host = match host {
            "" => self.host()?,
            "?" => return None,
            host => host,
        };
        Some(Self::tcp(host, port.try_into().ok()?))
    }

    /// The same, from `host:port`.
    pub(super) fn parse_peer(&self, address: &str) -> Option<Self> {
        let (host, port) = address.rsplit_once(':')?;
        self.peer(host, port.parse().ok()?)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp { host, port } if host.contains(':') => write!(f, "[{host}]:{port}"),
            Self::Tcp { host, port } => write!(f, "{host}:{port}"),
            Self::Unix(path) => f.write_str(path),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_empty_host_is_the_servers_own_and_a_question_mark_is_unknown() {
        let server = Address::tcp("redis", 1);
        assert_eq!(server.parse_peer(":2"), Some(Address::tcp("redis", 2)));
        assert_eq!(server.parse_peer("::1:2"), Some(Address::tcp("[::1]", 2)));
        assert_eq!(server.parse_peer("?:2"), None);
    }
}
