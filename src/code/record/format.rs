//! A record as bytes, before encryption.
//!
//! ```text
//! streak | locked until (6) | forget at (6) | count, then each guess: time (6)
//! count, then each send: id (4) | time (6) | failed (1)
//! count, then each code: context (16) | value (8) | born (6) | expires (6) | spent (1)
//! ```
//!
//! The value has a fixed width, so that the length of a record says nothing about it.

use super::{Entry, Record};
use crate::{
    code::budget::{Attempt, Guesses, Sends},
    codec::wire::{Reader, Writer},
};

impl Record {
    pub(in crate::code) fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        out.number(self.guesses.streak.into());
        out.time(self.guesses.locked_until);
        out.time(self.guesses.forget_at);
        out.number(self.guesses.recent.len() as u64);
        self.guesses.recent.iter().for_each(|&time| out.time(time));
        out.number(self.sends.0.len() as u64);
        for send in &self.sends.0 {
            out.extend(send.id);
            out.time(send.at);
            out.push(send.failed.into());
        }
        out.number(self.codes.len() as u64);
        for code in &self.codes {
            out.extend(code.context);
            out.extend(code.value.to_be_bytes());
            out.time(code.born);
            out.time(code.expires);
            out.push(code.spent.into());
        }
        out
    }

    pub(in crate::code) fn decode(bytes: &[u8]) -> Option<Self> {
        let mut reader = Reader(bytes);
        let guesses = Guesses {
            streak: reader.number()?.try_into().ok()?,
            locked_until: reader.time()?,
            forget_at: reader.time()?,
            recent: list(&mut reader, Reader::time)?,
        };
        let sends = list(&mut reader, |reader| {
            Some(Attempt { id: reader.array()?, at: reader.time()?, failed: reader.byte()? != 0 })
        })?;
        let codes = list(&mut reader, |reader| {
            Some(Entry {
                context: reader.array()?,
                value: u64::from_be_bytes(reader.array()?),
                born: reader.time()?,
                expires: reader.time()?,
                spent: reader.byte()? != 0,
            })
        })?;
        reader.0.is_empty().then_some(Self { guesses, sends: Sends(sends), codes })
    }
}

fn list<'a, T>(
    reader: &mut Reader<'a>,
    item: impl Fn(&mut Reader<'a>) -> Option<T>,
) -> Option<Vec<T>> {
    (0..reader.number()?).map(|_| item(reader)).collect()
}
