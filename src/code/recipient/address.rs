//! Who a code is for.

use std::{fmt, str::FromStr, sync::Arc};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

#[cfg(feature = "phone")]
use super::phone;
use super::{RecipientError, email};
use crate::code::typed;

/// A block is the 10,000 numbers that differ only in this many last digits.
const BLOCK_DIGITS: usize = 4;

/// An email address or phone number in the one spelling that all its spellings share.
///
/// Deliver to [`as_str`](Self::as_str) and look accounts up by it, never by the text that was
/// typed. It serializes as that string, and prints as `Recipient(..)`.
///
/// ```
/// use cloakroom::code::Recipient;
///
/// assert_eq!(Recipient::parse(" Ada@Example.COM ")?.as_str(), "ada@example.com");
/// # #[cfg(feature = "phone")]
/// assert_eq!(Recipient::parse("+44 (0)20 7946-0958")?.as_str(), "+442079460958");
/// # Ok::<(), cloakroom::code::RecipientError>(())
/// ```
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Recipient(pub(in crate::code) Arc<str>);

/// How a [`Recipient`] is reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Channel {
    /// An email address.
    Email,
    /// A phone number, in E.164 form.
    Phone,
}

impl Recipient {
    /// Reads an email address, or a phone number that starts with `+` and its country code.
    ///
    /// Phone numbers need the `phone` feature, which is on by default.
    pub fn parse(text: &str) -> Result<Self, RecipientError> {
        #[cfg(feature = "phone")]
        let read_number = |text: &str| phone::canonical(text, None);
        #[cfg(not(feature = "phone"))]
        let read_number = |_: &str| Err(RecipientError::EmailOnly);
        Self::read(text, read_number)
    }

    /// Like [`parse`](Self::parse), but also reads numbers as they are dialled in `region`, a
    /// two-letter ISO 3166 code. It needs the `phone` feature.
    ///
    /// ```
    /// use cloakroom::code::Recipient;
    ///
    /// assert_eq!(Recipient::parse_in("(415) 555-2671", "US")?.as_str(), "+14155552671");
    /// # Ok::<(), cloakroom::code::RecipientError>(())
    /// ```
    #[cfg(feature = "phone")]
    pub fn parse_in(text: &str, region: &str) -> Result<Self, RecipientError> {
        Self::read(text, |text| phone::canonical(text, Some(region)))
    }

    /// The address to deliver to.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether this is an email address or a phone number.
    pub fn channel(&self) -> Channel {
        if self.0.contains('@') { Channel::Email } else { Channel::Phone }
    }

    /// The mailbox or the block of numbers whose cap on sends this recipient shares with others.
    ///
    /// A plain address has none, so that sends to its `+tags` cannot block it.
    pub(in crate::code) fn group(&self) -> Option<String> {
        match self.0.rsplit_once('@') {
            Some((mailbox, domain)) => {
                Some(email::inbox(mailbox, domain)).filter(|inbox| inbox != self.as_str())
            }
            None => self.0.get(..self.0.len().saturating_sub(BLOCK_DIGITS)).map(str::to_owned),
        }
    }

    fn read(
        text: &str,
        read_number: impl FnOnce(&str) -> Result<String, RecipientError>,
    ) -> Result<Self, RecipientError> {
        if text.len() > typed::MAX_INPUT_LEN {
            return Err(RecipientError::TooLong);
        }
        let text = text.trim_matches(typed::is_blank);
        let text = text.strip_prefix('<').and_then(|rest| rest.strip_suffix('>')).unwrap_or(text);
        let is_scheme = |name: &str| ["mailto", "tel"].iter().any(|s| s.eq_ignore_ascii_case(name));
        let text = text.split_once(':').filter(|(name, _)| is_scheme(name)).map_or(text, |s| s.1);
        let address = match text.rsplit_once(['@', '＠']) {
            Some((mailbox, domain)) => email::canonical(mailbox, domain),
            None => read_number(text),
        };
        Ok(Self(address?.into()))
    }
}

impl FromStr for Recipient {
    type Err = RecipientError;

    fn from_str(text: &str) -> Result<Self, RecipientError> {
        Self::parse(text)
    }
}

impl Serialize for Recipient {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl<'de> Deserialize<'de> for Recipient {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(&String::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}

impl fmt::Debug for Recipient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Recipient(..)")
    }
}
