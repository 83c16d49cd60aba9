//! What the store reports through the `metrics` facade. Without that feature it is all empty.
//!
//! Where every label is a literal, reporting allocates and hashes nothing.

/// Adds one to a counter. A label's value may be any expression, such as a table's name.
macro_rules! count {
    ($name:literal $(, $label:literal => $value:literal)*) => {{
        #[cfg(feature = "metrics")]
        metrics::counter!($name $(, $label => $value)*).increment(1);
        #[cfg(not(feature = "metrics"))]
        let _ = ($name $(, $value)*);
    }};
    ($name:literal $(, $label:literal => $value:expr)+) => {{
        #[cfg(feature = "metrics")]
        metrics::counter!($name $(, $label => $value)*).increment(1);
        #[cfg(not(feature = "metrics"))]
        let _ = ($name $(, &$value)*);
    }};
}

/// Reads the clock only if there is a histogram for the time.
#[derive(Clone, Copy)]
pub(crate) struct Stopwatch(#[cfg(feature = "metrics")] pub(crate) tokio::time::Instant);

impl Stopwatch {
    pub(crate) fn start() -> Self {
        Self(
            #[cfg(feature = "metrics")]
            tokio::time::Instant::now(),
        )
    }
}

/// Records the time on a [`Stopwatch`] in a histogram.
macro_rules! time_since {
    ($start:expr, $name:literal $(, $label:literal => $value:literal)*) => {{
        #[cfg(feature = "metrics")]
        metrics::histogram!($name $(, $label => $value)*).record($start.0.elapsed());
        #[cfg(not(feature = "metrics"))]
        let _ = $start;
    }};
}

pub(crate) use {count, time_since};
