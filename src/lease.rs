//! Working under a lease: renewing it, and finishing the work before it is given up.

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

/// Runs `work` in a task of its own, so that it ends even if the caller is dropped.
#[cfg(any(feature = "cache", feature = "lock"))]
pub(crate) async fn run_to_end<F>(work: F) -> F::Output
where
    F: Future<Output: Send> + Send + 'static,
{
    let task = tokio::spawn(tracing::Instrument::in_current_span(work));
    match task.await.map_err(|error| error.try_into_panic()) {
        Ok(output) => output,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and drops the caller next.
        Err(Err(_)) => std::future::pending().await,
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
