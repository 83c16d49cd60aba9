//! A record as bytes, before encryption.
//!
//! ```text
//! record   guesses | sends | codes | trusted | exempt until (6)
//! guesses  streak | locked until (6) | forget at (6) | count, then each: time (6)
//! sends    count, then each: id (4) | time (6) | outcome (1) | context (16)
//! codes    count, then each: context (16) | value (8) | born (6) | expires (6) | state
//! state    0 live | 1 void | 2 spent, time (6) | 3 claimed, time (6), claim (8)
//! trusted  count, then each: context (16) | until (6) | guesses
//! ```
//!
//! Version 1 ends after the codes, and its sends have no context. The value has a fixed width, so
//! that the length of a record says nothing about it.

use super::{
    Entry, NO_CONTEXT, Record,
    budgets::{Budgets, Trusted},
    entry::State,
    guesses::Guesses,
    sends::{Message, Outcome, Sends},
};
use crate::codec::wire::{Reader, Writer};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::code) enum Format {
    V1,
    V2,
}

const OUTCOMES: [Outcome; 3] = [Outcome::Unverified, Outcome::Failed, Outcome::Verified];

impl Format {
    /// Writes version 2.
    pub(in crate::code) fn encode(record: &Record) -> Vec<u8> {
        let mut out = Vec::new();
        write_guesses(&mut out, &record.budgets.shared);
        write_list(&mut out, &record.sends.0, |out, send| {
            out.extend(send.id);
            out.time(send.at);
            out.push(send.outcome as u8);
            out.extend(send.context);
        });
        write_list(&mut out, &record.codes, write_code);
        write_list(&mut out, &record.budgets.trusted, |out, trusted| {
            out.extend(trusted.context);
            out.time(trusted.until);
            write_guesses(out, &trusted.guesses);
        });
        out.time(record.exempt_until);
        out
    }

    pub(in crate::code) fn decode(self, bytes: &[u8]) -> Option<Record> {
        let reader = &mut Reader(bytes);
        let budgets = Budgets { shared: read_guesses(reader)?, trusted: Vec::new() };
        let sends = read_list(reader, |reader| {
            Some(Message {
                id: reader.array()?,
                at: reader.time()?,
                outcome: *OUTCOMES.get(usize::from(reader.byte()?))?,
                context: if self == Self::V1 { NO_CONTEXT } else { reader.array()? },
            })
        })?;
        let codes = read_list(reader, read_code)?;
        let mut record = Record { budgets, sends: Sends(sends), codes, ..Record::default() };
        if self == Self::V2 {
            record.budgets.trusted = read_list(reader, |reader| {
                let (context, until) = (reader.array()?, reader.time()?);
                Some(Trusted { context, until, guesses: read_guesses(reader)? })
            })?;
            record.exempt_until = reader.time()?;
        }
        reader.0.is_empty().then_some(record)
    }
}

fn write_guesses(out: &mut Vec<u8>, guesses: &Guesses) {
    out.number(guesses.streak.into());
    out.time(guesses.locked_until);
    out.time(guesses.forget_at);
    write_list(out, &guesses.recent, |out, &time| out.time(time));
}

fn read_guesses(reader: &mut Reader<'_>) -> Option<Guesses> {
    Some(Guesses {
        streak: reader.number()?.try_into().ok()?,
        locked_until: reader.time()?,
        forget_at: reader.time()?,
        recent: read_list(reader, Reader::time)?,
    })
}

fn write_code(out: &mut Vec<u8>, code: &Entry) {
    out.extend(code.context);
    out.extend(code.value.to_be_bytes());
    out.time(code.born);
    out.time(code.expires);
    match code.state {
        State::Live => out.push(0),
        State::Void => out.push(1),
        State::Spent { at } => {
            out.push(2);
            out.time(at);
        }
        State::Claimed { by, at } => {
            out.push(3);
            out.time(at);
            out.extend(by);
        }
    }
}

fn read_code(reader: &mut Reader<'_>) -> Option<Entry> {
    Some(Entry {
        context: reader.array()?,
        value: u64::from_be_bytes(reader.array()?),
        born: reader.time()?,
        expires: reader.time()?,
        state: match reader.byte()? {
            0 => State::Live,
            1 => State::Void,
            2 => State::Spent { at: reader.time()? },
            3 => State::Claimed { at: reader.time()?, by: reader.array()? },
            _ => return None,
        },
    })
}

fn write_list<T>(out: &mut Vec<u8>, items: &[T], write: impl Fn(&mut Vec<u8>, &T)) {
    out.number(items.len() as u64);
    items.iter().for_each(|item| write(out, item));
}

fn read_list<'a, T>(
    reader: &mut Reader<'a>,
    read: impl Fn(&mut Reader<'a>) -> Option<T>,
) -> Option<Vec<T>> {
    (0..reader.number()?).map(|_| read(reader)).collect()
}
