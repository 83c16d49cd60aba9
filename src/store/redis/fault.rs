//! The ways in which one attempt can fail, sorted by what is known about its effect.

use super::config::Address;
use crate::{Error, ErrorKind};

#[derive(Clone)]
pub(super) enum Fault {
    /// It did not run, and trying again at once would not help.
    Refused(Error),
    /// It did not run, because another node serves the key: for good, or (`asking`) this once.
    Redirected { to: Address, asking: bool },
    /// It did not run, but may in a moment.
    TryAgain,
    /// It did not run, because the server has become a replica.
    Demoted,
    /// The connection broke. It may have run.
    Broken,
    /// No answer came in time. It may have run.
    Silent,
    /// It ran on the master, but too few replicas confirmed it.
    Unreplicated,
}

impl Fault {
    /// Sorts an error reply from the server at `from`.
    pub(super) fn from_reply(message: &str, from: &Address) -> Self {
        // Redis 6.2 puts the script's name and line before the error of a command in it.
        let message = ["-OOM ", "-READONLY "]
            .iter()
            .find_map(|code| message.get(message.find(code)? + 1..))
            .unwrap_or(message);
        let mut words = message.split(' ');
        let code = words.next().unwrap_or_default();
        let hint = match code {
            "MOVED" | "ASK" => match words.nth(1).and_then(|to| from.resolve(to)) {
                Some(to) => return Self::Redirected { to, asking: code == "ASK" },
                None => "",
            },
            "TRYAGAIN" => return Self::TryAgain,
            "READONLY" => return Self::Demoted,
            "OOM" => " (Redis is out of memory)",
            "NOPERM" => " (docs/operations.md lists the rights that the user needs)",
            _ => "",
        };
        let message = without_arguments(message);
        Self::Refused(Error::unavailable(format!("Redis at {from} answered: {message}{hint}")))
    }

    pub(super) fn unexpected(from: &Address) -> Self {
        let message = format!("Redis at {from} sent a reply of an unexpected shape");
        Self::Refused(Error::new(ErrorKind::Unconfirmed, message))
    }

    pub(super) fn may_have_run(&self) -> bool {
        matches!(self, Self::Broken | Self::Silent | Self::Unreplicated)
    }

    pub(super) fn into_error(self, at: &Address) -> Error {
        let what = match self {
            Self::Refused(error) => return error,
            Self::Redirected { .. } => "kept redirecting",
            Self::TryAgain => "was not ready in time",
            Self::Demoted => "is a replica, not a master",
            Self::Broken => "closed the connection",
            Self::Silent => "did not answer in time",
            Self::Unreplicated => "has a replica that did not confirm the write in time",
        };
        Error::unavailable(format!("Redis at {at} {what}"))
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
    fn a_demotion_is_known_in_the_words_of_each_version() {
        let from = Address { host: "redis".into(), port: 6379 };
        for message in ["READONLY You can't write", "@user_script: 1: -READONLY You can't write"] {
            assert!(matches!(Fault::from_reply(message, &from), Fault::Demoted));
        }
    }
}
