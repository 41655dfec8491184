//! What a host's workers share about a store, beside its counters. It lives in shared memory.

mod breaker;
mod stats;

pub use self::breaker::{BreakerState, Breakers};
pub use self::stats::{Event, LATENCY_BOUNDS, Stats, Totals};
use crate::time::Micros;

/// What one of a store's servers told this host of itself.
#[derive(Debug, Default)]
pub struct ServerReport {
    pub address: String,
    pub latency: Option<Micros>,
    /// The text of `INFO`.
    pub info: Option<String>,
    pub error: Option<String>,
}
