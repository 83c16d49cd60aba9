//! How things are turned into the bytes that are stored.

#[cfg(any(feature = "code", feature = "encryption"))]
mod cipher;
pub(crate) mod value;
pub(crate) mod version;
pub(crate) mod wire;

#[cfg(any(feature = "code", feature = "encryption"))]
pub(crate) use self::cipher::Cipher;
pub(crate) use self::value::Value;
