//! What a verified code earns: no cooldown, a higher limit, and budgets that strangers cannot use.

use std::time::Duration;

use cloakroom::{Store, code::Codes};
use tokio::time::advance;

use super::fixtures::*;

/// Guesses wrong from fresh contexts until the shared budget is locked for a day.
async fn lock_out(codes: &Codes) {
    for round in 0..3 {
        advance(15 * MINUTE).await;
        let stranger = codes.with_context([round]);
        assert_eq!(exhaust(&stranger, &stranger.issue(&ada()).await.unwrap()).await, 5);
    }
    refused!(codes.with_context("new").issue(&ada()).await, LockedOut { .. });
}

#[tokio::test(start_paused = true)]
async fn a_stranger_cannot_lock_out_a_context_that_has_verified() {
    let codes = in_memory();
    let hers = codes.with_context("her browser");
    sign_in(&hers, &ada()).await;
    lock_out(&codes).await;
    sign_in(&hers, &ada()).await;
    refused!(codes.with_context("new").issue(&ada()).await, LockedOut { .. });
}

#[tokio::test(start_paused = true)]
async fn a_stranger_cannot_use_up_her_sends_or_start_her_cooldown() {
    let codes = in_memory();
    let hers = codes.with_context("her browser");
    sign_in(&hers, &ada()).await;
    for stranger in 0..10 {
        advance(MINUTE).await;
        codes.with_context([stranger]).issue(&ada()).await.unwrap();
    }
    refused!(codes.with_context("new").issue(&ada()).await, TooManySends { .. });
    sign_in(&hers, &ada()).await;
}

#[tokio::test]
async fn a_trusted_context_has_limits_of_its_own() {
    let codes = in_memory();
    let hers = codes.with_context("her browser");
    sign_in(&hers, &ada()).await;
    let code = hers.issue(&ada()).await.unwrap();
    refused!(hers.issue(&ada()).await, TooSoon { .. });
    assert_eq!(exhaust(&hers, &code).await, 5);
    sign_in(&codes.with_context("her phone"), &ada()).await;
    refused!(hers.verify(&ada(), code.as_str()).await, TooManyGuesses { .. });

    codes.unlock(&ada()).await.unwrap();
    hers.verify(&ada(), code.as_str()).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn trust_needs_a_context_and_the_same_recipient_and_it_ends() {
    let never = builder(Store::memory()).trust_contexts_for(Duration::ZERO).build().unwrap();
    for (codes, context, recipient, wait) in [
        (in_memory(), None, ada(), Duration::ZERO),
        (in_memory(), Some("hers"), to("eve@example.com"), Duration::ZERO),
        (in_memory(), Some("hers"), ada(), 90 * DAY),
        (never, Some("hers"), ada(), Duration::ZERO),
    ] {
        let hers = context.map_or(codes.clone(), |context| codes.with_context(context));
        sign_in(&hers, &recipient).await;
        advance(wait).await;
        lock_out(&codes).await;
        refused!(hers.issue(&ada()).await, LockedOut { .. });
    }
}

#[tokio::test(start_paused = true)]
async fn a_hundred_sign_ins_a_day_need_no_pause() {
    for browsers in [0, 1, 200_u8] {
        let codes = in_memory();
        let from =
            |n: u8| n.checked_rem(browsers).map_or(codes.clone(), |n| codes.with_context([n]));
        for n in 0..100 {
            sign_in(&from(n), &ada()).await;
        }
        refused!(from(100).issue(&ada()).await, TooManySends { retry_after: DAY, .. });
    }
}

#[tokio::test(start_paused = true)]
async fn a_second_request_learns_whether_its_own_code_is_on_the_way() {
    let codes = in_memory();
    let hers = codes.with_context("hers");
    for _ in 0..10 {
        advance(MINUTE).await;
        hers.issue(&ada()).await.unwrap();
        refused!(hers.issue(&ada()).await, TooSoon { already_sent: true, .. });
    }
    codes.unlock(&ada()).await.unwrap();
    hers.issue(&ada()).await.unwrap();
    refused!(codes.with_context("his").issue(&ada()).await, TooSoon { already_sent: false, .. });
}
