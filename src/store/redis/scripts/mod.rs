//! The store's own scripts, and their arguments.

use bytes::Bytes;
use smallvec::SmallVec;

use super::{
    command::{Script, number},
    delta::{Delta, Ranges},
};
use crate::store::{
    Durability,
    cell::{HEADER_LEN, Mode, Write},
};

pub(super) static WRITE: Script = Script::new(include_str!("write.lua"));
pub(super) static CHECK: Script = Script::new(include_str!("check.lua"));
pub(super) static HEAD: Script = Script::new(include_str!("head.lua"));
pub(super) static PROBE: Script = Script::new(include_str!("probe.lua"));

/// One key's arguments for `write.lua`.
pub(super) type WriteArgs = SmallVec<[Bytes; 4]>;

/// Leaves out the bytes that Redis already has. The header's revision vouches for them.
pub(super) fn write_args(write: &Write) -> WriteArgs {
    let Write { value, .. } = write;
    let deadline = || number(write.deadline.as_millis());
    let args = |head, deadline, form: &'static str| {
        WriteArgs::from([write.expected.clone(), head, deadline, form.into()])
    };
    let head = |changed: &Ranges| value.slice(..HEADER_LEN + changed[0].end);
    let with_pieces = |mut args: WriteArgs, changed: &Ranges| {
        args.push(number(changed.len() as u64 - 1));
        for range in &changed[1..] {
            let range = HEADER_LEN + range.start..HEADER_LEN + range.end;
            args.extend([number(range.start as u64), value.slice(range)]);
        }
        args
    };
    let delta = match (&write.previous, value.get(HEADER_LEN..)) {
        _ if write.mode == Mode::Touch => return args(value.clone(), deadline(), "head"),
        (Some(old), Some(new)) => Delta::between(old, new),
        _ => Delta::Whole,
    };
    match delta {
        Delta::Whole => args(value.clone(), deadline(), "set"),
        Delta::InPlace(changed) => {
            let is_plain = write.mode == Mode::Replace(Durability::Normal);
            let deadline =
                if is_plain && write.keeps_deadline() { Bytes::new() } else { deadline() };
            match changed.len() {
                1 => args(head(&changed), deadline, "head"),
                _ => with_pieces(args(head(&changed), deadline, "patch"), &changed),
            }
        }
        Delta::Splice { changed, tail } => {
            let mut args = args(head(&changed), deadline(), "splice");
            args.push(number(tail as u64));
            with_pieces(args, &changed)
        }
    }
}

/// The second argument of `write.lua`.
pub(super) fn write_mode(mode: Mode) -> &'static str {
    if mode == Mode::Replace(Durability::Normal) { "write" } else { "force" }
}
