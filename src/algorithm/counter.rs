//! A counter as a store lends it, and the one way in which its usage changes. `counter.lua` is its twin.

use super::log::{Log, LogFull};
use super::meter::{Change, MAX_USAGE, Meter, Numbers, State};
use super::reading::Reading;
use super::spec::Spec;
use super::with_meter;
use crate::time::{Micros, SECOND};

#[derive(Default)]
pub struct Counter<'a> {
    pub state: State,
    pub log: Log<'a>,
}

impl Counter<'_> {
    /// Brings it up to `now`, for a hit of that cost. It drops expired entries from the log.
    #[inline(always)]
    pub fn read(&mut self, spec: &Spec, now: Micros, cost: i64) -> Reading {
        let (at, Self { state, log }) = (self.state.at(now), self);
        let meter =
            with_meter!(spec.algorithm, M => Numbers::pack(M::read(spec, state, log, now, spec.room(cost))));
        Reading { now, at, blocked_until: state.blocked_until, meter }
    }

    /// Adds units to a counter just read, or gives them back. They go at `turn`, if that is later than the
    /// reading. A refund comes with the reading that its charge left. False if there was nothing to do.
    #[inline(always)]
    pub fn add(
        &mut self,
        spec: &Spec,
        reading: &mut Reading,
        units: i64,
        turn: Micros,
        charge: Option<&Reading>,
    ) -> Result<bool, LogFull> {
        let (usage, at, charge) = (reading.usage(spec), reading.at, charge.filter(|_| units < 0));
        let units = units.min((MAX_USAGE - usage).max(0));
        if units == 0 || charge.is_some_and(|charge| charge.at < self.state.opened) {
            return Ok(false);
        }
        with_meter!(spec.algorithm, M => {
            let mut meter: M = reading.meter.unpack();
            let charge = charge.map(|charge| (charge.at, charge.meter.unpack()));
            meter.add(spec, &mut self.state, &mut self.log, Change { at, turn: turn.max(at), units, charge })?;
            reading.meter = Numbers::pack(meter);
        });
        if usage == 0 {
            self.state.opened = at;
        }
        reading.at = self.state.at(at);
        Ok(true)
    }

    /// Goes on from another store's reading, unless it has a newer one. That needs one free entry in the log.
    pub fn resume(&mut self, spec: &Spec, reading: &Reading, added: i64) {
        // Answers can overtake each other, though not by much. Beyond that, the store's clock has stepped.
        if (1..SECOND).contains(&(self.state.stamp - reading.at)) {
            return;
        }
        if self.read(spec, reading.now, 0).usage(spec) == 0 {
            self.state.opened = reading.now;
        }
        let Self { state, log } = self;
        state.blocked_until = reading.blocked_until;
        with_meter!(spec.algorithm, M => reading.meter.unpack::<M>().resume(spec, state, log, reading, added));
    }

    /// When the usage of a counter just read or changed is gone. Zero if there is none.
    #[inline(always)]
    pub fn ends(&self, spec: &Spec, reading: &Reading) -> Micros {
        if reading.usage(spec) == 0 {
            return 0;
        }
        with_meter!(spec.algorithm, M => reading.meter.unpack::<M>().ends(spec, &self.state, reading.at))
    }
}
