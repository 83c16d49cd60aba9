//! The job queue.

mod bound;
mod crashes;
mod dead_letters;
mod faults;
mod helpers;
mod idle;
mod jobs;
mod leases;
mod limits;
mod middlebox;
mod shutdown;
mod timing;
mod values;
