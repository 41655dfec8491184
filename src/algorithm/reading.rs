//! What a counter's state means at one time.

use super::meter::{MAX_USAGE, Meter, Numbers};
use super::spec::Spec;
use super::{Algorithm, with_meter};
use crate::time::{Micros, NEVER};

/// A counter brought up to date.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    /// The store's clock.
    pub now: Micros,
    /// `now`, or the counter's stamp if the clock has stepped back.
    pub at: Micros,
    pub blocked_until: Micros,
    /// The algorithm's [`Meter`].
    pub meter: Numbers,
}

impl Reading {
    /// The reading had the last charge been for that many more units, or fewer.
    #[inline]
    pub fn with_more(mut self, units: i64) -> Self {
        self.meter.0[0] += units;
        self
    }

    /// How many units a charge would have to add to make this reading of `earlier`.
    pub fn more_than(&self, earlier: &Self) -> i64 {
        self.meter.0[0] - earlier.meter.0[0]
    }

    /// What counts against the capacity.
    #[inline(always)]
    pub fn usage(&self, spec: &Spec) -> i64 {
        with_meter!(spec.algorithm, M => self.meter.unpack::<M>().usage(spec, self.at))
    }

    /// When usage will have fallen to `target`, which it is now above.
    #[inline(always)]
    pub fn time_at(&self, spec: &Spec, target: i64) -> Micros {
        with_meter!(spec.algorithm, M => self.meter.unpack::<M>().time_at(spec, self.at, target))
    }

    /// The last time at which a hit that is charged now may go.
    pub fn latest_turn(&self, spec: &Spec) -> Micros {
        with_meter!(spec.algorithm, M => self.meter.unpack::<M>().latest_turn(spec, self.at))
    }

    #[inline]
    pub fn is_blocked(&self) -> bool {
        self.blocked_until > self.now
    }

    #[inline]
    pub fn remaining(&self, spec: &Spec) -> i64 {
        if self.is_blocked() { 0 } else { (spec.capacity - self.usage(spec)).max(0) }
    }

    /// Whether a caller who accepts a turn `max_wait` away is admitted.
    #[inline(always)]
    pub fn admits(&self, spec: &Spec, cost: i64, max_wait: Micros) -> bool {
        let (usage, room) = (self.usage(spec), spec.room(cost));
        let may_queue = max_wait > 0
            && spec.drains()
            && room >= 0
            && usage + cost <= MAX_USAGE
            && (spec.algorithm != Algorithm::Queue || usage < spec.capacity);
        !self.is_blocked()
            && (usage <= room || (may_queue && self.time_at(spec, room) - self.now <= max_wait))
    }

    /// Whether usage is within the limit, as opposed to there being room for more.
    pub fn is_within(&self, spec: &Spec) -> bool {
        !self.is_blocked() && spec.capacity > 0 && self.usage(spec) <= spec.capacity
    }

    /// How long until a hit of that cost may go.
    #[inline]
    pub fn wait(&self, spec: &Spec, cost: i64) -> Micros {
        if spec.can_ever_fit(cost) { self.wait_for_usage(spec, spec.room(cost)) } else { NEVER }
    }

    /// How long until `remaining` next grows, or zero if it cannot.
    #[inline(always)]
    pub fn reset(&self, spec: &Spec) -> Micros {
        let usage = self.usage(spec);
        match spec.capacity {
            0 => 0,
            capacity if self.is_blocked() || usage == 0 => self.wait_for_usage(spec, capacity - 1),
            capacity => self.time_at(spec, usage.min(capacity) - 1) - self.now,
        }
    }

    fn wait_for_usage(&self, spec: &Spec, target: i64) -> Micros {
        let ready = if self.usage(spec) <= target { self.now } else { self.time_at(spec, target) };
        ready.max(self.blocked_until) - self.now
    }
}
