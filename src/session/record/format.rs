//! The bytes of a session's cell. `docs/storage.md` lists the fields of each version.

use bytes::Bytes;

use super::{
    Attributes, Details, EndReason, EventKind, Lifetime, Notice, OldId, Record, Report, Scope,
    Tombstone,
    access::{Access, MAX_IDS, Rotation, Visitor},
    outbox::{MAX_NOTICES, Outbox},
};
use crate::{
    DeviceId, Error, Result,
    clock::Timestamp,
    codec::{
        Value,
        wire::{Reader, Writer},
    },
    session::id::Digest,
};

const VERSION: u8 = 2;

// The second byte.
const SESSION: u8 = 0;
/// Version 1 left this where a session had been before its id changed.
const MOVED: u8 = 1;
const TOMBSTONE: u8 = 2;
/// What an encrypted record starts with.
pub(super) const SEALED: [u8; 2] = [1, 3];

// A session's flags say which of its optional fields follow, in this order.
const SCOPE: u8 = 1;
const IDS: u8 = 1 << 1;
const AUTHENTICATED: u8 = 1 << 2;
const DETAILS: u8 = 1 << 3;
const OUTBOX: u8 = 1 << 4;
const ROTATION: u8 = 1 << 5;

/// What a session's cell holds.
#[derive(Clone)]
pub(crate) enum Contents {
    Session(Box<Record>),
    Tombstone(Tombstone),
    /// Corrupt, or encrypted with a secret that this instance lacks.
    Unreadable,
    Empty,
}

/// Tells from its first two bytes whether a payload is what an ended session leaves.
pub(crate) fn is_tombstone(payload: &[u8]) -> bool {
    matches!(payload, [_, MOVED | TOMBSTONE, ..])
}

impl Contents {
    pub(super) fn decode(payload: &Bytes) -> Result<Self> {
        match payload.first() {
            Some(&newer) if newer > VERSION => Err(Error::newer_format("the session", newer)),
            _ => Ok(read_contents(payload).unwrap_or(Self::Unreadable)),
        }
    }
}

fn read_contents(payload: &Bytes) -> Option<Contents> {
    let mut reader = Reader(payload);
    let [version @ 1..=VERSION, kind] = reader.array()? else { return None };
    let (reason, at) = match kind {
        SESSION => {
            let flags = if version == 1 { 0 } else { reader.byte()? };
            return read_record(payload, reader, flags).map(Box::new).map(Contents::Session);
        }
        MOVED if version == 1 => {
            (reader.array::<16>().and(Some(EndReason::Replaced))?, Timestamp::default())
        }
        TOMBSTONE => (EndReason::from_byte(reader.byte()?)?, reader.time()?),
        _ => return None,
    };
    let report = match if version == 1 { 0 } else { reader.number()? } {
        0 => Report::Open,
        1 => Report::Claimed,
        done => Report::Done(done - 2),
    };
    Some(Contents::Tombstone(Tombstone { reason, at, report }))
}

pub(crate) fn encode_tombstone(Tombstone { reason, at, report }: Tombstone) -> Vec<u8> {
    let mut out = vec![VERSION, TOMBSTONE, reason as u8];
    out.time(at);
    out.number(match report {
        Report::Open => 0,
        Report::Claimed => 1,
        Report::Done(watch) => watch.saturating_add(2),
    });
    out
}

fn read_record(payload: &Bytes, mut reader: Reader<'_>, flags: u8) -> Option<Record> {
    let has = |flag| flags & flag != 0;
    let (device, lifetime) = (DeviceId(reader.array()?), Lifetime::read(&mut reader)?);
    let (user, label) = (read_text(&mut reader)?, read_text(&mut reader)?);
    let scope = if has(SCOPE) { Scope(u16::from_be_bytes(reader.array()?)) } else { Scope::ANY };
    let mut access = Access::default();
    for _ in 0..if has(IDS) { read_count(&mut reader, MAX_IDS)? } else { 0 } {
        access.ids.push(Digest(reader.array()?));
    }
    let authenticated = if has(AUTHENTICATED) { reader.time()? } else { lifetime.started };
    let details = if has(DETAILS) { Some(Details::new(Value::read(&mut reader)?)) } else { None };
    let outbox = if has(OUTBOX) { Some(Box::new(read_outbox(&mut reader)?)) } else { None };
    if has(ROTATION) {
        access.rotation = Some(read_rotation(payload, &mut reader)?);
    }
    (flags < ROTATION << 1).then_some(Record {
        attributes: Attributes::read(payload.slice_ref(reader.0))?,
        device,
        lifetime,
        user,
        authenticated,
        label,
        details,
        access,
        scope,
        outbox,
        is_outdated: false,
        was_sealed: false,
    })
}

pub(super) fn encode_record(record: &Record) -> Vec<u8> {
    let Record { access, attributes, authenticated, lifetime, scope, .. } = record;
    let mut out = Vec::with_capacity(128 + attributes.stored_len());
    out.extend_from_slice(&[VERSION, SESSION, 0]);
    out.extend_from_slice(&record.device.0);
    lifetime.write(&mut out);
    write_text(record.user.as_deref(), &mut out);
    write_text(record.label.as_deref(), &mut out);
    let mut field = |flag: u8, is_present: bool, write: &dyn Fn(&mut Vec<u8>)| {
        if is_present {
            out[2] |= flag;
            write(&mut out);
        }
    };
    field(SCOPE, *scope != Scope::ANY, &|out| out.extend(scope.0.to_be_bytes()));
    field(IDS, !access.ids.is_empty(), &|out| {
        out.number(access.ids.len() as u64);
        access.ids.iter().for_each(|id| out.extend_from_slice(&id.0));
    });
    field(AUTHENTICATED, *authenticated != lifetime.started, &|out| out.time(*authenticated));
    if let Some(details) = &record.details {
        field(DETAILS, true, &|out| out.extend_from_slice(&details.0));
    }
    if let Some(outbox) = &record.outbox {
        field(OUTBOX, true, &|out| write_outbox(outbox, out));
    }
    if let Some(rotation) = &access.rotation {
        field(ROTATION, true, &|out| write_rotation(rotation, out));
    }
    attributes.write(&mut out);
    out
}

fn read_rotation(payload: &Bytes, reader: &mut Reader<'_>) -> Option<Rotation> {
    let (at, old) = (reader.time()?, Digest(reader.array()?));
    let [confirmed @ 0..=1, opens] = reader.array()? else { return None };
    let old_opens = match opens {
        0 => OldId::Nothing,
        1 => OldId::LoginOnly,
        2 => OldId::Session { authenticated: reader.time()? },
        3 => OldId::AnonymousCopy(Box::new(read_visitor(payload, reader)?)),
        _ => return None,
    };
    Some(Rotation { at, old, old_opens, is_confirmed: confirmed == 1 })
}

fn write_rotation(rotation: &Rotation, out: &mut Vec<u8>) {
    out.time(rotation.at);
    out.extend_from_slice(&rotation.old.0);
    out.push(rotation.is_confirmed.into());
    match &rotation.old_opens {
        OldId::Nothing => out.push(0),
        OldId::LoginOnly => out.push(1),
        OldId::Session { authenticated } => {
            out.push(2);
            out.time(*authenticated);
        }
        OldId::AnonymousCopy(visitor) => {
            out.push(3);
            // Its own last rotation is left out, so a record never nests deeper than this.
            let mut record = visitor.record.clone();
            record.access.forget_old_id();
            out.bytes(&encode_record(&record));
            let mut at_login = Vec::new();
            visitor.at_login.iter().for_each(|attributes| attributes.write(&mut at_login));
            out.bytes(&at_login);
        }
    }
}

fn read_visitor(payload: &Bytes, reader: &mut Reader<'_>) -> Option<Visitor> {
    let [VERSION, SESSION, flags @ ..ROTATION, fields @ ..] = reader.bytes()? else { return None };
    let record = read_record(payload, Reader(fields), *flags)?;
    let at_login = match reader.bytes()? {
        [] => None,
        stored => Some(Attributes::read(payload.slice_ref(stored))?),
    };
    Some(Visitor { record, at_login })
}

fn read_outbox(reader: &mut Reader<'_>) -> Option<Outbox> {
    let (watch, last_watch) = (reader.number()?, reader.time()?);
    let notices = (0..read_count(reader, MAX_NOTICES)?).map(|_| {
        let kind = match reader.byte()? {
            0 => return reader.number().map(Notice::Watch),
            1 => EventKind::Created,
            2 => EventKind::SignedIn,
            3 => EventKind::Ended(EndReason::from_byte(reader.byte()?)?),
            _ => return None,
        };
        let (device, at) = (DeviceId(reader.array()?), reader.time()?);
        Some(Notice::Event { kind, device, at, user: read_text(reader)? })
    });
    Some(Outbox { watch, last_watch, notices: notices.collect::<Option<_>>()? })
}

fn write_outbox(outbox: &Outbox, out: &mut Vec<u8>) {
    out.number(outbox.watch);
    out.time(outbox.last_watch);
    out.number(outbox.notices.len() as u64);
    for notice in &outbox.notices {
        match notice {
            Notice::Watch(number) => {
                out.push(0);
                out.number(*number);
            }
            Notice::Event { kind, user, device, at } => {
                match kind {
                    EventKind::Created => out.push(1),
                    EventKind::SignedIn => out.push(2),
                    EventKind::Ended(reason) => out.extend([3, *reason as u8]),
                }
                out.extend_from_slice(&device.0);
                out.time(*at);
                write_text(user.as_deref(), out);
            }
        }
    }
}

fn read_count(reader: &mut Reader<'_>, max: usize) -> Option<u64> {
    reader.number().filter(|count| *count <= max as u64)
}

/// Empty text stands for none.
fn read_text(reader: &mut Reader<'_>) -> Option<Option<String>> {
    reader.text().map(|text| (!text.is_empty()).then(|| text.to_owned()))
}

fn write_text(text: Option<&str>, out: &mut Vec<u8>) {
    out.bytes(text.unwrap_or_default().as_bytes());
}
