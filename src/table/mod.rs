//! The app's own keys: typed values with a time to live.

mod handle;
mod record;

pub use self::handle::Table;
