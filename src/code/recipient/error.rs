//! Why an address was refused.

/// Why text is not a [`Recipient`](super::Recipient), or why no code is sent to it.
///
/// Its message can be shown to the visitor. As a response it is a 422.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RecipientError {
    /// It looks like neither an email address nor a phone number.
    #[error("Enter an email address or a phone number.")]
    Unrecognized,
    /// It is longer than any address.
    #[error("That is too long for an email address or a phone number.")]
    TooLong,
    /// The part before the `@` is empty, or holds what an unquoted address cannot.
    #[error("The part before the @ is missing, or has a stray, invisible or look-alike character.")]
    Mailbox,
    /// The part after the `@` is not a domain name with a dot.
    #[error("The part after the @ must be a domain, such as example.com.")]
    Domain,
    /// It has no `@`, and the `phone` feature is off.
    #[error("Enter an email address.")]
    EmailOnly,
    /// It is a national number, and no region says which country's.
    #[error("The number has no country code. Start it with + and that code.")]
    NoRegion,
    /// The region is not one that the phone-number library knows.
    #[error("The region is unknown. Start the number with + and its country code.")]
    UnknownRegion,
    /// Its first digits could be the region's country code or part of a national number.
    #[error("That could be two numbers. Start it with + and its country code.")]
    Ambiguous,
    /// No phone number has these digits, or they lie in a range that is not assigned.
    #[error("That is not a valid phone number. Check its digits and country code.")]
    Number,
    /// It is a satellite, premium-rate, toll-free or other non-geographic number.
    #[error("Codes cannot be sent to that kind of number. Enter a mobile number.")]
    NonGeographic,
    /// Its country is not among the allowed ones.
    #[error("Codes cannot be sent to numbers in that country.")]
    Country,
}
