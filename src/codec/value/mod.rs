//! Users' values as they are stored: JSON, compressed with LZ4 when that pays.
//!
//! JSON is the data model of `tower_sessions::Session`, so both interfaces read the same values.

mod check;
mod encoded;

pub(crate) use self::encoded::Value;
