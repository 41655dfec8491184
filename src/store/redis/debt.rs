//! What this host has admitted on one counter, and Redis has not yet heard of. It is pure.

use serde::{Deserialize, Serialize};

use crate::algorithm::{Algorithm, Spec};
use crate::time::Micros;

/// Past this many entries on a sliding window, those in the same thousandth of the period are kept as one.
const EXACT_ENTRIES: usize = 1000;
/// Refunds come in any order of time, so they may not merge. Further ones are dropped, which only denies.
const MAX_CREDITS: usize = 2000;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Debt {
    /// The counter's key in Redis, and its policy as text, so that any caller can pay it.
    pub name: Vec<u8>,
    pub policy: String,
    /// Higher than that of this host's earlier debts on the counter.
    pub id: i64,
    pub hits: Series,
    /// What was given back, at the times of the charges that it came off.
    pub credits: Series,
    pub in_flight: InFlight,
    pub blocked_until: Micros,
    /// When the counter's usage on this host is gone.
    pub empty_at: Micros,
    /// When the debt stops counting. That is later than `empty_at` if credit emptied the counter.
    pub ends: Micros,
}

/// Units with their times. Its totals only run on, so Redis can tell which part it has already had.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Series {
    /// The total that Redis is known to have, or that no longer counts.
    pub settled: i64,
    /// Each one's time, and the running total with it.
    pub entries: Vec<(Micros, i64)>,
}

/// A debt's first units, if they were sent to Redis and had no answer. Redis may have charged them itself.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct InFlight {
    pub units: i64,
    pub sent: Micros,
    pub given_up: Micros,
}

impl Debt {
    /// Call it before adding those units.
    pub fn note_in_flight(&mut self, units: i64, sent: Micros, given_up: Micros) {
        // Once there is a debt no charge is sent before it is paid, so only calls made together can follow.
        match self.in_flight {
            _ if self.hits.total() == 0 => self.in_flight = InFlight { units, sent, given_up },
            first if first.units == self.hits.total() && sent < first.given_up => {
                self.in_flight =
                    InFlight { units: first.units + units, sent: sent.min(first.sent), given_up };
            }
            _ => {}
        }
    }

    /// Negative units are credit for a charge of that time.
    pub fn add(&mut self, spec: &Spec, time: Micros, units: i64, now: Micros) {
        let series = if units < 0 { &mut self.credits } else { &mut self.hits };
        series.drop_expired(spec, now);
        if units > 0 || series.entries.len() < MAX_CREDITS {
            series.add(spec, time, units.abs());
        }
    }

    /// Takes off what Redis has confirmed. True if nothing is left, which another worker may have added.
    pub fn settle(&mut self, paid: &Self) -> bool {
        self.hits.settle(paid.hits.total());
        self.credits.settle(paid.credits.total());
        self.hits.entries.is_empty()
            && self.credits.entries.is_empty()
            && self.blocked_until == paid.blocked_until
    }
}

impl Series {
    fn total(&self) -> i64 {
        self.entries.last().map_or(self.settled, |&(_, total)| total)
    }

    fn add(&mut self, spec: &Spec, time: Micros, units: i64) {
        let (total, is_sliding) = (self.total() + units, spec.algorithm == Algorithm::Sliding);
        let cell = match spec.algorithm {
            Algorithm::Sliding if self.entries.len() < EXACT_ENTRIES => 1,
            Algorithm::Sliding => spec.period / EXACT_ENTRIES as i64,
            Algorithm::Approximate => spec.period,
            _ => Micros::MAX,
        };
        match self.entries.last_mut() {
            // A sliding window's hits must not count too briefly. For the others, the first opens the window.
            Some(last) if last.0 / cell == time / cell => {
                *last = (if is_sliding { time.max(last.0) } else { time.min(last.0) }, total);
            }
            _ => self.entries.push((time, total)),
        }
    }

    fn drop_expired(&mut self, spec: &Spec, now: Micros) {
        let memory = match spec.algorithm {
            Algorithm::Sliding => spec.period,
            Algorithm::Approximate => 2 * spec.period,
            _ => return,
        };
        let expired = self.entries.iter().take_while(|(time, _)| *time <= now - memory).last();
        self.settle(expired.map_or(0, |&(_, total)| total));
    }

    fn settle(&mut self, total: i64) {
        self.settled = self.settled.max(total);
        self.entries.retain(|&(_, later)| later > total);
    }
}
