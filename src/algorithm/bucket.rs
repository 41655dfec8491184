//! The token bucket and the queue: a level that rises with each hit, and drains at the policy's rate.

use bytemuck::{Pod, Zeroable};

use super::meter::{Change, MAX_USAGE, Meter, State, divmod};
use super::{Algorithm, Log, LogFull, Spec};
use crate::time::{DAY, Micros};

/// No counter is kept longer than this after its last write, whatever its debt.
const MAX_LIFETIME: Micros = 3650 * DAY;
const MAX_REFUNDED: i64 = 1 << 52;

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Gauge {
    level: i64,
    /// How much of the next unit has drained, in parts of a period, so that nothing drifts.
    fraction: i64,
    /// All that was given back since the bucket was last empty.
    refunded: i64,
}

impl Meter for Gauge {
    #[inline]
    fn read(spec: &Spec, state: &State, _: &mut Log, now: Micros, _: i64) -> Self {
        let Self { level, fraction, refunded } = state.numbers.unpack();
        if level == 0 {
            return Self::default();
        }
        // A named counter may have been written with a longer period.
        let (drained, fraction) =
            divmod(state.at(now) - state.stamp, spec.count, fraction.min(spec.period - 1), spec.period);
        if drained < level { Self { level: level - drained, fraction, refunded } } else { Self::default() }
    }

    fn usage(&self, _: &Spec, _: Micros) -> i64 {
        self.level
    }

    #[inline]
    fn time_at(&self, spec: &Spec, at: Micros, target: i64) -> Micros {
        let (rate, rest_of_unit) = (spec.count.max(1), spec.period - self.fraction);
        at + divmod(self.level - target - 1, spec.period, rest_of_unit + rate - 1, rate).0.min(MAX_LIFETIME)
    }

    #[inline]
    fn add(
        &mut self,
        spec: &Spec,
        state: &mut State,
        _: &mut Log,
        change: Change<Self>,
    ) -> Result<(), LogFull> {
        let Change { at, turn, units, charge } = change;
        if turn > at && (self.level == 0 || self.time_at(spec, at, 0) < turn) {
            // The hit must not drain before it goes, so the bucket is filled to last until then.
            let (level, rest) = divmod(turn - at, spec.count, spec.period - 1, spec.period);
            (self.level, self.fraction) = (level.min(MAX_USAGE - units), spec.period - 1 - rest);
        }
        let units =
            charge.map_or(units, |(charged_at, then)| -self.refundable(spec, -units, at - charged_at, then));
        self.level += units;
        if self.level <= 0 {
            *self = Self::default();
        } else if units < 0 {
            self.refunded = (self.refunded - units).min(MAX_REFUNDED);
        }
        state.store(at, *self);
        Ok(())
    }
}

impl Gauge {
    /// How much of a charge of that `age` can go back without taking from later callers: no more than the
    /// bucket has held at every moment since.
    fn refundable(self, spec: &Spec, wanted: i64, age: Micros, then: Self) -> i64 {
        let (drained, _) = divmod(age.max(0), spec.count, then.fraction, spec.period);
        let has_turns_booked = spec.algorithm == Algorithm::Queue || self.level > spec.capacity;
        if has_turns_booked && self.level > then.level - drained {
            // Someone is booked after this charge, and the next caller would be given their turn.
            return 0;
        }
        let held = then.level - (self.refunded - then.refunded).max(0);
        (held.max(wanted) - drained).clamp(0, wanted)
    }
}
