//! What this host has admitted on one counter, and Redis has not yet heard of. It is pure.

use serde::{Deserialize, Serialize};

use crate::algorithm::{Algorithm, Spec};
use crate::time::Micros;

/// Past this many hits on a sliding window, those in the same thousandth of the period are kept as one.
const EXACT_HITS: usize = 1000;

/// Its totals only run on, so that Redis can tell which part it has already been paid.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Debt {
    /// The counter's key in Redis, and its policy as text, so that any caller can pay it.
    pub name: Vec<u8>,
    pub policy: String,
    /// Higher than that of this host's earlier debts on the counter.
    pub id: i64,
    /// The total that is known to be paid, or that no longer counts.
    pub paid: i64,
    /// Each one's time, and the running total with it.
    pub hits: Vec<(Micros, i64)>,
    /// Usage that Redis had and that was given back here, and when that was charged.
    pub credit: i64,
    pub credited_at: Micros,
    pub in_flight: InFlight,
    pub blocked_until: Micros,
    /// When the counter's usage on this host is gone, and the debt with it.
    pub ends: Micros,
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
            _ if self.total() == 0 => self.in_flight = InFlight { units, sent, given_up },
            first if first.units == self.total() && sent < first.given_up => {
                self.in_flight =
                    InFlight { units: first.units + units, sent: sent.min(first.sent), given_up };
            }
            _ => {}
        }
    }

    pub fn total(&self) -> i64 {
        self.hits.last().map_or(self.paid, |&(_, total)| total)
    }

    pub fn add(&mut self, spec: &Spec, time: Micros, units: i64) {
        let (total, is_sliding) = (self.total() + units, spec.algorithm == Algorithm::Sliding);
        let counts_for = if is_sliding { spec.period } else { 2 * spec.period };
        if matches!(spec.algorithm, Algorithm::Sliding | Algorithm::Approximate) {
            let expired = self.hits.iter().take_while(|(made, _)| *made <= time - counts_for).last();
            self.forget(expired.map_or(0, |&(_, total)| total));
        }
        let cell = match spec.algorithm {
            Algorithm::Sliding if self.hits.len() < EXACT_HITS => 1,
            Algorithm::Sliding => spec.period / EXACT_HITS as i64,
            Algorithm::Approximate => spec.period,
            _ => Micros::MAX,
        };
        match self.hits.last_mut() {
            // A sliding window's hits must not count too briefly. For the others, the first opens the window.
            Some(last) if last.0 / cell >= time / cell => {
                *last = (if is_sliding { time.max(last.0) } else { last.0 }, total)
            }
            _ => self.hits.push((time, total)),
        }
    }

    /// Takes units off the hit that was made at `made`, or with no such time off the newest. Gives how many
    /// it did not have.
    pub fn give_back(&mut self, spec: &Spec, made: Option<Micros>, mut units: i64) -> i64 {
        let places = match made {
            None => 0..self.hits.len(),
            Some(made) if spec.algorithm == Algorithm::Sliding => {
                let place = self.hits.partition_point(|&(time, _)| time < made);
                let is_it = self
                    .hits
                    .get(place)
                    .is_some_and(|&(time, _)| time - made <= spec.period / EXACT_HITS as i64);
                place..place + usize::from(is_it)
            }
            Some(made) => {
                let after = self.hits.partition_point(|&(time, _)| time <= made);
                after.saturating_sub(1)..after
            }
        };
        for place in places.rev() {
            let before = place.checked_sub(1).map_or(self.paid, |earlier| self.hits[earlier].1);
            let taken = units.min(self.hits[place].1 - before);
            self.hits[place..].iter_mut().for_each(|(_, total)| *total -= taken);
            units -= taken;
        }
        units
    }

    /// All credit goes to the earliest time, which never frees more than it should.
    pub fn add_credit(&mut self, charged_at: Micros, units: i64) {
        self.credited_at = if self.credit == 0 { charged_at } else { self.credited_at.min(charged_at) };
        self.credit += units;
    }

    /// Drops the hits up to that total.
    pub fn forget(&mut self, total: i64) {
        self.paid = self.paid.max(total.min(self.total()));
        let paid = self.paid;
        self.hits.retain(|&(_, total)| total > paid);
    }

    /// A bucket is paid as of now, so it is owed no more than is left in it here.
    pub fn forget_drained(&mut self, spec: &Spec, now: Micros) {
        if spec.drains() {
            let left = (i128::from((self.ends - now).max(0)) * i128::from(spec.count)) as u128;
            self.forget(self.total() - left.div_ceil(spec.period as u128).min(i64::MAX as u128) as i64);
        }
    }
}
