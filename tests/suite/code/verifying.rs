//! Single use, budgets and scope, across instances.

use std::collections::HashSet;

use cloakroom::{
    Store,
    code::{Codes, Recipient},
};

use super::fixtures::*;
use crate::support::Backend;

on_every_store!(
    of_fifty_right_answers_one_wins,
    of_fifty_wrong_answers_five_are_judged,
    of_fifty_requests_one_is_sent,
    a_code_is_bound_to_purpose_recipient_and_context,
    other_contexts_share_the_budgets_but_displace_no_code,
    unlock_refills_budgets_and_revives_no_code,
    cancel_ends_the_codes_and_links_of_every_context,
    with_repeats_fifty_right_answers_from_one_context_all_succeed,
);

async fn pair(backend: &Backend) -> [Codes; 2] {
    [instance(backend, secret(7)).await, instance(backend, secret(7)).await]
}

async fn of_fifty_right_answers_one_wins(backend: &Backend) {
    let instances = pair(backend).await;
    let code = instances[0].issue(&ada()).await.unwrap();
    assert_eq!(race_guess(&instances, &ada(), code.as_str()).await, (1, 0));
}

async fn of_fifty_wrong_answers_five_are_judged(backend: &Backend) {
    let instances = pair(backend).await;
    let code = instances[0].issue(&ada()).await.unwrap();
    assert_eq!(race_guess(&instances, &ada(), &wrong(&code)).await, (0, 5));
    refused!(instances[1].verify(&ada(), code.as_str()).await, TooManyGuesses { .. });
}

async fn of_fifty_requests_one_is_sent(backend: &Backend) {
    let instances = [backend.store().await, backend.store().await];
    let instances = instances.map(|store| builder(store).build().unwrap());
    let results = race(&instances, |codes| async move { codes.issue(&ada()).await }).await;
    assert_eq!(results.iter().flatten().count(), 1);
}

async fn a_code_is_bound_to_purpose_recipient_and_context(backend: &Backend) {
    let codes = instance(backend, secret(7)).await;
    let reset = Codes::builder(backend.store().await, "reset", secret(7)).digits(10);
    let code = codes.with_context("ab").issue(&ada()).await.unwrap();
    let bob = Recipient::parse("bob@example.com").unwrap();
    for (other, to) in [
        (reset.build().unwrap().with_context("ab"), ada()),
        (codes.with_context("ab"), bob),
        (codes.with_context("a").with_context("b"), ada()),
        (codes.with_context(""), ada()),
        (codes.clone(), ada()),
    ] {
        refused!(other.verify(&to, code.as_str()).await, Expired);
        other.issue(&to).await.unwrap();
        refused!(other.verify(&to, code.as_str()).await, Wrong { .. });
    }
    codes.with_context("ab").verify(&ada(), code.as_str()).await.unwrap();
}

async fn other_contexts_share_the_budgets_but_displace_no_code(backend: &Backend) {
    let codes = instance(backend, secret(7)).await;
    let code = codes.issue(&ada()).await.unwrap();
    for (context, left) in (1..10).zip([4, 3, 2, 1].map(Some).into_iter().chain([None; 5])) {
        let other = codes.with_context([context]);
        other.issue(&ada()).await.unwrap();
        if let Some(left) = left {
            let refusal = other.verify(&ada(), code.as_str()).await.unwrap_err();
            assert_eq!(format!("{refusal:?}"), format!("Wrong {{ guesses_left: {left} }}"));
        }
    }
    refused!(codes.with_context("more").issue(&ada()).await, TooManySends { .. });
    codes.verify(&ada(), code.as_str()).await.unwrap();
}

async fn unlock_refills_budgets_and_revives_no_code(backend: &Backend) {
    let codes = builder(backend.store().await).lock_out(1, DAY).build().unwrap();
    let code = codes.issue(&ada()).await.unwrap();
    exhaust(&codes, &code).await;
    refused!(codes.verify(&ada(), code.as_str()).await, LockedOut { .. });
    codes.unlock(&ada()).await.unwrap();
    codes.issue(&ada()).await.unwrap();
    codes.verify(&ada(), code.as_str()).await.unwrap();
    codes.unlock(&ada()).await.unwrap();
    refused!(codes.verify(&ada(), code.as_str()).await, Expired);
}

async fn cancel_ends_the_codes_and_links_of_every_context(backend: &Backend) {
    let [codes, other] = pair(backend).await;
    let bob = codes.issue(&to("bob@example.com")).await.unwrap();
    let mut sent = Vec::new();
    for codes in [codes.clone(), codes.with_context("browser")] {
        sent.push((codes.issue(&ada()).await.unwrap(), codes));
    }
    other.cancel(&ada()).await.unwrap();
    for (code, codes) in sent {
        refused!(codes.verify(&ada(), code.as_str()).await, Expired);
        refused!(codes.verify_link(codes.link(&code).unwrap().as_str()).await, Link(_));
        assert_ne!(sign_in(&codes, &ada()).await.as_str(), code.as_str());
    }
    codes.verify(bob.recipient(), bob.as_str()).await.unwrap();
}

async fn with_repeats_fifty_right_answers_from_one_context_all_succeed(backend: &Backend) {
    let instances = [backend.store().await, backend.store().await]
        .map(|store| builder(store).accept_repeats(MINUTE).build().unwrap().with_context("tab"));
    let code = instances[0].issue(&ada()).await.unwrap();
    assert_eq!(race_guess(&instances, &ada(), code.as_str()).await, (50, 0));
}

#[tokio::test(start_paused = true)]
async fn a_repeat_needs_the_setting_the_context_and_the_window() {
    let by_default = in_memory().with_context("tab");
    let code = sign_in(&by_default, &ada()).await;
    refused!(by_default.verify(&ada(), code.as_str()).await, Expired);

    let codes = builder(Store::memory()).accept_repeats(MINUTE).build().unwrap();
    let code = sign_in(&codes, &ada()).await;
    refused!(codes.verify(&ada(), code.as_str()).await, Expired);

    let tab = codes.with_context("tab");
    let code = sign_in(&tab, &ada()).await;
    refused!(codes.with_context("other").verify(&ada(), code.as_str()).await, Expired);
    for works in [true, false] {
        tokio::time::advance(MINUTE / 2).await;
        assert_eq!(tab.verify(&ada(), code.as_str()).await.is_ok(), works);
    }

    let code = sign_in(&tab, &ada()).await;
    let fresh = tab.issue(&ada()).await.unwrap();
    refused!(tab.verify(&ada(), code.as_str()).await, Expired);
    tab.verify(&ada(), fresh.as_str()).await.unwrap();

    let code = sign_in(&tab, &ada()).await;
    codes.cancel(&ada()).await.unwrap();
    refused!(tab.verify(&ada(), code.as_str()).await, Expired);
}

#[tokio::test]
async fn guesses_at_a_repeatable_code_are_counted() {
    let codes =
        builder(Store::memory()).accept_repeats(MINUTE).build().unwrap().with_context("tab");
    let code = sign_in(&codes, &ada()).await;
    assert_eq!(exhaust(&codes, &code).await, 5);
    refused!(codes.verify(&ada(), code.as_str()).await, TooManyGuesses { .. });
}

#[tokio::test]
async fn input_that_cannot_be_a_code_costs_no_guess() {
    let codes = in_memory();
    let code = codes.issue(&ada()).await.unwrap();
    for typed in ["", "12345", "1234567", "abcdef"] {
        refused!(codes.verify(&ada(), typed).await, Malformed { digits: 6, .. });
    }
    assert_eq!(exhaust(&codes, &code).await, 5);
}

#[tokio::test]
async fn every_digit_occurs_in_every_place_and_pasted_codes_verify() {
    let codes = in_memory();
    let mut seen = HashSet::new();
    for user in 0..300 {
        let to = Recipient::parse(&format!("{user}@example.com")).unwrap();
        let code = codes.issue(&to).await.unwrap();
        seen.extend(code.as_str().char_indices());
        let (start, end) = code.as_str().split_at(3);
        codes.verify(&to, &format!("\u{200e}{start} - {end}\n")).await.unwrap();
    }
    assert_eq!(seen.len(), 60);
}
