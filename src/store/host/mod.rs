//! What a host's workers share about a store, beside its counters. It lives in shared memory.

mod breaker;
mod stats;

pub use self::breaker::{Breaker, BreakerState, Breakers};
pub use self::stats::{Event, LATENCY_BOUNDS, Stats, Totals};
