//! The ways in which one attempt can fail, sorted by what is known about its effect.

use super::{address::Address, handshake::ConnectError};
use crate::Error;

/// Each message completes "Redis at host:port …".
#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum Fault {
    // It did not run, and trying again at once would not help.
    #[error(transparent)]
    Unreachable(ConnectError),
    #[error("answered: {0}")]
    Refused(Refusal),
    #[error("is overloaded: too many operations are already waiting")]
    Overloaded,
    #[error("did not answer in time, so the operation was not sent")]
    NotSent,
    #[error("is moving the keys to another node")]
    Migrating,
    #[error("cannot be used: the runtime that connected the store has shut down")]
    ShutDown,

    // It did not run, but another attempt may.
    #[error("kept redirecting")]
    Moved(Address),
    /// The key's slot is moving, and this node serves it this once.
    #[error("kept redirecting")]
    Ask(Address),
    #[error("was not ready in time")]
    TryAgain,
    #[error("does not know the script")]
    NoScript,
    #[error("is a replica, not a master")]
    Demoted,

    // It may have run.
    #[error("closed the connection")]
    Broken,
    #[error("did not answer in time")]
    Silent,
    #[error("sent a reply of an unexpected shape")]
    Unexpected,
    #[error("has a replica that did not confirm the write in time")]
    Unreplicated,
}

/// An error that the server answered with.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}{}", self.hint())]
pub(super) struct Refusal {
    pub(super) reason: Reason,
    message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reason {
    OutOfMemory,
    /// The server is loading, busy, cut off or otherwise unable for now.
    Temporary,
    CommandDenied,
    KeyDenied,
    CrossSlot,
    /// Among others, a command that the server lacks.
    Other,
}

impl Refusal {
    fn hint(&self) -> &'static str {
        match self.reason {
            Reason::OutOfMemory => " (Redis is out of memory)",
            Reason::CommandDenied | Reason::KeyDenied => {
                " (docs/operations.md lists the rights that the user needs)"
            }
            _ => "",
        }
    }
}

impl Fault {
    /// Sorts an error reply from the server at `from`.
    pub(super) fn from_reply(message: &str, from: &Address) -> Self {
        // Redis 6.2 puts the script's name and line before the error of a command in it.
        let message = ["-OOM ", "-READONLY ", "-NOREPLICAS ", "-MISCONF "]
            .iter()
            .find_map(|code| message.get(message.find(code)? + 1..))
            .unwrap_or(message);
        let mut words = message.split(' ');
        let reason = match words.next().unwrap_or_default() {
            code @ ("MOVED" | "ASK") => match words.nth(1).and_then(|to| from.parse_peer(to)) {
                Some(to) if code == "ASK" => return Self::Ask(to),
                Some(to) => return Self::Moved(to),
                None => Reason::Temporary,
            },
            "TRYAGAIN" => return Self::TryAgain,
            "NOSCRIPT" => return Self::NoScript,
            "READONLY" => return Self::Demoted,
            // What a blocked command and `WAIT` get from a master that has become a replica.
            "UNBLOCKED" if message.contains("replica") => return Self::Demoted,
            "ERR" if message.contains("replica instances") => return Self::Demoted,
            "OOM" => Reason::OutOfMemory,
            "BUSY" | "CLUSTERDOWN" | "LOADING" | "MASTERDOWN" | "MISCONF" | "NOREPLICAS" => {
                Reason::Temporary
            }
            "NOPERM" if message.contains(" key") => Reason::KeyDenied,
            "NOPERM" => Reason::CommandDenied,
            _ if message.contains("CROSSSLOT") => Reason::CrossSlot,
            _ => Reason::Other,
        };
        Self::Refused(Refusal { reason, message: without_arguments(message).to_owned() })
    }

    pub(super) fn reason(&self) -> Option<Reason> {
        match self {
            Self::Refused(refusal) => Some(refusal.reason),
            _ => None,
        }
    }

    /// Whether the server lacks the command, or denies it to this user.
    pub(super) fn is_unsupported(&self) -> bool {
        matches!(self.reason(), Some(Reason::CommandDenied | Reason::Other))
    }

    pub(super) fn may_have_run(&self) -> bool {
        matches!(self, Self::Broken | Self::Silent | Self::Unexpected | Self::Unreplicated)
    }

    pub(super) fn describe(&self, at: &Address) -> String {
        match self {
            Self::Unreachable(ConnectError::Io(why)) => {
                format!("cannot connect to Redis at {at}: {why}")
            }
            _ => format!("Redis at {at} {self}"),
        }
    }

    /// Once the store runs, even a refused password is an outage that someone can mend.
    pub(super) fn into_error(self, at: &Address) -> Error {
        Error::unavailable(self.describe(at)).caused_by(self)
    }

    pub(super) fn into_start_up_error(self, at: &Address) -> Error {
        match &self {
            Self::Unreachable(error) if error.is_misconfiguration() => {
                Error::config(self.describe(at)).caused_by(self)
            }
            _ => self.into_error(at),
        }
    }
}

/// Redis quotes the arguments of a command that it does not know, which may be a password.
pub(super) fn without_arguments(message: &str) -> &str {
    message.split(", with args").next().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_demotion_is_known_in_the_words_of_each_version_and_command() {
        for message in [
            "READONLY You can't write",
            "@user_script: 1: -READONLY You can't write",
            "ERR WAIT cannot be used with replica instances.",
            "UNBLOCKED force unblock from blocking operation, instance state changed (master -> replica?)",
        ] {
            assert!(matches!(Fault::from_reply(message, &Address::tcp("a", 1)), Fault::Demoted));
        }
    }
}
