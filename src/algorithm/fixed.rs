//! Fixed windows: aligned to the clock or the calendar, or opened by the first hit.

use bytemuck::{Pod, Zeroable};

use super::meter::{Change, Meter, State};
use super::{Algorithm, Log, LogFull, Spec};
use crate::time::{DAY, Micros};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Gauge {
    used: i64,
    window_end: Micros,
}

impl Meter for Gauge {
    #[inline]
    fn read(spec: &Spec, state: &State, _: &mut Log, at: Micros, _: i64) -> Self {
        let (stored, is_aligned) = (state.numbers.unpack::<Self>(), spec.algorithm == Algorithm::Fixed);
        // A running window stands, unless a name or a time zone could have moved its boundaries.
        if stored.used > 0
            && at < stored.window_end
            && (!is_aligned || (spec.name.is_none() && spec.period < DAY))
        {
            return stored;
        }
        let [_, start, window_end, _] = match &spec.calendar {
            Some(calendar) => calendar.boundaries(at),
            None if is_aligned => [0, at - at % spec.period, at - at % spec.period + spec.period, 0],
            None => return Self { used: 0, window_end: at + spec.period },
        };
        Self { used: if state.stamp >= start { stored.used } else { 0 }, window_end }
    }

    fn usage(&self, _: &Spec, _: Micros) -> i64 {
        self.used
    }

    fn time_at(&self, _: &Spec, _: Micros, _: i64) -> Micros {
        self.window_end
    }

    #[inline]
    fn add(&mut self, _: &Spec, state: &mut State, _: &mut Log, change: Change<Self>) -> Result<(), LogFull> {
        self.used = (self.used + change.units).max(0);
        state.store(change.at, *self);
        Ok(())
    }
}
