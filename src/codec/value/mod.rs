//! Users' values as they are stored: JSON, compressed with LZ4 when that pays.
//!
//! JSON is the data model of `tower_sessions::Session`, so both interfaces read the same values.
//! It cannot hold every Rust value, and a type changes from one build of an app to the next, so
//! most of this module is about noticing when what is read is not what was written.

mod compress;
mod dropped;
mod encoded;
#[cfg(feature = "cache")]
mod fields;
mod outline;
#[cfg(test)]
mod tests;
mod text;
mod walk;

pub(crate) use self::encoded::Value;
#[cfg(feature = "cache")]
pub(crate) use self::fields::Fields;
