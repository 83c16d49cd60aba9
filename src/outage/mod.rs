//! Going on while Redis does not answer.

#![cfg_attr(
    not(feature = "full"),
    allow(dead_code, unused_imports, reason = "each feature uses only a part of this")
)]

mod log;
mod masters;

pub(crate) use self::{
    log::OutageLog,
    masters::{Outages, probe_by_reading},
};
use crate::{Error, ErrorKind};

/// Whether the store is at fault, so that the same call may succeed later.
pub(crate) fn is_outage(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::Unconfirmed)
}
