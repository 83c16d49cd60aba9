//! Locks.

mod faults;
mod holding;
mod running;
mod stored;
mod turns;

use std::time::Duration;

use cloakroom::{Store, lock::Locks};

/// Long enough never to end during a test.
const LONG: Duration = Duration::from_secs(600);
const PATIENCE: Duration = Duration::from_secs(60);

fn locks(store: Store, lease: Duration) -> Locks {
    Locks::builder(store, "stock").lease(lease).build().unwrap()
}
