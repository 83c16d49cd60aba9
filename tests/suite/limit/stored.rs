//! What a bucket leaves in Redis, and what it makes of what it finds there.

use std::time::Duration;

use cloakroom::{ErrorKind, limit::LimitError};
use redis::Cmd;

use super::{DAY, admitted, limiter};
use crate::support::{Backend, eventually};

/// A debt of 3,072 at 1,024 parts to a token, as of a time in the year 2248.
pub(super) const VERSION_1: &[u8] =
    b"\x01tb\x42\xa0\0\0\0\0\0\0\x40\xa8\0\0\0\0\0\0\x40\x90\0\0\0\0\0\0";

/// For a quota of 3 tokens in 1,024 ms, the same debt at the same time.
const VERSION_2: &[u8] = b"\x02tb\x40\x08\0\0\0\0\0\0\x40\x90\0\0\0\0\0\0\
    \x42\xa0\0\0\0\0\0\0\x40\xa8\0\0\0\0\0\0";

on_every_redis!(
    what_version_1_counted_carries_over_once_and_is_left_alone,
    version_2_is_pinned,
    a_key_lasts_until_its_bucket_is_full,
    a_clock_that_fell_back_does_not_stop_the_refill,
    a_corrupt_bucket_counts_as_full_and_is_replaced,
    a_newer_bucket_is_an_error_and_is_left_alone,
);

fn key(backend: &Backend) -> String {
    format!("{}:limit:api:a#2", backend.namespace)
}

async fn what_version_1_counted_carries_over_once_and_is_left_alone(backend: &Backend) {
    let old_key = format!("{}:limit:api:a", backend.namespace);
    backend.query::<()>(&Cmd::set(&old_key, VERSION_1));
    let instances =
        [limiter(backend.store().await, 10, DAY), limiter(backend.store().await, 10, DAY)];
    assert_eq!(admitted(&instances, "a", 40).await, 7);
    assert_eq!(backend.query::<Vec<u8>>(&Cmd::get(old_key)), VERSION_1);
}

async fn version_2_is_pinned(backend: &Backend) {
    backend.query::<()>(&Cmd::set(key(backend), VERSION_2));
    let limiter = limiter(backend.store().await, 10, Duration::from_millis(1 << 30));
    assert_eq!(limiter.check("a").await.unwrap().remaining(), 6);

    let stored: Vec<u8> = backend.query(&Cmd::get(key(backend)));
    assert_eq!(stored[..19], VERSION_2[..19]);
    assert_eq!(&stored[35..51], b"\x40\x24\0\0\0\0\0\0\x41\xd0\0\0\0\0\0\0");
    assert_eq!(&stored[59..], b"\x41\xf0\0\0\0\0\0\0");
}

async fn a_key_lasts_until_its_bucket_is_full(backend: &Backend) {
    let limiter = limiter(backend.store().await, 24, DAY);
    limiter.check_n("a", 2).await.unwrap();
    limiter.check_n("untouched", 0).await.unwrap();

    assert_eq!(backend.keys("*"), [key(backend)]);
    assert!((7100..=7200).contains(&backend.query::<i64>(&Cmd::ttl(key(backend)))));
}

async fn a_clock_that_fell_back_does_not_stop_the_refill(backend: &Backend) {
    backend.query::<()>(&Cmd::set(key(backend), VERSION_2));
    let limiter = limiter(backend.store().await, 3, Duration::from_millis(1024));
    assert!(limiter.check("a").await.is_err());
    eventually("a token is back", async || limiter.check("a").await.is_ok()).await;
}

async fn a_corrupt_bucket_counts_as_full_and_is_replaced(backend: &Backend) {
    let not_a_number = [&VERSION_2[..27], &f64::NAN.to_be_bytes()].concat();
    let key = key(backend);
    for damage in [
        Cmd::set(&key, "garbage"),
        Cmd::set(&key, &VERSION_2[..20]),
        Cmd::set(&key, not_a_number),
        Cmd::lpush(&key, "a list"),
    ] {
        backend.query::<()>(&Cmd::del(&key));
        backend.query::<()>(&damage);
        // The second instance knows of the first check only through Redis.
        for left in [9, 8] {
            let limiter = limiter(backend.store().await, 10, DAY);
            assert_eq!(limiter.check("a").await.unwrap().remaining(), left);
        }
    }
}

async fn a_newer_bucket_is_an_error_and_is_left_alone(backend: &Backend) {
    backend.query::<()>(&Cmd::set(key(backend), b"\x03tb"));
    let error = limiter(backend.store().await, 10, DAY).check("a").await.unwrap_err();
    assert!(matches!(error, LimitError::Store(error) if error.kind() == ErrorKind::NewerFormat));
    assert_eq!(backend.query::<Vec<u8>>(&Cmd::get(key(backend))), b"\x03tb");
}
