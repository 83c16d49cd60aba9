//! Byte fixtures of every version, and the parser under damage.

use std::time::Duration;

use bytes::Bytes;
use proptest::prelude::*;

use super::{
    format::{encode_record, encode_tombstone},
    *,
};
use crate::{DeviceId, ErrorKind, Result, clock::Timestamp, session::id::Digest, testing::seeded};

const ATTRIBUTES: &[u8] = b"\x02\x01a\x01\x017\x04name\x05\x05\"Ada\"";

/// The fields that both versions start with, with `expiry` in the place of the expiry.
fn fields(expiry: &[u8]) -> Vec<u8> {
    [b"deviceid\0\0\0\0\0\x01\0\0\0\0\0\x02", expiry, b"\x03ada\x05phone"].concat()
}

/// A version 2 session with every optional field, and a pending login.
fn full() -> Vec<u8> {
    let visitor =
        [b"\x02\x00\x00deviceid\0\0\0\0\0\x01\0\0\0\0\0\x02\x00\x00\x00", ATTRIBUTES].concat();
    let parts: [&[u8]; 11] = [
        b"\x02\x00\x3f",
        &fields(b"\x04\xe8\x07\xd0\x0f"),
        b"\xab\xcd",
        b"\x02first digest....second digest...",
        b"\0\0\0\0\0\x03",
        b"\x02\x02{}",
        b"\x07\0\0\0\0\0\x04\x04\x00\x07\x01deviceid\0\0\0\0\0\x05\x00\
          \x02deviceid\0\0\0\0\0\x05\x03ada\x03\x04previous\0\0\0\0\0\x05\x03bob",
        b"\0\0\0\0\0\x06old digest......\x00\x03",
        &[&[visitor.len() as u8], &visitor[..]].concat(),
        b"\x01\x00",
        b"\x01\x03otp\x00\0\0\0\0\0\x08\x01\x017",
    ];
    parts.concat()
}

fn decode(bytes: &[u8]) -> Result<Contents> {
    Contents::decode(&Bytes::copy_from_slice(bytes))
}

#[track_caller]
fn session(bytes: &[u8]) -> Record {
    let Ok(Contents::Session(record)) = decode(bytes) else { panic!("it is not a session") };
    *record
}

fn time(millis: u64) -> Timestamp {
    Timestamp::from_millis(millis)
}

#[test]
fn version_1_sessions_open_whole_and_are_written_as_version_2() {
    let expiries: [(&[u8], _); 4] = [
        (b"\x00", Expiry::Default),
        (b"\x01", Expiry::Remembered),
        (b"\x02\xe8\x07", Expiry::Idle(Duration::from_secs(1))),
        (b"\x03\0\0\0\0\0\x09", Expiry::At(time(9))),
    ];
    for (bytes, expiry) in expiries {
        let record = session(&[b"\x01\x00", &fields(bytes)[..], ATTRIBUTES].concat());
        assert_eq!(record.lifetime, Lifetime { started: time(1), limit: time(2), expiry });
        assert_eq!((record.device, record.authenticated), (DeviceId(*b"deviceid"), time(1)));
        assert!(record.belongs_to("ada") && record.label.as_deref() == Some("phone"));
        assert_eq!(decode_attribute("a", record.attributes.get("a")).unwrap(), Some(7));
        assert_eq!(
            encode_record(&record),
            [b"\x02\x00\x00", &fields(bytes)[..], ATTRIBUTES].concat()
        );
    }
}

#[test]
fn version_2_sessions_are_pinned() {
    let record = session(&full());
    let [idle, absolute] = [1, 2].map(Duration::from_secs);
    assert_eq!(record.lifetime.expiry, Expiry::Custom { idle, absolute });
    assert_eq!((record.scope, record.authenticated), (Scope(0xabcd), time(3)));
    assert_eq!(record.access.ids[1], Digest(*b"second digest..."));
    assert_eq!(record.attributes.get("otp").unwrap().expires, Some(time(8)));
    assert_eq!(record.notices()[2], record.event(EventKind::SignedIn, time(5)));
    assert_eq!(record.visitor().unwrap().attributes.len(), 2);
    assert_eq!(encode_record(&record), full());

    for opens in [&b"\x01\x00"[..], b"\x01\x01", b"\x00\x02\0\0\0\0\0\x07"] {
        let rotation = b"\0\0\0\0\0\x06old digest......";
        let bytes = [b"\x02\x00\x20", &fields(b"\x00")[..], rotation, opens, b"\x00"].concat();
        assert_eq!(encode_record(&session(&bytes)), bytes);
    }
    assert_eq!(Scope::of_cookie("__Host-session", "/"), Scope(0x4bbf));
}

#[test]
fn tombstones_of_both_versions_are_pinned() {
    use EndReason::{Expired, LoggedOut, Replaced, Revoked, SignedInElsewhere};
    let cases: [(&[u8], _, _, _); 9] = [
        (b"\x01\x010123456789abcdef", Replaced, 0, Report::Open),
        (b"\x01\x02\x01\0\0\0\0\0\x09", LoggedOut, 9, Report::Open),
        (b"\x01\x02\x02\0\0\0\0\0\x09", Revoked, 9, Report::Open),
        (b"\x01\x02\x03\0\0\0\0\0\x09", SignedInElsewhere, 9, Report::Open),
        (b"\x01\x02\x04\0\0\0\0\0\x09", Replaced, 9, Report::Open),
        (b"\x01\x02\x05\0\0\0\0\0\x09", Expired, 9, Report::Open),
        (b"\x02\x02\x01\0\0\0\0\0\x09\x00", LoggedOut, 9, Report::Open),
        (b"\x02\x02\x02\0\0\0\0\0\x09\x01", Revoked, 9, Report::Claimed),
        (b"\x02\x02\x05\0\0\0\0\0\x09\x05", Expired, 9, Report::Done(3)),
    ];
    for (bytes, reason, at, report) in cases {
        let tombstone = Tombstone { reason, at: time(at), report };
        assert!(matches!(decode(bytes), Ok(Contents::Tombstone(read)) if read == tombstone));
        assert!(is_tombstone(bytes) && (bytes[0] == 1 || encode_tombstone(tombstone) == bytes));
    }
}

#[test]
fn a_cut_record_is_corrupt_and_a_newer_one_an_error() {
    let whole = full();
    assert!((0..whole.len()).all(|end| matches!(decode(&whole[..end]), Ok(Contents::Unreadable))));
    assert_eq!(decode(b"\x03\x00").err().map(|error| error.kind()), Some(ErrorKind::NewerFormat));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 20_000, ..seeded() })]

    #[test]
    fn a_damaged_record_is_refused_or_stays_readable(
        damage in proptest::collection::vec((any::<usize>(), prop_oneof![0..8_u8, any::<u8>()], 0..4_u8), 1..4),
    ) {
        let mut bytes = full();
        for (at, byte, how) in damage {
            let at = at % bytes.len();
            match how {
                0 => bytes.insert(at, byte),
                1 => drop(bytes.remove(at)),
                _ => bytes[at] = byte,
            }
        }
        if let Ok(Contents::Session(mut record)) = decode(&bytes) {
            let attributes = &record.attributes;
            prop_assert!(attributes.iter().all(|(name, value)| attributes.get(name) == Some(value)));
            record.attributes.drop_expired(time(9));
            record.repeat_login(&crate::session::id::SessionId::first([0; 16]));
            let again = encode_record(&record);
            prop_assert_eq!(encode_record(&session(&again)), again);
        }
    }
}
