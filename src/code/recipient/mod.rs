//! Email addresses and phone numbers, each in its one spelling.

mod address;
mod email;
mod error;
#[cfg(feature = "phone")]
mod phone;
#[cfg(feature = "phone")]
mod plan;

#[cfg(feature = "phone")]
pub(super) use self::plan::NumberFilter;
pub use self::{
    address::{Channel, Recipient},
    error::RecipientError,
};
