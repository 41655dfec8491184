//! A host's counts for one store. They live in shared memory, where all zeroes is the start.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::time::Micros;

/// Upper bounds of the round-trip histogram. One more bucket takes the rest.
pub const LATENCY_BOUNDS: [Micros; 12] =
    [25, 50, 100, 250, 500, 1_000, 2_500, 5_000, 10_000, 25_000, 100_000, 250_000];

#[derive(Clone, Copy)]
pub enum Event {
    Allowed,
    Denied,
    Degraded,
    /// A call to the store failed.
    Error,
    /// A full table dropped a live counter.
    Eviction,
    /// A request was turned away because its pool was overloaded.
    Shed,
}

/// One lane of counts. Workers spread over several, so that they rarely share a cache line.
#[derive(Default)]
#[repr(C, align(64))]
pub struct Stats {
    events: [AtomicU64; 8],
    latency_sum: AtomicU64,
    latency_buckets: [AtomicU64; LATENCY_BOUNDS.len() + 1],
}

impl Stats {
    #[inline]
    pub fn count(&self, event: Event, times: u64) {
        self.events[event as usize].fetch_add(times, Relaxed);
    }

    #[inline(always)]
    pub fn decision(&self, allowed: bool, degraded: bool) {
        self.count(if allowed { Event::Allowed } else { Event::Denied }, 1);
        if degraded {
            self.count(Event::Degraded, 1);
        }
    }

    /// Records one request to a server, or one pipeline, that was answered.
    pub fn round_trip(&self, latency: Micros) {
        self.latency_sum.fetch_add(latency as u64, Relaxed);
        self.latency_buckets[LATENCY_BOUNDS.partition_point(|&bound| bound < latency)].fetch_add(1, Relaxed);
    }
}

/// The sum of some lanes.
pub struct Totals {
    events: [u64; 8],
    pub latency_sum: Micros,
    /// Round trips within each of [`LATENCY_BOUNDS`] and not within the one before.
    pub latency_buckets: [u64; LATENCY_BOUNDS.len() + 1],
}

impl Totals {
    pub fn of(lanes: &[Stats]) -> Self {
        let sum = |field: &dyn Fn(&Stats) -> &AtomicU64| {
            lanes.iter().fold(0, |sum: u64, lane| sum.wrapping_add(field(lane).load(Relaxed)))
        };
        Self {
            events: std::array::from_fn(|index| sum(&|lane| &lane.events[index])),
            latency_sum: sum(&|lane| &lane.latency_sum) as Micros,
            latency_buckets: std::array::from_fn(|index| sum(&|lane| &lane.latency_buckets[index])),
        }
    }

    pub fn count(&self, event: Event) -> u64 {
        self.events[event as usize]
    }

    pub fn round_trips(&self) -> u64 {
        self.latency_buckets.iter().sum()
    }
}
