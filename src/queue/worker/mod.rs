//! A worker: it takes jobs and runs them, and shares the queue's upkeep with all the others.

mod leases;
mod run;
mod state;
mod upkeep;

pub(super) use self::run::work;
