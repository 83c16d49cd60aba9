//! SMS pumping and mail bombing.

use cloakroom::{
    Store,
    code::{
        CodeError, Codes,
        RecipientError::{self, *},
    },
};

use super::fixtures::*;
use crate::support::Backend;

on_every_store!(parallel_sends_cannot_outrun_a_cap);

/// Asks for a code for each address, and counts those that are sent.
async fn sent(codes: &Codes, addresses: impl Iterator<Item = String>) -> usize {
    let mut sent = 0;
    for address in addresses {
        match codes.issue(&to(&address)).await {
            Ok(_) => sent += 1,
            refusal => refused!(refusal, TooManySends { .. }),
        }
    }
    sent
}

async fn refusal(codes: &Codes, address: &str) -> Option<RecipientError> {
    match codes.issue(&to(address)).await {
        Ok(_) => None,
        Err(CodeError::Recipient(error)) => Some(error),
        Err(other) => panic!("{address}: {other:?}"),
    }
}

fn in_block(n: u32) -> String {
    format!("+44740012{n:04}")
}

#[tokio::test]
async fn only_assigned_geographic_numbers_get_codes_by_default() {
    let (codes, any) = (in_memory(), builder(Store::memory()).allow_any_number().build().unwrap());
    for (number, expected) in [
        ("+44 7400 123456", None),
        ("+44 20 7946 0958", None),
        ("+1 876 210 1234", None),
        ("+881 6 123 45678", Some(NonGeographic)),
        ("+870 301 234 567", Some(NonGeographic)),
        ("+882 3421234", Some(NonGeographic)),
        ("+44 70 1234 5678", Some(NonGeographic)),
        ("+44 901 234 5678", Some(NonGeographic)),
        ("+1 900 234 5678", Some(NonGeographic)),
        ("+1 800 234 5678", Some(NonGeographic)),
        ("+1 999 234 5678", Some(Number)),
    ] {
        assert_eq!(refusal(&codes, number).await, expected, "{number}");
        assert_eq!(refusal(&any, number).await, None, "{number}");
    }
}

#[tokio::test]
async fn a_list_of_countries_tells_apart_those_that_share_a_code() {
    let codes = builder(Store::memory()).allowed_countries(["us", "GB"]).build().unwrap();
    for (address, expected) in [
        ("+1 415 555 2671", None),
        ("+44 7400 123456", None),
        ("+tag@example.de", None),
        ("+1 876 210 1234", Some(Country)),
        ("+1 416 555 2671", Some(Country)),
        ("+49 151 23456789", Some(Country)),
    ] {
        assert_eq!(refusal(&codes, address).await, expected, "{address}");
    }
}

#[tokio::test]
async fn all_spellings_of_a_mailbox_share_a_cap_that_spares_the_plain_one() {
    let codes = in_memory();
    assert_eq!(sent(&codes, (0..1_000).map(|n| format!("ada+{n}@gmail.com"))).await, 10);
    let others = ["a.da@gmail.com", "ada@googlemail.com", "A.D.A+x+y@gmail.com"];
    assert_eq!(sent(&codes, others.into_iter().map(String::from)).await, 0);
    for address in ["ada@gmail.com", "bob+1@gmail.com", "ada+1@example.com"] {
        sign_in(&codes, &to(address)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_block_gets_thirty_unverified_sends_an_hour() {
    let codes = in_memory();
    let regular = to(&in_block(9_999));
    sign_in(&codes, &regular).await;
    assert_eq!(sent(&codes, (0..1_000).map(|n| in_block(n * 9))).await, 30);
    sign_in(&codes, &regular).await;
    sign_in(&codes, &to("+447400130000")).await;

    tokio::time::advance(60 * MINUTE).await;
    assert_eq!(sent(&codes, (1_000..1_100).map(in_block)).await, 30);
    codes.unlock(&to(&in_block(2_000))).await.unwrap();
    sign_in(&codes, &to(&in_block(2_000))).await;
}

#[tokio::test]
async fn verified_and_refused_sends_cost_the_neighbours_nothing() {
    let codes = in_memory();
    for n in 0..100 {
        let code = codes.issue(&to(&in_block(n))).await.unwrap();
        refused!(codes.issue(code.recipient()).await, TooSoon { .. });
        codes.verify(code.recipient(), code.as_str()).await.unwrap();
    }
}

#[tokio::test]
async fn failed_deliveries_to_a_block_count_half() {
    let codes = in_memory();
    for n in 0..60 {
        codes.undelivered(&codes.issue(&to(&in_block(n))).await.unwrap()).await.unwrap();
    }
    refused!(codes.issue(&to(&in_block(60))).await, TooManySends { .. });
}

async fn parallel_sends_cannot_outrun_a_cap(backend: &Backend) {
    let instances = [instance(backend, secret(7)).await, instance(backend, secret(7)).await];
    let tagged = async |codes: Codes| {
        codes.issue(&to(&format!("ada+{}@example.com", rand::random::<u64>()))).await
    };
    assert_eq!(race(&instances, tagged).await.iter().flatten().count(), 10);
}
