//! Why a code was not issued or not accepted.

use std::{error::Error as StdError, fmt, time::Duration};

use super::{LinkError, RecipientError};
use crate::{Error, response::seconds};

/// Why a code was not issued or not accepted. It is an axum response, with the status given here.
///
/// Its message is a sentence for the visitor, except that of [`Store`](Self::Store). None holds a
/// code or an address.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CodeError {
    /// The guess was judged and counted, and it is wrong. 422.
    #[non_exhaustive]
    #[error("That code is wrong or has expired.")]
    Wrong {
        /// How many more guesses would be judged right now.
        guesses_left: u32,
    },
    /// The code expired, was used, or was never issued. It cost no guess. The response is that
    /// of [`Wrong`](Self::Wrong), so it does not tell who was sent a code. 422.
    #[error("That code is wrong or has expired.")]
    Expired,
    /// The input cannot be a code. It cost no guess. 422.
    #[non_exhaustive]
    #[error("Enter the {digits} digits of the code.")]
    Malformed {
        /// The length of a code.
        digits: u32,
    },
    /// The budget of wrong guesses is used up. Nothing was judged or issued. 429.
    #[non_exhaustive]
    #[error("Too many wrong codes were entered. {}", try_again(*.retry_after))]
    TooManyGuesses {
        /// The time until the budget has room.
        retry_after: Duration,
    },
    /// Several budgets in a row were used up. Nothing was judged or issued. 429.
    #[non_exhaustive]
    #[error("Codes are locked after repeated wrong entries. {}", try_again(*.retry_after))]
    LockedOut {
        /// The rest of the lock-out.
        retry_after: Duration,
    },
    /// The last send was a moment ago. 429.
    #[non_exhaustive]
    #[error("A code was requested a moment ago. {}", try_again(*.retry_after))]
    TooSoon {
        /// The rest of the cooldown.
        retry_after: Duration,
        /// Whether this context has a live code, as after a double click. If so, go on to the
        /// form that asks for it.
        already_sent: bool,
    },
    /// The recipient, its mailbox or its block of numbers has had all the sends that are allowed. 429.
    #[non_exhaustive]
    #[error("Too many codes were requested. {}", try_again(*.retry_after))]
    TooManySends {
        /// The time until another send is allowed.
        retry_after: Duration,
    },
    /// The text is not an email address or phone number, or that number is sent no codes. 422.
    #[error(transparent)]
    Recipient(#[from] RecipientError),
    /// A sign-in link is damaged, used up or meant for another context. It cost no guess. 422.
    #[error(transparent)]
    Link(#[from] LinkError),
    /// The app's sender failed. 502.
    #[error("The code could not be sent. Try again.")]
    Undelivered(SenderError),
    /// The store failed, or a [`SealedCode`](super::SealedCode) cannot be opened. The status is
    /// that of the [`Error`].
    #[error(transparent)]
    Store(#[from] Error),
}

impl CodeError {
    /// How long to wait, if waiting is what helps.
    pub fn retry_after(&self) -> Option<Duration> {
        match *self {
            Self::TooManyGuesses { retry_after }
            | Self::LockedOut { retry_after }
            | Self::TooSoon { retry_after, .. }
            | Self::TooManySends { retry_after } => Some(retry_after),
            _ => None,
        }
    }
}

fn try_again(wait: Duration) -> String {
    let (count, unit) = match seconds(wait) {
        seconds @ ..120 => (seconds, "second"),
        seconds @ ..7_200 => (seconds.div_ceil(60), "minute"),
        seconds @ ..172_800 => (seconds.div_ceil(3_600), "hour"),
        seconds => (seconds.div_ceil(86_400), "day"),
    };
    format!("Try again in {count} {unit}{}.", if count == 1 { "" } else { "s" })
}

/// What the app's sender failed with.
///
/// Providers' errors quote the message, so this one is neither printed nor given as a `source()`.
pub struct SenderError(pub(super) Box<dyn StdError + Send + Sync>);

impl SenderError {
    /// The sender's own error.
    pub fn into_inner(self) -> Box<dyn StdError + Send + Sync> {
        self.0
    }
}

impl fmt::Debug for SenderError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SenderError(..)")
    }
}
