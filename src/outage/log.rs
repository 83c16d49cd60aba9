//! Logging an outage once, and not once for each call that fails.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// An outage is over when nothing has failed for this long. So a store that comes and goes makes
/// one outage, and a call that succeeds has nothing to report.
const QUIET: Duration = Duration::from_secs(15);
/// Trouble that never ends must not be forgotten.
const REMINDER: Duration = Duration::from_secs(300);

/// Decides which of a run of failures are logged.
#[derive(Debug, Default)]
pub(crate) struct OutageLog(Mutex<Option<Outage>>);

#[derive(Clone, Copy, Debug)]
struct Outage {
    logged: Instant,
    last_failure: Instant,
}

impl OutageLog {
    /// Notes a failure, and calls `log` if it starts an outage or a reminder is due.
    pub(crate) fn failed(&self, log: impl FnOnce()) {
        let now = Instant::now();
        let mut outage = self.0.lock();
        let known = outage.filter(|it| now - it.last_failure < QUIET && now - it.logged < REMINDER);
        *outage = Some(Outage { logged: known.map_or(now, |it| it.logged), last_failure: now });
        drop(outage);
        if known.is_none() {
            log();
        }
    }

    /// Gives the value of `result`, or notes its error as [`failed`](Self::failed) does.
    pub(crate) fn check<T, E>(&self, result: Result<T, E>, log: impl FnOnce(E)) -> Option<T> {
        result.map_err(|error| self.failed(|| log(error))).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn an_outage_is_logged_when_it_starts_and_every_five_minutes() {
        let (log, mut logged) = (OutageLog::default(), Vec::new());
        for second in 0..500 {
            if !(400..420).contains(&second) {
                log.failed(|| logged.push(second));
            }
            tokio::time::advance(Duration::from_secs(1)).await;
        }
        assert_eq!(logged, [0, 300, 420]);
    }
}
