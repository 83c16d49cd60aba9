//! Clients and instances on the memory store and a paused clock, under every fault.
//!
//! [`scripted`] enumerates the small cases: each store operation fails in each way, each request is
//! dropped at each `await`, and each reply is lost. [`sampled`] runs longer random histories. Both
//! check the [`promises`] after every step.

mod app;
mod faults;
mod promises;
mod sampled;
mod scripted;
mod world;

/// Runs one history on a runtime of its own, so that no task outlives it.
fn simulate<T>(history: impl Future<Output = T>) -> T {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_time().start_paused(true).build().unwrap().block_on(history)
}
