//! The arguments of `write.lua`.

use std::ops::Range;

use bytes::{Bytes, BytesMut};

use super::Script;
use crate::{
    clock::Timestamp,
    store::{
        Durability,
        cell::{HEADER_LEN, Mode, Write},
        redis::{
            command::Command,
            delta::{Delta, Ranges},
        },
    },
};

static WRITE: Script = Script::new(include_str!("write.lua"));

/// Room for the numbers that go with a write.
const NUMBERS_LEN: usize = 16;

/// A write without the bytes that Redis already has. The header's revision vouches for those.
pub(in crate::store::redis) struct Patch {
    pub(in crate::store::redis) write: Write,
    delta: Delta,
}

impl Patch {
    pub(in crate::store::redis) fn new(write: Write) -> Self {
        let delta = match &write.previous {
            _ if write.mode == Mode::Touch => Delta::between(&[], &[]),
            Some(old) if !write.header.is_empty() => Delta::between(old, &write.payload),
            _ => Delta::Whole,
        };
        Self { write, delta }
    }

    /// About the bytes that it sends, apart from its key.
    pub(in crate::store::redis) fn size(&self) -> usize {
        let sent = match &self.delta {
            Delta::Whole => self.write.payload.len(),
            Delta::InPlace(changed) | Delta::Splice { changed, .. } => {
                changed.iter().map(Range::len).sum()
            }
        };
        2 * HEADER_LEN + NUMBERS_LEN + sent
    }

    fn is_plain(&self) -> bool {
        self.write.mode == Mode::Replace(Durability::Normal)
    }

    /// Adds its arguments, and gives the letter of their form.
    fn add_to(&self, args: &mut Arguments) -> u8 {
        let Write { expected, header, payload, deadline, .. } = &self.write;
        let keeps_deadline = self.is_plain() && self.write.keeps_deadline();
        let add_pieces = |args: &mut Arguments, changed: &Ranges| {
            args.number(changed.len() - 1);
            for range in &changed[1..] {
                args.number(HEADER_LEN + range.start);
                args.joined([&payload[range.clone()]]);
            }
        };
        args.joined([expected]);
        match &self.delta {
            Delta::Whole => {
                args.joined([header, payload]);
                args.number(deadline.as_millis());
                b's'
            }
            Delta::InPlace(changed) => {
                args.joined([header, &payload[changed[0].clone()]]);
                match (keeps_deadline, changed.len()) {
                    (true, 1) => return b'k',
                    (true, _) => args.joined([]),
                    (false, _) => args.number(deadline.as_millis()),
                }
                if changed.len() == 1 {
                    return b'h';
                }
                add_pieces(args, changed);
                b'p'
            }
            Delta::Splice { changed, tail } => {
                args.joined([header, &payload[changed[0].clone()]]);
                args.number(deadline.as_millis());
                args.number(*tail);
                add_pieces(args, changed);
                b't'
            }
        }
    }
}

/// One command for writes of one mode, which Redis refuses after `too_late`.
pub(in crate::store::redis) fn write_command<'a>(
    patches: impl Iterator<Item = &'a Patch> + Clone,
    too_late: Timestamp,
) -> Command {
    let keys = patches.clone().map(|patch| &patch.write.key);
    let command = Command::script_of(&WRITE, keys.clone().count(), keys)
        .number(too_late.as_millis())
        .arg(if patches.clone().all(Patch::is_plain) { "write" } else { "force" });
    let buffer = BytesMut::with_capacity(patches.clone().map(Patch::size).sum());
    let mut args = Arguments { command, buffer };
    let forms: Bytes = patches.map(|patch| patch.add_to(&mut args)).collect();
    args.command.arg(forms)
}

/// Arguments that share one allocation.
struct Arguments {
    command: Command,
    buffer: BytesMut,
}

impl Arguments {
    fn joined<const N: usize>(&mut self, parts: [&[u8]; N]) {
        parts.iter().for_each(|part| self.buffer.extend_from_slice(part));
        self.command.args.push(self.buffer.split().freeze());
    }

    fn number(&mut self, number: impl itoa::Integer) {
        self.joined([itoa::Buffer::new().format(number).as_bytes()]);
    }
}
