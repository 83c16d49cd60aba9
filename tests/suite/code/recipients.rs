//! Spellings of addresses.

use cloakroom::code::{Channel, Recipient, RecipientError::*};
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};

#[test]
fn spellings_of_one_address_are_one_recipient() {
    let cases: [(&str, &[&str]); 15] = [
        (
            "ada@example.com",
            &[" ADA@Example.com.\n", "<ada@example.com>", "MailTo:ada@example.com"],
        ),
        ("ada@example.com", &["\u{202a}ada ＠ ｅxample。com\u{200b}"]),
        ("josé@xn--bcher-kva.de", &["JOSÉ@Bücher.de", "jose\u{301}@bu\u{308}cher.de"]),
        ("+442079460958", &["+44 (0)20 7946 0958", "(+44) 020–7946–0958", "tel:+44.20.7946.0958"]),
        ("+14155552671", &["\u{202d}+1 (415) 555‑2671\u{202c}", "＋１４１５５５５２６７１"]),
        ("+201001234567", &["+٢٠ ٠١٠٠ ١٢٣ ٤٥٦٧"]),
        ("+390212345678", &["+39 (0)2 1234 5678"]),
        ("+522221234567", &["+52 222 123 4567"]),
        ("+22605123456", &["+226 05 12 34 56"]),
        ("+992001234567", &["+992 00 123 4567"]),
        ("+36201234567", &["+36 06 20 123 4567", "+36 (06) 20/123-4567"]),
        ("+5491123456789", &["+54 11 15 2345 6789", "+54 011 15 2345-6789", "+54 9 11 2345 6789"]),
        ("+78121234567", &["+7 (812) 123-45-67", "+7 8 812 123 45 67"]),
        ("+5511961234567", &["+55 (11) 96123-4567", "+55 0 21 11 96123-4567"]),
        ("+79123456789", &["+7 8 912 345-67-89"]),
    ];
    for (address, spellings) in cases {
        for text in spellings.iter().chain([&address]) {
            let recipient =
                Recipient::parse(text).unwrap_or_else(|error| panic!("{text}: {error}"));
            assert_eq!(recipient.as_str(), address);
            assert_eq!(recipient.channel() == Channel::Phone, address.starts_with('+'));
        }
    }
}

#[test]
fn mailboxes_that_may_be_someone_elses_are_not_folded() {
    for mailbox in ["a.da", "ada+tag", "mıke", "mİke", "ſam", "straße", "ａda", "ﬁn"] {
        let address = format!("{mailbox}@example.com");
        assert_eq!(Recipient::parse(&address).unwrap().as_str(), address);
    }
    assert_ne!(Recipient::parse("a@straße.de").unwrap(), Recipient::parse("a@strasse.de").unwrap());
}

#[test]
fn a_refusal_names_the_cause() {
    for (text, cause) in [
        ("", Unrecognized),
        ("ada", Unrecognized),
        ("+1 415 555 2671 x12", Unrecognized),
        ("@example.com", Mailbox),
        ("a@example.com, b@example.com", Mailbox),
        ("a\r\nBcc: b@example.com", Mailbox),
        ("a\u{200d}da@example.com", Mailbox),
        ("mi\u{212a}e@example.com", Mailbox),
        ("ada@gmail", Domain),
        ("ada@example.com\r\nX: y", Domain),
        ("ada@127.0.0.1", Domain),
        ("(415) 555-2671", NoRegion),
        ("+", Number),
        ("+0123456789", Number),
        ("+999 1234 5678", Number),
        ("+52 1 222 123 4567", Number),
        ("+1 415 555 267", Number),
        ("+1 1 061 299 0456", Number),
        ("+7 8 039 861 2331", Number),
        ("+52 1 061 299 0456", Number),
        ("+49 1234 5678 9012 3456", Number),
        (&format!("{}@example.com", "a".repeat(65)), TooLong),
        (&"1".repeat(2_000), TooLong),
    ] {
        assert_eq!(Recipient::parse(text), Err(cause), "{text:?}");
    }
}

#[test]
fn deserializing_parses() {
    let recipient: Recipient = serde_json::from_str(r#""Ada@Example.com""#).unwrap();
    assert_eq!(serde_json::to_string(&recipient).unwrap(), r#""ada@example.com""#);
    assert!(serde_json::from_str::<Recipient>(r#""ada""#).is_err());
}

#[test]
fn national_forms_are_read_by_region() {
    for (text, region, number) in [
        ("020 7946 0958", "gb", "+442079460958"),
        ("00 39 02 1234 5678", "GB", "+390212345678"),
        ("+1 415 555 2671", "GB", "+14155552671"),
        ("011 44 20 7946 0958", "US", "+442079460958"),
        ("1 (415) 555-2671", "US", "+14155552671"),
        ("(416) 555-2671", "US", "+14165552671"),
        ("8 (812) 123-45-67", "RU", "+78121234567"),
        ("393 123 4567", "IT", "+393931234567"),
        ("91234 56789", "IN", "+919123456789"),
        ("91 91234 56789", "IN", "+919123456789"),
        ("011 15-2345-6789", "AR", "+5491123456789"),
        ("１３１ ２３４５ ６７８９", "CN", "+8613123456789"),
    ] {
        assert_eq!(Recipient::parse_in(text, region).as_ref().map(|r| r.as_str()), Ok(number));
    }
    assert_eq!(Recipient::parse_in("49 151 23456789", "DE"), Err(Ambiguous));
    assert_eq!(Recipient::parse_in("555 2671", "US"), Err(Number));
    for region in ["UK", "001", ""] {
        assert_eq!(Recipient::parse_in("020 7946 0958", region), Err(UnknownRegion));
    }
}

proptest! {
    #![proptest_config(Config {
        cases: 2_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default()
    })]

    /// Otherwise the address that a code went to could have a record of its own.
    #[test]
    fn the_one_spelling_reads_back_as_itself(
        text in "[aJΣİıßÅ\u{30c}\u{301}\u{345}ᾼ.+]{1,4}@[aÜß。.-]{1,3}\\.de|\\+[0-9 ]{4,18}|\\PC{0,9}",
    ) {
        if let Ok(recipient) = Recipient::parse(&text) {
            prop_assert_eq!(Recipient::parse(recipient.as_str()), Ok(recipient));
        }
    }
}
