#![doc = include_str!("../../docs/codes.md")]

mod budget;
mod builder;
mod codes;
mod email;
mod error;
mod issued;
mod phone;
mod policy;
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
    recipient::{Channel, Recipient, RecipientError},
};
