//! Settings of an [`AdmissionLayer`].

use std::{sync::Arc, time::Duration};

use super::{AdmissionLayer, known_sessions::KnownSessions, slots::Slots};
use crate::{Error, Result, Sessions, Store, bloom::shared::Shape, settings};

const ERROR_RATE: f64 = 0.01;
/// The whole filter travels in each merge, and this is 12 MB of it.
const MAX_CAPACITY: u64 = 10_000_000;
const LONGEST: Duration = Duration::from_secs(3650 * 24 * 3600);

/// Configures an [`AdmissionLayer`]. Start with [`AdmissionLayer::builder`].
#[derive(Clone, Debug)]
#[must_use]
pub struct AdmissionLayerBuilder {
    store: Store,
    max_in_flight: usize,
    busy_at: Option<usize>,
    retry_after: Duration,
    known_for: Duration,
    capacity: u64,
    merge_every: Duration,
}

impl AdmissionLayerBuilder {
    pub(super) fn new(sessions: &Sessions) -> Self {
        let (store, idle_timeout) = sessions.store_and_idle_timeout();
        let merge_every = Duration::from_secs(1);
        Self {
            store,
            max_in_flight: 1024,
            busy_at: None,
            retry_after: Duration::from_secs(5),
            known_for: idle_timeout.clamp(merge_every, LONGEST),
            capacity: 100_000,
            merge_every,
        }
    }

    /// With this many requests in flight on this instance, everyone is refused. Default: 1,024.
    pub fn max_in_flight(mut self, requests: usize) -> Self {
        self.max_in_flight = requests;
        self
    }

    /// With this many requests in flight, newcomers are refused; at 0 they always are.
    /// Default: half of `max_in_flight`.
    pub fn busy_at(mut self, requests: usize) -> Self {
        self.busy_at = Some(requests);
        self
    }

    /// What `Retry-After` says, rounded up to seconds. Default: 5 seconds.
    pub fn retry_after(mut self, wait: Duration) -> Self {
        self.retry_after = wait;
        self
    }

    /// A session is known for at least this long after its last use, and at most twice as long.
    /// Default: the sessions' idle timeout.
    pub fn known_for(mut self, time: Duration) -> Self {
        self.known_for = time;
        self
    }

    /// How many sessions all instances together see within `known_for`, up to ten million.
    /// Default: 100,000.
    pub fn capacity(mut self, sessions: u64) -> Self {
        self.capacity = sessions;
        self
    }

    /// The pause between this instance's merges with the others, while it has traffic.
    /// Default: 1 second.
    pub fn merge_every(mut self, pause: Duration) -> Self {
        self.merge_every = pause;
        self
    }

    /// Checks the settings. A wrong one is a [`Config`](crate::ErrorKind::Config) error.
    pub fn build(self) -> Result<AdmissionLayer> {
        let Self { store, max_in_flight, busy_at, retry_after, known_for, capacity, merge_every } =
            self;
        let busy_at = busy_at.unwrap_or(max_in_flight.div_ceil(2));
        settings::within("max_in_flight", max_in_flight, 1..)?;
        settings::within("merge_every", merge_every, Duration::from_millis(1)..=LONGEST)?;
        settings::within("known_for", known_for, merge_every..=LONGEST)?;
        settings::within("retry_after", retry_after, Duration::ZERO..=LONGEST)?;
        if busy_at > max_in_flight {
            return Err(Error::config(format!(
                "busy_at ({busy_at}) is above max_in_flight ({max_in_flight}); raise max_in_flight"
            )));
        }
        if capacity > MAX_CAPACITY {
            return Err(Error::config(format!(
                "capacity is {capacity}; lower it to {MAX_CAPACITY}, and known_for with it"
            )));
        }
        let shape = Shape::sized(capacity, ERROR_RATE)?;
        Ok(AdmissionLayer {
            slots: Arc::new(Slots { busy_at, max_in_flight, in_flight: Arc::default() }),
            known_sessions: Arc::new(KnownSessions::new(store, shape, known_for, merge_every)),
            retry_after,
        })
    }
}
