//! Renewing a lease while its holder works.

use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};

use crate::Result;

/// The longest pause before a renewal that failed is tried again.
const RETRY_PAUSE: Duration = Duration::from_millis(250);

/// What the store said to a renewal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Renewal {
    Held,
    Lost,
}

/// Calls `renew` after each third of a lease of `length`, and returns once the lease is lost.
///
/// `asked` is when the lease was asked for. The store starts it later, so counting from there errs
/// on the safe side. A renewal that fails is soon tried again. Drop the future to stop renewing.
pub(crate) async fn renew_until_lost<F: Future<Output = Result<Renewal>>>(
    length: Duration,
    mut asked: Instant,
    mut renew: impl FnMut() -> F,
) {
    loop {
        sleep_until(asked + length / 3).await;
        let started = Instant::now();
        match renew().await {
            Ok(Renewal::Held) => asked = started,
            Ok(Renewal::Lost) => return,
            Err(error) => {
                tracing::debug!(%error, "could not renew a lease");
                sleep(RETRY_PAUSE.min(length / 10)).await;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Error;

    #[tokio::test(start_paused = true)]
    async fn a_lease_is_renewed_each_third_and_sooner_after_a_failure() {
        let (start, mut times) = (Instant::now(), Vec::new());
        let down = Err(Error::unavailable("down"));
        let mut answers = vec![Ok(Renewal::Lost), Ok(Renewal::Held), down, Ok(Renewal::Held)];
        renew_until_lost(Duration::from_secs(30), start, || {
            times.push(start.elapsed().as_millis());
            std::future::ready(answers.pop().unwrap())
        })
        .await;
        assert_eq!(times, [10_000, 20_000, 20_250, 30_250]);
    }
}
