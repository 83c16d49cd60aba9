//! What visitors and operators are told.

use std::time::Duration;

use axum::response::IntoResponse;
use cloakroom::{
    Secret, Store,
    code::{CodeError, Codes, Recipient},
};
use http_body_util::BodyExt;

use super::fixtures::*;

/// The status, any `Retry-After` and the body.
async fn reply<T>(result: Result<T, CodeError>) -> String {
    let (head, body) = result.err().unwrap().into_response().into_parts();
    let wait = head.headers.get("retry-after").map_or("-", |value| value.to_str().unwrap());
    let body = body.collect().await.unwrap().to_bytes();
    format!("{} {wait} {}", head.status.as_u16(), str::from_utf8(&body).unwrap())
}

#[tokio::test(start_paused = true)]
async fn refusals_say_why_and_when_to_retry() {
    let codes = in_memory();
    let failed = codes.send(&ada(), async |_| Err::<(), _>("the provider's detail")).await;
    assert_eq!(reply(failed).await, "502 - The code could not be sent. Try again.");
    let code = codes.issue(&ada()).await.unwrap();
    tokio::time::advance(Duration::from_millis(500)).await;
    assert_eq!(
        reply(codes.issue(&ada()).await).await,
        "429 60 A code was requested a moment ago. Try again in 60 seconds."
    );
    assert_eq!(
        reply(codes.verify(&ada(), "1").await).await,
        "422 - Enter the 6 digits of the code."
    );
    exhaust(&codes, &code).await;
    assert_eq!(
        reply(codes.verify(&ada(), code.as_str()).await).await,
        "429 900 Too many wrong codes were entered. Try again in 15 minutes."
    );
    assert_eq!(
        reply(Recipient::parse("020 7946 0958").map_err(Into::into)).await,
        "422 - The number has no country code. Start it with + and that code."
    );
}

#[tokio::test]
async fn a_wrong_code_and_no_code_get_the_same_reply() {
    let codes = in_memory();
    let none = reply(codes.verify(&ada(), "123456").await).await;
    let code = codes.issue(&ada()).await.unwrap();
    assert_eq!(reply(codes.verify(&ada(), &wrong(&code)).await).await, none);
}

#[tokio::test]
async fn debug_shows_no_code_or_address() {
    let codes = in_memory();
    let code = codes.issue(&ada()).await.unwrap();
    let shown =
        format!("{:?}", (&code, codes.seal(&code).unwrap(), codes.link(&code).unwrap(), ada()));
    assert_eq!(shown, "(Code(..), SealedCode(..), LinkToken(..), Recipient(..))");
}

#[test]
fn bad_settings_fail_in_build_and_name_the_fix() {
    let good = builder(Store::memory());
    for (bad, fix) in [
        (Codes::builder(Store::memory(), "login", Secret::new("short").unwrap()), "openssl rand"),
        (Codes::builder(Store::memory(), "", secret(1)), "purpose"),
        (good.clone().digits(3), "between 4 and 10"),
        (good.clone().digits(u32::MAX), "between 4 and 10"),
        (good.clone().lifetime(Duration::ZERO), "lifetime"),
        (good.clone().max_guesses(0, MINUTE), "max_guesses"),
        (good.clone().max_sends(0, DAY), "max_sends"),
        (good.clone().lock_out(0, DAY), "lock_out"),
        (good.clone().resend_after(2 * DAY), "raise the window of max_sends"),
        (good.clone().accept_repeats(DAY), "raise lifetime"),
        (good.clone().max_sends_per_mailbox(0, DAY), "max_sends_per_mailbox"),
        (good.clone().max_sends_per_block(1, Duration::ZERO), "max_sends_per_block"),
        (good.clone().allowed_countries(["US", "UK"]), "ISO 3166"),
        (good.forget_after(DAY / 2), "raise forget_after"),
    ] {
        let message = bad.build().unwrap_err().to_string();
        assert!(message.contains(fix), "{message}");
    }
}
