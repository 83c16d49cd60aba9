#![doc = include_str!("../../docs/codes.md")]

mod builder;
mod claim;
mod codes;
mod destinations;
mod error;
mod issued;
mod link;
mod policy;
mod purpose;
mod recipient;
mod record;
mod records;
mod response;
mod typed;

pub use self::{
    builder::CodesBuilder,
    codes::Codes,
    error::{CodeError, SenderError},
    issued::{Code, SealedCode},
    link::{LinkError, LinkToken},
    recipient::{Channel, Recipient, RecipientError},
};
