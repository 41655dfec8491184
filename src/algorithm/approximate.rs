//! Two clock-aligned windows, of which the previous one weighs less as the current one goes by.

use bytemuck::{Pod, Zeroable};

use super::meter::{Change, Meter, State, divmod};
use super::{Log, LogFull, Spec};
use crate::time::Micros;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Gauge {
    current: i64,
    previous: i64,
}

impl Meter for Gauge {
    #[inline]
    fn read(spec: &Spec, state: &State, _: &mut Log, now: Micros, _: i64) -> Self {
        let stored: Self = state.numbers.unpack();
        match start(spec, state.at(now)) - state.stamp {
            ..=0 => stored,
            age => Self { current: 0, previous: if age <= spec.period { stored.current } else { 0 } },
        }
    }

    #[inline]
    fn usage(&self, spec: &Spec, at: Micros) -> i64 {
        match self.previous {
            0 => self.current,
            previous => self.current + previous - divmod(previous, at % spec.period, 0, spec.period).0,
        }
    }

    fn time_at(&self, spec: &Spec, at: Micros, target: i64) -> Micros {
        let end = start(spec, at) + spec.period;
        match target - self.current {
            room @ 0.. => end - divmod(room, spec.period, 0, self.previous).0,
            _ => end + spec.period - divmod(target, spec.period, 0, self.current).0,
        }
    }

    fn latest_turn(&self, spec: &Spec, at: Micros) -> Micros {
        start(spec, at) + spec.period - 1
    }

    /// A refund goes to the window that was charged. Anything else comes off the current one first.
    #[inline]
    fn add(
        &mut self,
        spec: &Spec,
        state: &mut State,
        _: &mut Log,
        change: Change<Self>,
    ) -> Result<(), LogFull> {
        let Change { at, units, charge, .. } = change;
        let (current, previous) = match charge.map(|(charged_at, _)| start(spec, at) - charged_at) {
            None => (units, (self.current + units).min(0)),
            Some(..=0) => (units, 0),
            Some(age) => (0, if age <= spec.period { units } else { 0 }),
        };
        *self =
            Self { current: (self.current + current).max(0), previous: (self.previous + previous).max(0) };
        state.store(at, *self);
        Ok(())
    }
}

fn start(spec: &Spec, at: Micros) -> Micros {
    at - at % spec.period
}
