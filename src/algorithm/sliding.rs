//! The exact sliding window: a log of hits, each with the running total before it, so that usage is a
//! subtraction and every search is logarithmic.
//!
//! The newest hit is kept in the state, whose stamp is its time, so a key with one hit needs no log.

use bytemuck::{Pod, Zeroable};

use super::meter::{Change, MAX_USAGE, Meter, State};
use super::{Entry, Log, LogFull, Reading, Spec, in_order};
use crate::time::Micros;

/// Past this limit or this many entries, hits in the same thousandth of the period share an entry.
const EXACT_HITS: usize = 1000;
/// Past this many entries every hit joins the newest. Only a counter whose period keeps changing gets here.
const MAX_ENTRIES: usize = 3000;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Gauge {
    used: i64,
    /// The one time that the caller can need: when its cost fits if it does not now, or else when
    /// `remaining` next grows.
    frees_at: Micros,
    /// The running total, by which two readings show how many units came between them.
    total: i64,
}

/// What is stored. Only the differences of totals matter, modulo 2^48.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Totals {
    total: i64,
    before_newest: i64,
}

impl Meter for Gauge {
    #[inline(always)]
    fn read(spec: &Spec, state: &State, log: &mut Log, now: Micros, room: i64) -> Self {
        // The newest hit may have a turn in the future, which must not expire the others early.
        let (cutoff, totals) = (now - spec.period, state.numbers.unpack::<Totals>());
        if state.stamp <= cutoff || totals.total.wrapping_sub(totals.before_newest) & MAX_USAGE == 0 {
            log.truncate(0);
            return Self { used: 0, frees_at: state.at(now) + spec.period, total: 0 };
        }
        log.live.start += leading(log.entries(), |entry| entry.time <= cutoff);
        let hits = Hits::new(state, log);
        let used = hits.usage_from(0);
        let target = if (0..used).contains(&room) { room } else { used.min(spec.capacity) - 1 };
        Self {
            used,
            frees_at: hits.get(hits.last_above(target)).time + spec.period,
            total: totals.total & MAX_USAGE,
        }
    }

    fn usage(&self, _: &Spec, _: Micros) -> i64 {
        self.used
    }

    fn time_at(&self, _: &Spec, _: Micros, _: i64) -> Micros {
        self.frees_at
    }

    #[inline(always)]
    fn add(
        &mut self,
        spec: &Spec,
        state: &mut State,
        log: &mut Log,
        change: Change<Self>,
    ) -> Result<(), LogFull> {
        let Change { turn, units, charge, .. } = change;
        if units < 0 {
            self.used -= match charge {
                _ if self.used == 0 => 0,
                Some((charged_at, _)) => refund(spec, state, log, -units, charged_at),
                None => take_newest(state, log, self.used.min(-units)),
            };
            return Ok(());
        }
        let (Totals { mut total, mut before_newest }, older) = (state.numbers.unpack(), log.live.len());
        if self.used == 0 {
            (total, before_newest, self.frees_at) = (0, 0, turn + spec.period);
        } else if older < MAX_ENTRIES && !share_entry(spec, older, state.stamp, turn) {
            log.push(Entry { time: state.stamp, value: before_newest })?;
            before_newest = total;
        } else if older == 0 {
            self.frees_at = turn + spec.period;
        }
        state.store(turn, Totals { total: total.wrapping_add(units), before_newest });
        self.used += units;
        Ok(())
    }

    /// A reading has no hits' times, but this log has those that earlier readings showed. Units that are new
    /// since then are put at `at`, which is never too early, and the oldest go until the usage agrees.
    fn resume(self, spec: &Spec, state: &mut State, log: &mut Log, reading: &Reading, added: i64) {
        let (mut known, at) = (Self::read(spec, state, log, reading.now, 0), reading.at);
        // The running total tells what came since, unless it has started again.
        let came = self.total.wrapping_sub(known.total) & MAX_USAGE;
        let new = (if came <= self.used { came } else { 0 }).max(self.used - known.used).max(added);
        if new > 0 && known.add(spec, state, log, Change { at, turn: at, units: new, charge: None }).is_err()
        {
            // With no room for an entry, the newest hit moves up to join them.
            state.numbers.0[0] += new;
            state.stamp = at;
        }
        let hits = Hits::new(state, log);
        let (oldest, shift) =
            (hits.last_above(self.used - 1), self.total.wrapping_sub(hits.total) & MAX_USAGE);
        let before_newest = hits.newest.value.wrapping_add(shift);
        log.live.start += oldest;
        if shift != 0 {
            log.entries().iter_mut().for_each(|entry| entry.value = entry.value.wrapping_add(shift));
        }
        let mut totals = Totals { total: self.total, before_newest };
        *log.entries().first_mut().map_or(&mut totals.before_newest, |entry| &mut entry.value) =
            self.total - self.used;
        state.store(state.stamp, totals);
    }

    fn ends(&self, spec: &Spec, state: &State, _: Micros) -> Micros {
        state.stamp + spec.period
    }
}

#[inline]
fn share_entry(spec: &Spec, older: usize, earlier: Micros, later: Micros) -> bool {
    let cell = spec.period / EXACT_HITS as i64;
    let may_merge = spec.capacity > EXACT_HITS as i64 || older >= EXACT_HITS;
    earlier == later || (may_merge && earlier >= later - later % cell)
}

/// Gives back `units`, which are at most the usage, from the newest hits.
fn take_newest(state: &mut State, log: &mut Log, units: i64) -> i64 {
    let hits = Hits::new(state, log);
    let index = hits.last_above(units);
    let (newest, total) = (hits.get(index), hits.total.wrapping_sub(units));
    log.truncate(index);
    state.store(newest.time, Totals { total, before_newest: newest.value });
    units
}

/// Gives back up to `units` from the entry that took the charge, if it is still there.
fn refund(spec: &Spec, state: &mut State, log: &mut Log, units: i64, charged_at: Micros) -> i64 {
    let hits = Hits::new(state, log);
    let (older, index) = (hits.older.len(), hits.older.partition_point(|entry| entry.time < charged_at));
    let time = hits.get(index).time;
    if time < charged_at || !share_entry(spec, older, charged_at, time) {
        return 0;
    }
    if index == older {
        let units = units.min(hits.usage_from(index));
        return take_newest(state, log, units);
    }
    let weight = hits.usage_from(index) - hits.usage_from(index + 1);
    let (units, removed) = (units.min(weight), usize::from(units >= weight));
    let totals = Totals {
        total: hits.total.wrapping_sub(units),
        before_newest: hits.newest.value.wrapping_sub(units),
    };
    let entries = log.entries();
    for later in index + 1..older {
        // In this order, a kill part-way only moves the units to a later hit.
        let Entry { time, value } = entries[later];
        entries[later - removed].time = time;
        in_order();
        entries[later - removed].value = value.wrapping_sub(units);
        in_order();
    }
    log.truncate(older - removed);
    state.store(state.stamp, totals);
    units
}

/// The log and the newest hit as one sequence.
struct Hits<'a> {
    older: &'a [Entry],
    newest: Entry,
    total: i64,
}

impl<'a> Hits<'a> {
    #[inline]
    fn new(state: &State, log: &'a mut Log) -> Self {
        let Totals { total, before_newest } = state.numbers.unpack();
        Self { older: log.entries(), newest: Entry { time: state.stamp, value: before_newest }, total }
    }

    fn get(&self, index: usize) -> Entry {
        self.older.get(index).copied().unwrap_or(self.newest)
    }

    fn usage_since(&self, entry: Entry) -> i64 {
        self.total.wrapping_sub(entry.value) & MAX_USAGE
    }

    fn usage_from(&self, index: usize) -> i64 {
        self.usage_since(self.get(index))
    }

    /// The last hit that, with those after it, uses more than `target`; or else the first hit.
    #[inline]
    fn last_above(&self, target: i64) -> usize {
        if self.usage_since(self.newest) > target {
            return self.older.len();
        }
        leading(self.older, |&entry| self.usage_since(entry) > target).saturating_sub(1)
    }
}

/// `partition_point` for a point that is usually near the start.
#[inline]
fn leading(entries: &[Entry], holds: impl Fn(&Entry) -> bool) -> usize {
    let near = entries.iter().take(2).take_while(|entry| holds(entry)).count();
    if near < 2 { near } else { near + entries[near..].partition_point(holds) }
}
