//! A queue's settings, and the rule for what becomes of a job after an attempt.

use std::time::Duration;

use bytes::Bytes;

use super::record::{Note, Record};
use crate::{ErrorKind, backoff::Backoff};

/// How long a job in a newer format is put aside, so that a newer worker may get it.
const NEWER_FORMAT_PAUSE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug)]
pub(super) struct Policy {
    pub(super) concurrency: usize,
    pub(super) max_attempts: u32,
    pub(super) backoff: Backoff,
    pub(super) lease: Duration,
    pub(super) job_timeout: Duration,
    pub(super) shutdown_timeout: Duration,
    /// The most jobs that may be waiting, and as many may be overdue and in backoff.
    pub(super) bound: Option<u64>,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            concurrency: 16,
            max_attempts: 10,
            backoff: Backoff { first: Duration::from_secs(2), longest: Duration::from_secs(600) },
            lease: Duration::from_secs(30),
            job_timeout: Duration::from_secs(300),
            shutdown_timeout: Duration::from_secs(25),
            bound: None,
        }
    }
}

/// Where a job goes when it leaves its worker.
#[derive(Debug)]
pub(super) enum Fate {
    Done,
    /// Back to the waiting jobs.
    Returned {
        job: Bytes,
    },
    Delayed {
        job: Bytes,
        delay: Duration,
    },
    Dead {
        job: Bytes,
        note: Note,
    },
}

impl Policy {
    /// The fate of the `stored` job after a failed attempt.
    pub(super) fn after_failure(&self, stored: &Bytes, reason: &str) -> Fate {
        let record = match Record::decode(stored) {
            Ok(record) => record,
            Err(error) if error.kind() == ErrorKind::NewerFormat => {
                return Fate::Delayed { job: stored.clone(), delay: NEWER_FORMAT_PAUSE };
            }
            Err(error) => {
                return Fate::Dead { job: stored.clone(), note: Note::new(1, &error.to_string()) };
            }
        };
        let failures = record.failures.saturating_add(1);
        if failures >= self.max_attempts {
            // Stored as new, so that retrying the dead letter gives it all its attempts again.
            let job = Record { failures: 0, ..record }.encode();
            return Fate::Dead { job, note: Note::new(failures, reason) };
        }
        // Jitter also parts a job that kills its worker from those that died with it.
        let delay = self.backoff.pause(record.failures);
        Fate::Delayed { job: Record { failures, ..record }.encode(), delay }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::{codec::Value, queue::JobId, testing::seeded};

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_failing_job_backs_off_and_dies_as_it_was_pushed(
            max_attempts in 1..80_u32,
        ) {
            let policy = Policy { max_attempts, ..Policy::default() };
            let value = Value::encode("hi", "it").unwrap();
            let pushed = Record { id: JobId([7; 16]), failures: 0, value: value.borrowed() }.encode();
            let (mut stored, mut ceiling, mut attempts) = (pushed.clone(), policy.backoff.first, 1);
            let last = loop {
                match policy.after_failure(&stored, "down") {
                    Fate::Delayed { job, delay } if attempts < 100 => {
                        prop_assert!((ceiling / 2..=ceiling).contains(&delay));
                        ceiling = (ceiling * 2).min(policy.backoff.longest);
                        (stored, attempts) = (job, attempts + 1);
                    }
                    last => break last,
                }
            };
            let Fate::Dead { job, note } = last else { panic!("{last:?}") };
            prop_assert_eq!(attempts, max_attempts);
            prop_assert_eq!((job, note), (pushed, Note::new(max_attempts, "down")));
        }

        #[test]
        fn bytes_that_are_no_job_are_kept_as_they_are(version in 0..4_u8, rest: [u8; 12]) {
            let stored = Bytes::from([&[version], rest.as_slice()].concat());
            match Policy::default().after_failure(&stored, "") {
                Fate::Dead { job, .. } if version <= 1 => prop_assert_eq!(job, stored),
                Fate::Delayed { job, .. } if version > 1 => prop_assert_eq!(job, stored),
                other => panic!("{other:?}"),
            }
        }
    }
}
