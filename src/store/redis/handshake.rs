//! Judging a new connection, and saying in the user's terms why it cannot be used.

use std::sync::Arc;

use super::{
    command::Reply,
    config::Mode,
    fault::{Fault, Reason, without_arguments},
};

/// `SET .. PXAT` came with this version.
const OLDEST_VERSION: [u32; 2] = [6, 2];

/// Each message completes "Redis at host:port …".
#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum ConnectError {
    #[error("cannot be reached: {0}")]
    Io(String),
    #[error("did not answer in time")]
    Silent,
    #[error("refused a new connection: {0}")]
    Refused(String),
    #[error("is a replica, not a master")]
    Replica,
    #[error("cannot be signed in to, because the credentials callback failed")]
    Callback(#[source] Arc<dyn std::error::Error + Send + Sync>),
    #[error("refused the user name or password: {0}")]
    Password(String),
    #[error("is too old ({0}); cloakroom needs 6.2 or newer")]
    TooOld(String),
    #[error(
        "is too old (before 6.0), or is a proxy that lacks HELLO; cloakroom needs 6.2 or newer"
    )]
    NoHello,
    #[error("is {}", match .0 {
        Mode::Cluster => "a Cluster node; use a redis-cluster:// URL",
        Mode::Sentinel => "a Sentinel; use a redis-sentinel:// URL",
        Mode::Standalone => "a standalone server; use a redis:// URL",
    })]
    WrongMode(Mode),
    #[error(
        "has no database with the number in the URL; \
         if it is a Cluster node, remove the number and use a namespace"
    )]
    NoDatabase,
    #[error(
        "has a certificate for another host name: {0}; \
         if it names no host, give it with Tls::pinned_certificate"
    )]
    WrongName(String),
    #[error(
        "has a certificate that is not trusted: {0}; give your own authority with Tls::ca, \
         or a self-signed certificate with Tls::pinned_certificate"
    )]
    Untrusted(String),
}

impl ConnectError {
    /// Explains a connection that ended before `HELLO` was answered, from the client's words.
    pub(super) fn from_details(details: &str) -> Self {
        let details = without_arguments(details).to_owned();
        let says = |words: &[&str]| words.iter().any(|word| details.contains(word));
        if says(&["WRONGPASS", "NOAUTH"]) {
            Self::Password(details)
        } else if says(&["SELECT is not allowed", "DB index is out of range"]) {
            Self::NoDatabase
        } else if says(&["NotValidForName"]) {
            Self::WrongName(details)
        } else if says(&["InvalidCertificate"]) {
            Self::Untrusted(details)
        } else if says(&["closed", "reset", "Alert", "pipe", "Eof"]) {
            Self::Io(format!(
                "{details}; does it expect TLS (rediss://) or a client certificate, \
                 or is it a proxy that lacks HELLO, such as twemproxy?"
            ))
        } else {
            Self::Io(details)
        }
    }

    /// Whether only a change of settings helps.
    pub(super) fn is_misconfiguration(&self) -> bool {
        !matches!(
            self,
            Self::Io(_) | Self::Silent | Self::Refused(_) | Self::Replica | Self::Callback(_)
        )
    }
}

impl From<Fault> for ConnectError {
    /// For a command that is part of connecting.
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Unreachable(error) => error,
            Fault::Refused(refusal) => Self::Refused(refusal.to_string()),
            Fault::Demoted => Self::Replica,
            Fault::Silent => Self::Silent,
            Fault::Broken => Self::from_details("the connection closed"),
            fault => Self::Refused(fault.to_string()),
        }
    }
}

/// Checks the answer to `HELLO`, which unlike `INFO` needs no permission.
pub(super) fn check(hello: Result<Reply, Fault>, expected: Mode) -> Result<(), ConnectError> {
    let hello = hello.map_err(|fault| match fault.reason() {
        Some(Reason::Other) => ConnectError::NoHello,
        _ => fault.into(),
    })?;
    let field = |name| hello.field(name).and_then(Reply::text).unwrap_or_default();
    let version = field("version").split('.').map(|part| part.parse().unwrap_or(0));
    if version.lt(OLDEST_VERSION) {
        return Err(ConnectError::TooOld(field("version").to_owned()));
    }
    match field("mode") {
        "cluster" if expected == Mode::Cluster => Ok(()),
        "cluster" => Err(ConnectError::WrongMode(Mode::Cluster)),
        "sentinel" if expected == Mode::Sentinel => Ok(()),
        "sentinel" => Err(ConnectError::WrongMode(Mode::Sentinel)),
        _ if expected != Mode::Standalone => Err(ConnectError::WrongMode(Mode::Standalone)),
        _ if says_replica(&hello) => Err(ConnectError::Replica),
        _ => Ok(()),
    }
}

pub(super) fn says_replica(hello: &Reply) -> bool {
    matches!(hello.field("role").and_then(Reply::text), Some("replica" | "slave"))
}
