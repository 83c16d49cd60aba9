//! What the tests of codes share.

use std::time::Duration;

use cloakroom::{
    Secret, Store,
    code::{Code, CodeError, Codes, CodesBuilder, Recipient},
};
use tokio::task::JoinSet;

use crate::support::Backend;

pub const MINUTE: Duration = Duration::from_secs(60);
pub const DAY: Duration = Duration::from_secs(86_400);

pub fn secret(byte: u8) -> Secret {
    Secret::new([byte; 32]).unwrap()
}

pub fn ada() -> Recipient {
    Recipient::parse("ada@example.com").unwrap()
}

pub fn builder(store: Store) -> CodesBuilder {
    Codes::builder(store, "login", secret(7))
}

/// The defaults, on a store that follows tokio's clock.
pub fn in_memory() -> Codes {
    builder(Store::memory()).build().unwrap()
}

/// One more instance. It has no cooldown, and codes too long to be equal by chance.
pub async fn instance(backend: &Backend, secret: Secret) -> Codes {
    let builder = Codes::builder(backend.store().await, "login", secret);
    builder.digits(10).resend_after(Duration::ZERO).build().unwrap()
}

pub fn to(address: &str) -> Recipient {
    Recipient::parse(address).unwrap()
}

/// Asks for a code and enters it.
pub async fn sign_in(codes: &Codes, to: &Recipient) -> Code {
    let code = codes.issue(to).await.unwrap();
    codes.verify(to, code.as_str()).await.unwrap();
    code
}

/// A guess that differs from `code` in its last digit.
pub fn wrong(code: &Code) -> String {
    let (start, last) = code.as_str().split_at(code.as_str().len() - 1);
    format!("{start}{}", if last == "0" { 1 } else { 0 })
}

/// Guesses wrong until that is refused, and gives the number of guesses that were judged.
pub async fn exhaust(codes: &Codes, code: &Code) -> usize {
    for judged in 0..100 {
        match codes.verify(code.recipient(), &wrong(code)).await {
            Err(CodeError::Wrong { .. }) => {}
            Err(CodeError::TooManyGuesses { .. } | CodeError::LockedOut { .. }) => return judged,
            other => panic!("{other:?}"),
        }
    }
    panic!("the budget never ran out");
}

/// Makes 50 calls at once, spread over `instances`.
pub async fn race<T, F>(instances: &[Codes], call: impl Fn(Codes) -> F) -> Vec<Result<T, CodeError>>
where
    F: Future<Output = Result<T, CodeError>> + Send + 'static,
    T: Send + 'static,
{
    let calls: JoinSet<_> = instances.iter().cycle().take(50).cloned().map(call).collect();
    let results = calls.join_all().await;
    assert!(!results.iter().any(|result| matches!(result, Err(CodeError::Store(_)))));
    results
}

/// Sends `typed` 50 times at once, and counts those that won and those that were judged wrong.
pub async fn race_guess(instances: &[Codes], to: &Recipient, typed: &str) -> (usize, usize) {
    let guess = |codes: Codes| {
        let (to, typed) = (to.clone(), typed.to_owned());
        async move { codes.verify(&to, &typed).await }
    };
    let results = race(instances, guess).await;
    let wrong = results.iter().filter(|result| matches!(result, Err(CodeError::Wrong { .. })));
    (results.iter().flatten().count(), wrong.count())
}

/// Asserts that a call was refused in this way.
macro_rules! refused {
    ($result:expr, $($pattern:tt)+) => {
        match $result {
            Err(cloakroom::code::CodeError::$($pattern)+) => {}
            other => panic!("expected {}, got {other:?}", stringify!($($pattern)+)),
        }
    };
}
pub(super) use refused;
