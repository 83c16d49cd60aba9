//! What the library's numbering plans say of a number, and which numbers are sent codes.

use phonenumber::{Metadata, Type, metadata::DATABASE};

use super::{Recipient, RecipientError};
use crate::{Error, Result};

/// The region of the satellite and other worldwide networks.
const WORLD: &str = "001";

const SUBSCRIBERS: [Type; 2] = [Type::Mobile, Type::FixedLine];
const SERVICES: [Type; 8] = [
    Type::PremiumRate,
    Type::TollFree,
    Type::SharedCost,
    Type::PersonalNumber,
    Type::Voip,
    Type::Pager,
    Type::Uan,
    Type::Voicemail,
];

/// The plans of the regions that share a country code, the main one first. It is never empty.
pub(super) struct CountryCode(Vec<&'static Metadata>);

impl CountryCode {
    pub(super) fn new(code: u16) -> Option<Self> {
        DATABASE.by_code(&code).filter(|plans| !plans.is_empty()).map(Self)
    }

    /// Takes the country code off the front of `digits`. No code is the start of another.
    pub(super) fn split(digits: &str) -> Option<(Self, &str)> {
        (1..=3).find_map(|length| {
            let (code, number) = digits.split_at_checked(length)?;
            let code = code.parse().ok().filter(|_| !code.starts_with('0'))?;
            Some((Self::new(code)?, number))
        })
    }

    pub(super) fn main_plan(&self) -> &'static Metadata {
        self.0[0]
    }

    pub(super) fn assigns(&self, number: &str) -> bool {
        self.lists(number, &SUBSCRIBERS) || self.lists(number, &SERVICES)
    }

    fn lists(&self, number: &str, kinds: &[Type]) -> bool {
        self.0.iter().any(|plan| lists(plan, number, kinds))
    }
}

/// `region` is a two-letter ISO 3166 code, in either case.
pub(super) fn of_region(region: &str) -> Option<&'static Metadata> {
    DATABASE.by_id(&region.trim().to_ascii_uppercase()).filter(|plan| plan.id() != WORLD)
}

pub(super) fn is_subscriber(plan: &Metadata, number: &str) -> bool {
    lists(plan, number, &SUBSCRIBERS)
}

pub(super) fn has_subscriber_length(plan: &Metadata, number: &str) -> bool {
    let mut kinds = SUBSCRIBERS.into_iter().filter_map(|kind| plan.descriptors().get(kind));
    kinds.any(|kind| kind.possible_length().iter().any(|&n| usize::from(n) == number.len()))
}

fn lists(plan: &Metadata, number: &str, kinds: &[Type]) -> bool {
    // The library keeps only 100 patterns compiled, so a region's one general pattern goes first.
    let ranges = plan.descriptors();
    ranges.general().is_match(number)
        && kinds.iter().filter_map(|&kind| ranges.get(kind)).any(|kind| kind.is_match(number))
}

/// Which phone numbers are sent codes.
#[derive(Clone, Debug, Default)]
pub(in crate::code) struct NumberFilter {
    /// `None` for all.
    pub(in crate::code) countries: Option<Vec<String>>,
    pub(in crate::code) allows_any_kind: bool,
}

impl NumberFilter {
    pub(in crate::code) fn check_settings(&self) -> Result<()> {
        match self.countries.iter().flatten().find(|country| of_region(country).is_none()) {
            None => Ok(()),
            Some(country) => Err(Error::config(format!(
                "allowed_countries holds {country:?}; use two-letter ISO 3166 codes, such as \"GB\""
            ))),
        }
    }

    /// Email addresses always pass.
    pub(in crate::code) fn admit(&self, recipient: &Recipient) -> Result<(), RecipientError> {
        let Some(digits) = recipient.as_str().strip_prefix('+').filter(|text| !text.contains('@'))
        else {
            return Ok(());
        };
        let (code, number) = CountryCode::split(digits).ok_or(RecipientError::Number)?;
        let main = code.main_plan();
        let is_geographic = main.id() != WORLD && code.lists(number, &SUBSCRIBERS);
        if !is_geographic && !self.allows_any_kind {
            let is_service = main.id() == WORLD || code.lists(number, &SERVICES);
            return Err(if is_service {
                RecipientError::NonGeographic
            } else {
                RecipientError::Number
            });
        }
        let Some(countries) = &self.countries else { return Ok(()) };
        // Jamaica shares +1 with the United States, so the country code alone does not decide.
        let mut plans = countries.iter().filter_map(|country| of_region(country));
        let is_allowed = plans.any(|plan| {
            plan.country_code() == main.country_code()
                && if is_geographic { is_subscriber(plan, number) } else { plan.id() == main.id() }
        });
        if is_allowed { Ok(()) } else { Err(RecipientError::Country) }
    }
}
