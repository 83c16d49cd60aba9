//! Settings of [`Codes`].

use std::time::Duration;

#[cfg(feature = "phone")]
use super::recipient::NumberFilter;
use super::{
    Codes,
    destinations::Destinations,
    policy::{HOUR, Policy},
    records::Records,
};
use crate::{Result, Secret, Store, settings};

const SENDS_PER_BLOCK: u32 = 30;

/// Configures [`Codes`]. Start with [`Codes::builder`], and give all instances the same settings.
///
/// ```
/// use std::time::Duration;
///
/// use cloakroom::{Secret, Store, code::Codes};
///
/// let secret = Secret::new(rand::random::<[u8; 32]>())?;
/// let codes = Codes::builder(Store::memory(), "payment", secret)
///     .digits(8)
///     .lifetime(Duration::from_secs(120))
///     .build()?;
/// # Ok::<(), cloakroom::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct CodesBuilder {
    store: Store,
    purpose: String,
    secret: Secret,
    policy: Policy,
    per_mailbox: Option<(u32, Duration)>,
    per_block: Option<(u32, Duration)>,
    #[cfg(feature = "phone")]
    numbers: NumberFilter,
}

impl CodesBuilder {
    pub(super) fn new(store: Store, purpose: String, secret: Secret) -> Self {
        Self {
            store,
            purpose,
            secret,
            policy: Policy::default(),
            per_mailbox: None,
            per_block: None,
            #[cfg(feature = "phone")]
            numbers: NumberFilter::default(),
        }
    }

    /// The length of a code, from 4 to 10. Default: 6.
    pub fn digits(mut self, digits: u32) -> Self {
        self.policy.digits = digits;
        self
    }

    /// How long a code works after each send. Default: 5 minutes.
    pub fn lifetime(mut self, lifetime: Duration) -> Self {
        self.policy.lifetime = lifetime;
        self
    }

    /// A recipient's budget: `count` wrong guesses, at most 10,000, in any span of `window`.
    /// Default: 5 in 15 minutes.
    pub fn max_guesses(mut self, count: u32, window: Duration) -> Self {
        (self.policy.max_guesses, self.policy.guess_window) = (count, window);
        self
    }

    /// The least time between two sends to a recipient. A verified code lifts it. Default: 60 seconds.
    pub fn resend_after(mut self, cooldown: Duration) -> Self {
        self.policy.resend_after = cooldown;
        self
    }

    /// Allows `count` unverified sends to a recipient, at most 10,000, in any span of `window`.
    /// Those whose code was verified have a limit of their own, ten times as high.
    /// Default: 10 a day.
    pub fn max_sends(mut self, count: u32, window: Duration) -> Self {
        (self.policy.max_sends, self.policy.send_window) = (count, window);
        self
    }

    /// Locks a recipient out for `length` once `budgets` times [`max_guesses`](Self::max_guesses)
    /// guesses in a row were wrong, however slowly they came. Each further lock-out is twice as
    /// long, up to [`forget_after`](Self::forget_after). Default: 3 budgets and one day.
    pub fn lock_out(mut self, budgets: u32, length: Duration) -> Self {
        (self.policy.budgets_per_lock_out, self.policy.first_lock_out) = (budgets, length);
        self
    }

    /// How long wrong guesses count towards lock-outs, from the last of them or from the end of
    /// the lock-out that it caused. Default: 30 days.
    pub fn forget_after(mut self, quiet: Duration) -> Self {
        self.policy.forget_after = quiet;
        self
    }

    /// How long a [context](Codes::with_context) keeps budgets of its own after it has verified a
    /// code. Zero makes all contexts share the recipient's. Default: 90 days.
    pub fn trust_contexts_for(mut self, length: Duration) -> Self {
        self.policy.trust_for = length;
        self
    }

    /// Accepts a code again for `window` after it was spent, from the same
    /// [context](Codes::with_context) only, so that a form that is sent twice succeeds twice.
    ///
    /// Use it where doing the work twice is harmless, as for signing in. A new code for the context
    /// ends the window, and a handle with no context never accepts a repeat. Default: zero.
    pub fn accept_repeats(mut self, window: Duration) -> Self {
        self.policy.repeat_within = window;
        self
    }

    /// Allows `count` unverified sends in any span of `window` to all spellings of one mailbox
    /// that have a `+tag` or dots. Default: the same as [`max_sends`](Self::max_sends).
    pub fn max_sends_per_mailbox(mut self, count: u32, window: Duration) -> Self {
        self.per_mailbox = Some((count, window));
        self
    }

    /// Allows `count` unverified sends in any span of `window` to all phone numbers that differ
    /// only in their last four digits. Default: 30 an hour, or the count of
    /// [`max_sends`](Self::max_sends) if that is higher.
    pub fn max_sends_per_block(mut self, count: u32, window: Duration) -> Self {
        self.per_block = Some((count, window));
        self
    }

    /// Sends codes only to the phone numbers of these countries, given as two-letter ISO 3166
    /// codes. Email is not affected. Default: every country.
    #[cfg(feature = "phone")]
    pub fn allowed_countries(mut self, codes: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.numbers.countries = Some(codes.into_iter().map(Into::into).collect());
        self
    }

    /// Also sends codes to non-geographic numbers, and to ranges that the phone-number library
    /// does not list as assigned. By default only mobile numbers and landlines get them.
    #[cfg(feature = "phone")]
    pub fn allow_any_number(mut self) -> Self {
        self.numbers.allows_any_kind = true;
        self
    }

    /// Checks the settings and the length of the secret. It makes no round trip.
    pub fn build(self) -> Result<Codes> {
        let Self { store, purpose, secret, policy, .. } = &self;
        settings::name("the codes' purpose", purpose)?;
        policy.check()?;
        #[cfg(feature = "phone")]
        self.numbers.check_settings()?;

        let records = |kind, policy| Records::new(store.clone(), kind, purpose, secret, policy);
        let mailbox = self.per_mailbox.unwrap_or((policy.max_sends, policy.send_window));
        let block = self.per_block.unwrap_or((policy.max_sends.max(SENDS_PER_BLOCK), HOUR));
        let destinations = Destinations {
            mailboxes: records(
                "code-mailbox",
                Policy::for_group("max_sends_per_mailbox", mailbox)?,
            )?,
            blocks: records("code-block", Policy::for_group("max_sends_per_block", block)?)?,
            #[cfg(feature = "phone")]
            numbers: self.numbers.clone(),
        };
        Codes::new(records("code", policy.clone())?, destinations, purpose, secret)
    }
}
