//! Sign-in links.

use axum::response::IntoResponse;
use cloakroom::{
    Store,
    code::{Codes, LinkError::*},
};

use super::fixtures::*;
use crate::support::Backend;

on_every_store!(of_fifty_uses_of_a_link_one_wins);

async fn token(codes: &Codes) -> String {
    codes.link(&codes.issue(&ada()).await.unwrap()).unwrap().as_str().to_owned()
}

async fn of_fifty_uses_of_a_link_one_wins(backend: &Backend) {
    let instances = [instance(backend, secret(7)).await, instance(backend, secret(7)).await];
    let token = token(&instances[0]).await;
    let visit = |codes: Codes| {
        let token = token.clone();
        async move { codes.verify_link(&token).await }
    };
    let winners: Vec<_> = race(&instances, visit).await.into_iter().flatten().collect();
    assert_eq!(winners, [ada()]);
}

#[tokio::test]
async fn a_scanner_spends_nothing_by_looking_or_from_another_context() {
    let codes = in_memory();
    let hers = codes.with_context("her browser");
    let token = token(&hers).await;
    for _ in 0..20 {
        assert_eq!(hers.peek_link(&token).unwrap(), ada());
        refused!(codes.with_context("scanner").verify_link(&token).await, Link(OtherContext));
    }
    assert_eq!(hers.verify_link(&token).await.unwrap(), ada());
}

#[tokio::test]
async fn a_link_and_its_code_spend_each_other() {
    let codes = in_memory();
    let code = sign_in(&codes, &ada()).await;
    refused!(codes.verify_link(codes.link(&code).unwrap().as_str()).await, Link(Expired));

    let code = codes.issue(&ada()).await.unwrap();
    codes.verify_link(codes.link(&code).unwrap().as_str()).await.unwrap();
    refused!(codes.verify(&ada(), code.as_str()).await, Expired);
}

#[tokio::test]
async fn a_cut_or_altered_link_is_a_422_that_says_so() {
    let codes = in_memory();
    let token = token(&codes).await;
    for at in 0..token.len() {
        let other = if token[at..].starts_with('B') { 'C' } else { 'B' };
        let altered = format!("{}{other}{}", &token[..at], &token[at + 1..]);
        for damaged in [&token[..at], &token[at + 1..], &altered] {
            refused!(codes.verify_link(damaged).await, Link(Damaged));
        }
    }
    let refusal = codes.peek_link(&token[..40]).unwrap_err();
    assert!(refusal.to_string().contains("incomplete"));
    assert_eq!(refusal.into_response().status(), 422);

    let reset = Codes::builder(Store::memory(), "reset", secret(7)).build().unwrap();
    refused!(reset.peek_link(&token), Link(Damaged));
    let pasted = format!(" {}\r\n{}>).\n", &token[..70], &token[70..]);
    codes.verify_link(&pasted).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_link_expires_with_its_message_and_outlasts_wrong_guesses() {
    let codes = in_memory();
    let old = token(&codes).await;
    tokio::time::advance(5 * MINUTE).await;
    refused!(codes.peek_link(&old), Link(Expired));

    let code = codes.issue(&ada()).await.unwrap();
    exhaust(&codes, &code).await;
    codes.verify_link(codes.link(&code).unwrap().as_str()).await.unwrap();
}

#[tokio::test]
async fn a_link_survives_the_next_step_of_a_rotation() {
    let store = Store::memory();
    let with = |secret| Codes::builder(store.clone(), "login", secret).build().unwrap();
    let token = token(&with(secret(1).also_accept(secret(2)))).await;
    with(secret(2).also_accept(secret(1))).verify_link(&token).await.unwrap();
}
