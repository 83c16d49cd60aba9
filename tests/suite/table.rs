//! The app's own keys.
