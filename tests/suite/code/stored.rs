//! What Redis holds.

use cloakroom::{ErrorKind, Store, code::CodeError};
use redis::cmd;

use super::fixtures::*;
use crate::support::{Backend, Server};

on_every_redis!(
    without_a_code_no_key_is_created,
    the_record_hides_code_and_address_and_expires,
    a_newer_record_is_left_alone_and_a_corrupt_one_replaced,
);

/// The offset of the payload in a cell.
const PAYLOAD: usize = 25;

async fn without_a_code_no_key_is_created(backend: &Backend) {
    let codes = instance(backend, secret(1).also_accept(secret(2))).await;
    refused!(codes.verify(&ada(), "0123456789").await, Expired);
    codes.unlock(&ada()).await.unwrap();
    codes.cancel(&ada()).await.unwrap();
    assert_eq!(backend.keys("*"), [""; 0]);
}

async fn the_record_hides_code_and_address_and_expires(backend: &Backend) {
    let codes = instance(backend, secret(7)).await;
    let code = codes.issue(&ada()).await.unwrap();
    let [key] = backend.keys("code:login:*").try_into().unwrap();
    let stored = [key.as_bytes(), &backend.query::<Vec<u8>>(cmd("GET").arg(&key))].concat();
    let number = format!("1{}", code.as_str()).parse::<u64>().unwrap().to_be_bytes();
    for plain in [code.as_str().as_bytes(), &number, b"example"] {
        assert!(!stored.windows(plain.len()).any(|window| window == plain));
    }

    let hours = || (backend.query::<f64>(cmd("TTL").arg(&key)) / 3600.0).round();
    assert_eq!(hours(), 24.0);
    refused!(codes.verify(&ada(), &wrong(&code)).await, Wrong { .. });
    assert_eq!(hours(), 30.0 * 24.0);
    codes.verify(&ada(), code.as_str()).await.unwrap();
    assert_eq!(hours(), 24.0);

    let browser = codes.with_context("browser");
    sign_in(&browser, &ada()).await;
    assert_eq!(hours(), 90.0 * 24.0);
}

async fn a_newer_record_is_left_alone_and_a_corrupt_one_replaced(backend: &Backend) {
    let codes = instance(backend, secret(7)).await;
    let code = codes.issue(&ada()).await.unwrap();
    let [key] = backend.keys("*").try_into().unwrap();
    let overwrite = |bytes: &[u8]| backend.query::<()>(cmd("SETRANGE").arg((&key, PAYLOAD, bytes)));
    let stored = || backend.query::<Vec<u8>>(cmd("GET").arg(&key));

    overwrite(b"\x03");
    let before = stored();
    let Err(CodeError::Store(error)) = codes.issue(&ada()).await else { panic!() };
    assert_eq!((error.kind(), stored()), (ErrorKind::NewerFormat, before));

    overwrite(b"\x02\x01not the nonce");
    refused!(codes.verify(&ada(), code.as_str()).await, Expired);
    let code = codes.issue(&ada()).await.unwrap();
    codes.verify(&ada(), code.as_str()).await.unwrap();
}

#[tokio::test]
async fn a_full_redis_issues_nothing_but_still_counts_and_spends() {
    let server = Server::start();
    let store = Store::builder().timeout(MINUTE).connect(server.url()).await.unwrap();
    let codes = builder(store).resend_after(Default::default()).build().unwrap();
    let code = codes.issue(&ada()).await.unwrap();
    server.run::<()>("CONFIG SET maxmemory 1");

    refused!(codes.issue(&ada()).await, Store(_));
    refused!(codes.verify(&ada(), &wrong(&code)).await, Wrong { guesses_left: 4, .. });
    codes.verify(&ada(), code.as_str()).await.unwrap();
    refused!(codes.verify(&ada(), code.as_str()).await, Expired);
}
