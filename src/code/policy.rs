//! The settings that the rules follow.

use std::{ops::Range, time::Duration};

use crate::{
    Error, Result,
    settings::{self, Setting},
};

const MINUTE: Duration = Duration::from_secs(60);
pub(super) const HOUR: Duration = Duration::from_secs(60 * 60);
const DAY: Duration = Duration::from_secs(24 * 60 * 60);
/// Each guess and send in a window is stored, so the counts bound the size of a record.
const MAX_COUNT: u32 = 10_000;
/// Sends whose code was verified may be this many times as many as `max_sends`.
const VERIFIED_FACTOR: u32 = 10;

#[derive(Clone, Debug)]
pub(super) struct Policy {
    pub(super) digits: u32,
    pub(super) lifetime: Duration,
    pub(super) max_guesses: u32,
    pub(super) guess_window: Duration,
    pub(super) resend_after: Duration,
    pub(super) max_sends: u32,
    pub(super) send_window: Duration,
    pub(super) budgets_per_lock_out: u32,
    pub(super) first_lock_out: Duration,
    pub(super) forget_after: Duration,
    pub(super) trust_for: Duration,
    pub(super) repeat_within: Duration,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            digits: 6,
            lifetime: 5 * MINUTE,
            max_guesses: 5,
            guess_window: 15 * MINUTE,
            resend_after: MINUTE,
            max_sends: 10,
            send_window: DAY,
            budgets_per_lock_out: 3,
            first_lock_out: DAY,
            forget_after: 30 * DAY,
            trust_for: 90 * DAY,
            repeat_within: Duration::ZERO,
        }
    }
}

impl Policy {
    /// Every possible code. A code is kept as a number with a 1 in front of its digits, which
    /// preserves its length and its leading zeros.
    pub(super) fn values(&self) -> Range<u64> {
        let count = 10_u64.pow(self.digits);
        count..2 * count
    }

    pub(super) fn max_verified_sends(&self) -> u32 {
        (self.max_sends * VERIFIED_FACTOR).min(MAX_COUNT)
    }

    /// The policy of a record that only counts the sends to a mailbox or a block of numbers.
    pub(super) fn for_group(setting: &str, (count, window): (u32, Duration)) -> Result<Self> {
        settings::within(setting, count, 1..=MAX_COUNT)?;
        settings::within(&format!("the window of {setting}"), window, Duration::from_millis(1)..)?;
        let resend_after = Duration::ZERO;
        Ok(Self { max_sends: count, send_window: window, resend_after, ..Self::default() })
    }

    pub(super) fn check(&self) -> Result<()> {
        settings::within("digits", self.digits, 4..=10)?;
        settings::within("max_guesses", self.max_guesses, 1..=MAX_COUNT)?;
        settings::within("max_sends", self.max_sends, 1..=MAX_COUNT)?;
        settings::within("lock_out", self.budgets_per_lock_out, 1..=MAX_COUNT)?;
        let guess_window = ("the window of max_guesses", self.guess_window);
        let send_window = ("the window of max_sends", self.send_window);
        let lock_out = ("the length of lock_out", self.first_lock_out);
        let forget_after = ("forget_after", self.forget_after);
        for (name, length) in [("lifetime", self.lifetime), guess_window, send_window, lock_out] {
            settings::within(name, length, Duration::from_millis(1)..)?;
        }
        for ((inner, short), (outer, long)) in [
            (("resend_after", self.resend_after), send_window),
            (("accept_repeats", self.repeat_within), ("lifetime", self.lifetime)),
            (guess_window, forget_after),
            (lock_out, forget_after),
        ] {
            if short > long {
                let (short, long) = (short.show(), long.show());
                return Err(Error::config(format!(
                    "{inner} ({short}) is longer than {outer} ({long}); raise {outer}"
                )));
            }
        }
        Ok(())
    }
}
