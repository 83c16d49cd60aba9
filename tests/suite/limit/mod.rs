//! Rate limits.

mod bucket;
mod clock;
mod layer;
mod outage;
mod stored;
mod users;

use std::time::Duration;

use cloakroom::{
    Store,
    limit::{LimitError, RateLimiter},
};

/// Long enough that no token comes back during a test.
const DAY: Duration = Duration::from_secs(24 * 3600);

fn limiter(store: Store, tokens: u32, per: Duration) -> RateLimiter {
    RateLimiter::builder(store, "api").quota(tokens, per).build().unwrap()
}

/// Makes `count` checks in parallel, spread over `instances`, and counts those that pass.
async fn admitted(instances: &[RateLimiter], key: &str, count: usize) -> usize {
    let checks = instances.iter().cycle().take(count).map(|limiter| {
        let (limiter, key) = (limiter.clone(), key.to_owned());
        tokio::spawn(async move { limiter.check(key).await })
    });
    let outcomes = futures_util::future::try_join_all(checks).await.unwrap();
    assert!(!outcomes.iter().any(|outcome| matches!(outcome, Err(LimitError::Store(_)))));
    outcomes.iter().flatten().count()
}
