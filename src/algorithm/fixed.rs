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
    fn read(spec: &Spec, state: &State, _: &mut Log, now: Micros, _: i64) -> Self {
        let (stored, at) = (state.numbers.unpack::<Self>(), state.at(now));
        let (is_running, is_aligned) =
            (stored.used > 0 && at < stored.window_end, spec.algorithm == Algorithm::Fixed);
        // A window that has begun runs to its end, whatever starting day or time zone this caller has. Only a
        // name can bring it another period, which applies at once.
        let could_be_its_own = spec.period >= DAY && stored.window_end - at <= spec.period + spec.period / 8;
        if is_running && (!is_aligned || spec.name.is_none() || could_be_its_own) {
            return stored;
        }
        let [_, start, window_end, _] = match &spec.calendar {
            Some(calendar) => calendar.boundaries(at),
            None if is_aligned => [0, at - at % spec.period, at - at % spec.period + spec.period, 0],
            None => [0, at, at + spec.period, 0],
        };
        Self { used: if is_running && state.stamp >= start { stored.used } else { 0 }, window_end }
    }

    fn latest_turn(&self, _: &Spec, _: Micros) -> Micros {
        self.window_end - 1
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
