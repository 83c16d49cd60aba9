//! Commands, scripts and replies, free of fred's types.

use std::sync::OnceLock;

use bytes::Bytes;

use crate::Key;

/// A Lua script. It is sent whole only to a server that does not know it yet.
pub(crate) struct Script {
    pub(super) source: &'static str,
    sha: OnceLock<String>,
}

impl Script {
    pub(crate) const fn new(source: &'static str) -> Self {
        Self { source, sha: OnceLock::new() }
    }

    pub(super) fn sha(&'static self) -> &'static str {
        self.sha.get_or_init(|| fred::util::sha1_hash(self.source))
    }
}

#[derive(Clone)]
pub(crate) struct Command {
    pub(super) verb: Verb,
    pub(super) args: Vec<Bytes>,
    pub(super) is_critical: bool,
    pub(super) is_timed: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Verb {
    Plain(&'static str),
    Script(&'static Script),
}

impl Command {
    pub(crate) fn new(name: &'static str) -> Self {
        Self { verb: Verb::Plain(name), args: Vec::new(), is_critical: false, is_timed: false }
    }

    /// On Cluster, `keys` must share a hash slot.
    pub(crate) fn script<'a>(
        script: &'static Script,
        keys: impl IntoIterator<Item = &'a Key, IntoIter: ExactSizeIterator>,
    ) -> Self {
        let keys = keys.into_iter();
        let args = Vec::with_capacity(4 * keys.len() + 4);
        let command =
            Self { verb: Verb::Script(script), args, is_critical: false, is_timed: false };
        let command = command.number(keys.len() as u64);
        keys.fold(command, |command, key| command.arg(key.bytes().clone()))
    }

    /// Has the reply held back until the master's replicas have the write.
    pub(crate) fn critical(self) -> Self {
        Self { is_critical: true, ..self }
    }

    /// Has two last arguments added when it is sent: the time and the call's deadline, both in
    /// milliseconds on the clock of the server that gets it.
    #[allow(dead_code)]
    pub(crate) fn timed(self) -> Self {
        Self { is_timed: true, ..self }
    }

    pub(crate) fn arg(mut self, arg: impl Into<Bytes>) -> Self {
        self.args.push(arg.into());
        self
    }

    pub(crate) fn number(self, number: u64) -> Self {
        self.arg(number.to_string())
    }
}

/// What Redis answered.
#[derive(Clone)]
pub(crate) enum Reply {
    Nil,
    Integer(i64),
    Bytes(Bytes),
    Array(Vec<Reply>),
    /// An error inside an array. One at the top is a failure instead.
    Error(String),
}

impl Reply {
    /// The value of an integer, or of a string of digits, unless it is negative.
    pub(crate) fn number(&self) -> Option<u64> {
        match self {
            Self::Integer(number) => (*number).try_into().ok(),
            _ => self.text()?.parse().ok(),
        }
    }

    pub(crate) fn text(&self) -> Option<&str> {
        match self {
            Self::Bytes(bytes) => str::from_utf8(bytes).ok(),
            _ => None,
        }
    }

    /// The items of an array, and none of anything else.
    pub(crate) fn items(&self) -> &[Self] {
        match self {
            Self::Array(items) => items,
            _ => &[],
        }
    }

    /// A value in an array of alternating names and values.
    pub(crate) fn field(&self, name: &str) -> Option<&Self> {
        let (pairs, _) = self.items().as_chunks();
        pairs.iter().find(|[key, _]| key.text() == Some(name)).map(|[_, value]| value)
    }
}
