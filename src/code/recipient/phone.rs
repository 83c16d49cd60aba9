//! The one spelling of a phone number: E.164.
//!
//! The library's parser cuts a number that merely begins like a trunk prefix or a country code,
//! as St Petersburg's 812 does. So the digits are first looked up in its numbering plans as they
//! stand, and the parser is asked only if that finds nothing.

use phonenumber::{Metadata, metadata::DATABASE};

use super::{
    RecipientError,
    plan::{self, CountryCode},
};
use crate::code::typed;

/// The limit of E.164, with the country code.
const MAX_DIGITS: usize = 15;

/// A number with no `+` is read as it is dialled in `region`.
pub(super) fn canonical(text: &str, region: Option<&str>) -> Result<String, RecipientError> {
    let digits = |text| {
        typed::ascii_digits(text, |c| "()（）[]./．／·".contains(c))
            .ok_or(RecipientError::Unrecognized)
    };
    let number = match text.split_once(['+', '＋']) {
        Some((before, number)) if digits(before)?.is_empty() => international(&digits(number)?),
        Some(_) => Err(RecipientError::Number),
        None => match digits(text)?.as_str() {
            "" => Err(RecipientError::Unrecognized),
            digits => national(digits, region.ok_or(RecipientError::NoRegion)?),
        },
    }?;
    if number.len() > MAX_DIGITS { Err(RecipientError::Number) } else { Ok(format!("+{number}")) }
}

/// `digits` start with the country code, and so does the result.
fn international(digits: &str) -> Result<String, RecipientError> {
    let (code, number) = CountryCode::split(digits).ok_or(RecipientError::Number)?;
    let plan = code.main_plan();
    // People write the prefix that is dialled only at home, as in +44 (0)20.
    let bare = without_trunk_prefix(plan, number);
    let assigned = [number].into_iter().chain(bare).find(|number| code.assigns(number));
    // A range may be newer than the library. Such a number is kept, but never rewritten.
    let unlisted = || {
        let is_plain = bare.is_none() && !number.starts_with('0');
        (is_plain && plan::has_subscriber_length(plan, number)).then(|| number.to_owned())
    };
    let number = (assigned.map(str::to_owned))
        .or_else(|| parse(plan, number))
        .or_else(unlisted)
        .ok_or(RecipientError::Number)?;
    Ok(format!("{}{number}", plan.country_code()))
}

fn national(digits: &str, region: &str) -> Result<String, RecipientError> {
    let plan = plan::of_region(region).ok_or(RecipientError::UnknownRegion)?;
    // The parser would apply this region's rules to the foreign number behind an exit code.
    let exit = plan.international_prefix().and_then(|prefix| prefix.find(digits));
    if let Some(exit) = exit.filter(|exit| exit.start() == 0) {
        return international(&digits[exit.end()..]);
    }
    let code = plan.country_code().to_string();
    let is_subscriber = |number: &&str| plan::is_subscriber(plan, number);
    let plain = without_trunk_prefix(plan, digits).into_iter().chain([digits]).find(is_subscriber);
    let without_code = digits.strip_prefix(&code).filter(is_subscriber);
    let number = match (plain, without_code) {
        (Some(one), Some(other)) if one != other => return Err(RecipientError::Ambiguous),
        (Some(number), _) | (_, Some(number)) => number.to_owned(),
        (None, None) => parse(plan, digits).ok_or(RecipientError::Number)?,
    };
    Ok(format!("{code}{number}"))
}

fn without_trunk_prefix<'a>(plan: &Metadata, number: &'a str) -> Option<&'a str> {
    number.strip_prefix(plan.national_prefix()?)
}

/// The assigned number that the library's parser finds in `digits`, without its country code.
/// It knows the rarer forms, such as Argentina's 15 and Brazil's carrier codes.
fn parse(plan: &Metadata, digits: &str) -> Option<String> {
    let parsed = phonenumber::parse_with(&DATABASE, Some(plan.id().parse().ok()?), digits).ok()?;
    let number = parsed.national().to_string();
    let is_same_country = parsed.code().value() == plan.country_code();
    (is_same_country && CountryCode::new(plan.country_code())?.assigns(&number)).then_some(number)
}

#[cfg(test)]
mod tests {
    use phonenumber::{Mode, metadata::DATABASE};
    use proptest::{prelude::*, sample::select};

    use crate::{code::Recipient, testing::seeded};

    fn regions() -> Vec<&'static str> {
        let mut regions: Vec<_> = DATABASE.iter().map(|plan| plan.id()).collect();
        regions.retain(|region| region.len() == 2);
        regions.sort();
        regions
    }

    #[test]
    fn the_example_numbers_of_every_region_have_one_spelling() {
        let mut wrong = Vec::new();
        assert!(regions().len() > 200);
        for region in regions() {
            let plan = DATABASE.by_id(region).unwrap();
            let kinds = [plan.descriptors().mobile(), plan.descriptors().fixed_line()];
            for example in kinds.into_iter().flatten().filter_map(|kind| kind.example()) {
                let expected = format!("+{}{example}", plan.country_code());
                let number = phonenumber::parse(None, &expected).unwrap();
                let national = number.format().mode(Mode::National).to_string();
                let trunk = plan.national_prefix().unwrap_or_default();
                let with_trunk = format!("+{} {trunk} {example}", plan.country_code());
                for text in [&expected, &national, &with_trunk] {
                    let found = Recipient::parse_in(text, region).map(|r| r.as_str().to_owned());
                    if found.as_ref() != Ok(&expected) {
                        wrong.push(format!("{region} {text}: {found:?}, not {expected}"));
                    }
                }
            }
        }
        assert!(wrong.is_empty(), "{wrong:#?}");
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn an_international_number_is_refused_or_reads_back_as_itself(
            region in select(regions()), digits in "[0189]{0,2}[0-9]{1,12}",
        ) {
            let code = DATABASE.by_id(region).unwrap().country_code();
            if let Ok(recipient) = Recipient::parse(&format!("+{code}{digits}")) {
                prop_assert!(recipient.as_str()[1..].starts_with(&code.to_string()));
                prop_assert_eq!(Recipient::parse(recipient.as_str()), Ok(recipient));
            }
        }

        #[test]
        fn a_national_number_is_refused_or_reads_back_as_itself(
            region in select(regions()), digits in "[0189]{0,2}[0-9]{1,12}",
        ) {
            if let Ok(recipient) = Recipient::parse_in(&digits, region) {
                prop_assert_eq!(Recipient::parse(recipient.as_str()), Ok(recipient));
            }
        }
    }
}
