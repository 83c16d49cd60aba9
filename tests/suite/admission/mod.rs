//! Admission under overload.

mod idle;
mod instance;
mod knowing;
mod load;
mod sharing;
