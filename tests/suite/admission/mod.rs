//! Admission under overload.

mod instance;
mod knowing;
mod load;
mod sharing;
