//! Verification codes.

mod abuse;
mod delivery;
mod faults;
mod fixtures;
mod links;
mod recipients;
mod replies;
mod rotation;
mod stored;
mod timing;
mod trust;
mod verifying;
