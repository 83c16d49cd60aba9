//! Commands, scripts and replies.

use bytes::Bytes;

use super::scripts::Script;
use crate::Key;

#[derive(Clone)]
pub(crate) struct Command {
    pub(super) verb: Verb,
    pub(super) args: Vec<Bytes>,
    /// How many of a script's arguments are keys. They come after the first, which says so.
    pub(super) key_count: u32,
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

/// What calls must have in common to be [merged](Command::merge).
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Shape {
    script: usize,
    keys: u32,
    args: usize,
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
        let mut args = Vec::with_capacity(4 * count + 8);
        args.push(number(count as u64));
        args.extend(keys.map(|key| key.bytes().clone()));
        Self { key_count: count as u32, ..Self::of(Verb::Script(script), args) }
    }

    /// One call of `each` that does the work of `calls`, which have one [`Shape`]. See `each.lua`.
    pub(super) fn merge(each: &'static Script, mut calls: Vec<Self>) -> Self {
        let key_count: u32 = calls.iter().map(|call| call.key_count).sum();
        let mut args =
            Vec::with_capacity(2 + calls.iter().map(|call| call.args.len()).sum::<usize>());
        args.push(number(key_count.into()));
        for call in &mut calls {
            args.extend(call.args.drain(1..=call.key_count as usize));
        }
        args.push(number(calls.len() as u64));
        args.extend(calls.into_iter().flat_map(|call| call.args.into_iter().skip(1)));
        Self { key_count, ..Self::of(Verb::Script(each), args) }
    }

    /// `None` unless it calls a [mergeable](Script::mergeable) script.
    pub(super) fn shape(&self) -> Option<Shape> {
        let script = std::ptr::from_ref(self.script_for_several()?).addr();
        Some(Shape { script, keys: self.key_count, args: self.args.len() })
    }

    pub(super) fn script_for_several(&self) -> Option<&'static Script> {
        let Verb::Script(script) = self.verb else { return None };
        script.for_several()
    }

    pub(super) fn first_key(&self) -> Option<&Bytes> {
        self.args.get(1).filter(|_| self.key_count > 0)
    }

    /// Whether it only asks for the time, so that one reply serves all who are waiting.
    pub(super) fn is_time(&self) -> bool {
        matches!(self.verb, Verb::Plain("TIME"))
    }

    pub(super) fn hello() -> Self {
        Self::new("HELLO").number(2)
    }

    pub(super) fn info(section: &'static str) -> Self {
        Self::new("INFO").arg(section)
    }

    fn of(verb: Verb, args: Vec<Bytes>) -> Self {
        Self { verb, args, key_count: 0, is_critical: false, is_timed: false }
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
        _ => Bytes::copy_from_slice(itoa::Buffer::new().format(value).as_bytes()),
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
