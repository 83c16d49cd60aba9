//! Handling session events.

use std::fmt::Display;

use super::Sessions;
use crate::{Event, Result};

impl Sessions {
    /// Runs `handler` on session events until `shutdown` resolves. Run it on any number of
    /// instances: each event goes to one of them, at least once and in no fixed order.
    ///
    /// An event whose handler fails or panics is tried again, with backoff, until it succeeds. The
    /// call fails only if [`record_events`](crate::SessionsBuilder::record_events) is not set.
    pub fn handle_events<H, F, E, S>(
        &self,
        handler: H,
        shutdown: S,
    ) -> impl Future<Output = Result<()>> + use<H, F, E, S>
    where
        H: Fn(Event) -> F + Send + Sync + 'static,
        F: Future<Output = Result<(), E>> + Send + 'static,
        E: Display + 'static,
        S: Future<Output = ()>,
    {
        self.0.repository.clone().handle_events(handler, shutdown)
    }
}
