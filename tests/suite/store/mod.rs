//! Connecting to Redis, and living with its faults.

#[cfg(feature = "code")]
mod acl;
mod credentials;
#[cfg(feature = "code")]
mod faults;
mod helpers;
#[cfg(feature = "code")]
mod history;
mod isolation;
#[cfg(all(feature = "limit", feature = "queue"))]
mod merging;
mod observing;
mod replicas;
mod services;
mod start_up;
#[cfg(feature = "tls")]
mod tls;
mod writes;
