#![doc = include_str!("../../docs/tokens.md")]

mod claims;
mod error;
mod http;
mod issuer;
mod jws;
mod verifier;

pub use self::{
    claims::Claims,
    error::TokenError,
    issuer::{AccessToken, Issuer, IssuerBuilder},
    verifier::Verifier,
};
