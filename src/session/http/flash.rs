//! Messages that are shown once. They wait as a list in one attribute.

use serde::Serialize;
use serde_json::value::RawValue;

use crate::{
    Result,
    session::record::{Attribute, decode_attribute},
};

pub(super) const KEY: &str = "cloakroom.flash";
/// Past this the oldest are dropped, so that messages that are never shown cannot fill a session.
const MAX_MESSAGES: usize = 100;

/// The message as JSON text. A `serde_json::Value` would round a large number.
pub(super) fn encode(message: &impl Serialize) -> Result<Box<RawValue>> {
    Attribute::encode(KEY, message)?.value.borrowed().decode("the message")
}

pub(super) fn push(waiting: Option<Attribute<&[u8]>>, message: &RawValue) -> Result<Attribute> {
    let mut waiting: Vec<Box<RawValue>> = decode_attribute(KEY, waiting)?.unwrap_or_default();
    waiting.push(message.to_owned());
    Attribute::encode(KEY, &waiting[waiting.len().saturating_sub(MAX_MESSAGES)..])
}
