//! The fault tests at full length and against the clock. They print what they measure.
//!
//! ```text
//! cargo test --features full --test faults
//! ```
//!
//! They need Linux, an idle machine and libfaketime.

#[macro_use]
#[path = "../suite/support/mod.rs"]
#[allow(unused, reason = "it also serves the behavioural tests")]
mod support;

mod clock;
#[path = "../suite/store/faults/mod.rs"]
mod faults;
mod network;
mod sizing;
