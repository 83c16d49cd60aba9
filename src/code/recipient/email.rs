//! The one spelling of an email address.
//!
//! Dots and `+tags` stay, since only some providers ignore them. So do letters that merely
//! resemble others, such as `ı`, `ſ` and `ß`.

use icu_normalizer::ComposingNormalizerBorrowed;
use idna::uts46::{AsciiDenyList, DnsLength, Hyphens, Uts46};

use super::RecipientError;
use crate::code::typed::is_blank;

/// The limits of RFC 5321, section 4.5.3.1, in bytes.
const MAX_MAILBOX_LEN: usize = 64;
const MAX_LEN: usize = 254;

const NFC: ComposingNormalizerBorrowed<'static> = ComposingNormalizerBorrowed::new_nfc();

pub(super) fn canonical(mailbox: &str, domain: &str) -> Result<String, RecipientError> {
    let mailbox = canonical_mailbox(mailbox.trim_matches(is_blank))?;
    let address = format!("{mailbox}@{}", canonical_domain(domain.trim_matches(is_blank))?);
    if mailbox.len() > MAX_MAILBOX_LEN || address.len() > MAX_LEN {
        return Err(RecipientError::TooLong);
    }
    Ok(address)
}

/// Where mail to a canonical address may end up. It is a guess, fit for a cap but not for an account.
pub(super) fn inbox(mailbox: &str, domain: &str) -> String {
    let untagged = mailbox.split_once('+').map_or(mailbox, |(name, _)| name);
    let domain = if domain == "googlemail.com" { "gmail.com" } else { domain };
    format!("{}@{domain}", untagged.replace('.', ""))
}

fn canonical_mailbox(mailbox: &str) -> Result<String, RecipientError> {
    if !mailbox.split('.').all(|atom| !atom.is_empty() && atom.chars().all(is_allowed)) {
        return Err(RecipientError::Mailbox);
    }
    let lower: String = NFC.normalize(mailbox).chars().map(lower_case).collect();
    Ok(NFC.normalize(&lower).into_owned())
}

fn is_allowed(c: char) -> bool {
    if c.is_ascii() {
        return c.is_ascii_alphanumeric() || "!#$%&'*+-/=?^_`{|}~".contains(c);
    }
    // Normalizing turns the Kelvin sign into a K, and the mailbox into someone else's.
    let poses_as_ascii = NFC.normalize(c.encode_utf8(&mut [0; 4])).is_ascii();
    !(c.is_control() || is_blank(c) || poses_as_ascii || c == '＠')
}

/// Lowers `c` only if the two letters are each other's case, which `İ` and `i` are not.
fn lower_case(c: char) -> char {
    c.to_lowercase().next().filter(|lower| lower.to_uppercase().eq([c])).unwrap_or(c)
}

fn canonical_domain(domain: &str) -> Result<String, RecipientError> {
    let (deny, length) = (AsciiDenyList::STD3, DnsLength::VerifyAllowRootDot);
    let ascii = (Uts46::new().to_ascii(domain.as_bytes(), deny, Hyphens::CheckFirstLast, length))
        .map_err(|_| RecipientError::Domain)?;
    let ascii = ascii.trim_end_matches('.');
    match ascii.rsplit_once('.') {
        Some((_, top)) if !top.bytes().all(|byte| byte.is_ascii_digit()) => Ok(ascii.to_owned()),
        _ => Err(RecipientError::Domain),
    }
}
