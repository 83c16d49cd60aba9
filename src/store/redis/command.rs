//! Commands, scripts and replies.

use std::sync::OnceLock;

use bytes::Bytes;

use super::connection::sha1_hash;
use crate::Key;

/// A Lua script. It is sent whole the first time on each connection.
pub(crate) struct Script {
    pub(super) source: &'static str,
    sha: OnceLock<String>,
}

impl Script {
    pub(crate) const fn new(source: &'static str) -> Self {
        Self { source, sha: OnceLock::new() }
    }

    pub(super) fn sha(&'static self) -> &'static str {
        self.sha.get_or_init(|| sha1_hash(self.source))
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
    /// A script that the server has been sent.
    KnownScript(&'static Script),
}

impl Command {
    pub(crate) fn new(name: &'static str) -> Self {
        Self::of(Verb::Plain(name), Vec::new())
    }

    /// `keys` must share a hash slot.
    pub(crate) fn script<'a>(
        script: &'static Script,
        keys: impl IntoIterator<Item = &'a Key, IntoIter: ExactSizeIterator>,
    ) -> Self {
        let keys = keys.into_iter();
        Self::script_of(script, keys.len(), keys)
    }

    pub(super) fn script_of<'a>(
        script: &'static Script,
        count: usize,
        keys: impl Iterator<Item = &'a Key>,
    ) -> Self {
        let mut args = Vec::with_capacity(5 * count + 4);
        args.push(number(count as u64));
        args.extend(keys.map(|key| key.bytes().clone()));
        Self::of(Verb::Script(script), args)
    }

    pub(super) fn hello() -> Self {
        Self::new("HELLO").number(2)
    }

    pub(super) fn info(section: &'static str) -> Self {
        Self::new("INFO").arg(section)
    }

    fn of(verb: Verb, args: Vec<Bytes>) -> Self {
        Self { verb, args, is_critical: false, is_timed: false }
    }

    /// Has the reply held back until the master's replicas have the write.
    pub(crate) fn critical(self) -> Self {
        Self { is_critical: true, ..self }
    }

    /// Has two last arguments added when it is sent: the time and the call's deadline, both in
    /// milliseconds on the clock of the server that gets it.
    pub(crate) fn timed(self) -> Self {
        Self { is_timed: true, ..self }
    }

    pub(crate) fn arg(mut self, arg: impl Into<Bytes>) -> Self {
        self.args.push(arg.into());
        self
    }

    pub(crate) fn number(self, value: u64) -> Self {
        self.arg(number(value))
    }
}

/// A number as an argument. A single digit takes no allocation.
pub(super) fn number(value: u64) -> Bytes {
    match value as usize {
        digit if value < 10 => Bytes::from_static(&b"0123456789"[digit..=digit]),
        _ => value.to_string().into_bytes().into_boxed_slice().into(),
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

    pub(super) fn into_bytes(self) -> Option<Bytes> {
        match self {
            Self::Bytes(bytes) => Some(bytes),
            _ => None,
        }
    }

    /// The bytes of the strings in it.
    pub(super) fn size(&self) -> usize {
        match self {
            Self::Bytes(bytes) => bytes.len(),
            other => other.items().iter().map(Self::size).sum(),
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
