//! Judging a new connection, and saying in the user's terms why it cannot be used.

use fred::error::{Error as FredError, ErrorKind as FredKind};

use super::{
    command::Reply,
    config::{Address, Mode},
    fault::{Fault, without_arguments},
};
use crate::{Error, Result};

/// `SET .. PXAT` came with this version.
const OLDEST_VERSION: [u32; 2] = [6, 2];

/// Checks the answer to `HELLO`, which unlike `INFO` needs no permission.
pub(super) fn check(address: &Address, hello: Result<Reply, Fault>, expected: Mode) -> Result<()> {
    let too_old = |version: &str| {
        Error::config(format!(
            "Redis at {address} is too old ({version}); cloakroom needs 6.2 or newer"
        ))
    };
    if matches!(hello, Err(Fault::Broken)) {
        return Err(failure(address, None));
    }
    let hello = hello.map_err(|fault| match fault.into_error(address) {
        error if error.to_string().contains("unknown command") => too_old("before 6.0"),
        error => error,
    })?;
    let field = |name| hello.field(name).and_then(Reply::text).unwrap_or_default();

    let version = field("version").split('.').map(|part| part.parse().unwrap_or(0));
    if version.lt(OLDEST_VERSION) {
        return Err(too_old(field("version")));
    }
    match (field("mode"), expected) {
        ("standalone", Mode::Standalone) if field("role") != "master" => {
            Err(Fault::Demoted.into_error(address))
        }
        ("standalone", Mode::Standalone)
        | ("sentinel", Mode::Sentinel)
        | ("cluster", Mode::Cluster) => Ok(()),
        (mode, _) => Err(wrong_mode(address, mode)),
    }
}

/// Explains a connection that ended before `HELLO` was answered. fred leaves only text to go by.
pub(super) fn failure(address: &Address, cause: Option<FredError>) -> Error {
    let details = cause.as_ref().map_or("the connection closed", FredError::details);
    let details = without_arguments(details);
    let says = |words: &[&str]| words.iter().any(|word| details.contains(word));
    if cause.as_ref().is_some_and(|cause| *cause.kind() == FredKind::Auth) {
        Error::config(format!("Redis at {address} refused the user name or password: {details}"))
    } else if says(&["SELECT is not allowed"]) {
        wrong_mode(address, "cluster")
    } else if says(&["DB index is out of range"]) {
        Error::config(format!(
            "Redis at {address} has no database with the number in the URL; \
             if it is a Cluster node, use a redis-cluster:// URL with no number"
        ))
    } else if says(&["NotValidForName"]) {
        Error::config(format!(
            "Redis at {address} has a certificate for another host name: {details}"
        ))
    } else if says(&["InvalidCertificate"]) {
        Error::config(format!(
            "Redis at {address} has a certificate that is not trusted: {details}; \
             if it is from your own authority, give that with Tls::ca"
        ))
    } else {
        let hint = match says(&["closed", "reset", "Alert", "pipe", "Eof"]) {
            true => "; does it expect TLS (rediss://), or a client certificate?",
            false => "",
        };
        Error::unavailable(format!("cannot connect to Redis at {address}: {details}{hint}"))
    }
}

fn wrong_mode(address: &Address, mode: &str) -> Error {
    let (what, scheme) = match mode {
        "cluster" => ("a Cluster node", "redis-cluster"),
        "sentinel" => ("a Sentinel", "redis-sentinel"),
        _ => ("a standalone server", "redis"),
    };
    Error::config(format!("Redis at {address} is {what}; use a {scheme}:// URL"))
}
