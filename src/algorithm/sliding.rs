//! The exact sliding window: a log of hits, each with the running total before it, so that usage
//! is a subtraction and every search is logarithmic.
//!
//! The newest hit is kept in the state (`stamp`, `extra`), beside the running total (`used`), so a
//! key with one hit needs no log. A reading's `extra` is the one time that its caller can need:
//! when the cost fits if it does not now, else when `remaining` next grows.

use super::{Entry, Log, LogFull, Reading, State, in_order};
use crate::limit::Spec;
use crate::time::Micros;

/// Past this limit or this many entries, hits in the same thousandth of the period share an entry.
const EXACT_HITS: usize = 1000;
/// Past this many entries every hit joins the newest. Only a counter whose period keeps changing
/// gets here.
const MAX_ENTRIES: usize = 3000;

#[inline(always)]
pub fn read(policy: &Spec, state: &State, log: &mut Log, at: Micros, cost: i64) -> (i64, Micros) {
    let cutoff = at - policy.period;
    if state.stamp <= cutoff || state.used == state.extra {
        log.truncate(0);
        return (0, at + policy.period);
    }
    let expired = leading(log.entries(), |entry| entry.time <= cutoff);
    log.drop_oldest(expired);
    let hits = Hits { older: log.entries(), state };
    let used = hits.usage_from(0);
    let is_short = cost <= policy.capacity && used > policy.capacity - cost;
    let target = if is_short { policy.capacity - cost } else { used.min(policy.capacity) - 1 };
    (used, hits.get(hits.last_above(target)).time + policy.period)
}

#[inline(always)]
pub fn change(
    policy: &Spec,
    state: &mut State,
    log: &mut Log,
    reading: &mut Reading,
    amount: i64,
    refunding: Option<&Reading>,
) -> Result<(), LogFull> {
    if amount > 0 {
        add(policy, state, log, reading, amount)?;
    } else if amount < 0 && reading.used > 0 {
        reading.used -= match refunding {
            Some(charge) => refund(policy, state, log, -amount, charge.at),
            None => take_newest(state, log, reading.used.min(-amount)),
        };
    }
    if reading.used == 0 {
        state.extra = state.used;
    }
    Ok(())
}

#[inline(always)]
fn add(
    policy: &Spec,
    state: &mut State,
    log: &mut Log,
    reading: &mut Reading,
    amount: i64,
) -> Result<(), LogFull> {
    let older = usize::from(log.span.len);
    if reading.used == 0 {
        (state.used, state.extra) = (0, 0);
    } else if older < MAX_ENTRIES && !share_entry(policy, older, state.stamp, reading.at) {
        log.push(Entry { time: state.stamp, value: state.extra })?;
        state.extra = state.used;
    } else if older == 0 {
        reading.extra = reading.at + policy.period;
    }
    state.stamp = reading.at;
    state.used = state.used.wrapping_add(amount);
    reading.used += amount;
    Ok(())
}

#[inline(always)]
fn share_entry(policy: &Spec, older: usize, earlier: Micros, later: Micros) -> bool {
    let cell = policy.period / EXACT_HITS as i64;
    let may_merge = policy.capacity > EXACT_HITS as i64 || older >= EXACT_HITS;
    earlier == later || (may_merge && earlier >= later - later % cell)
}

/// Gives back `amount`, which is at most the usage, from the newest hits.
#[inline(always)]
fn take_newest(state: &mut State, log: &mut Log, amount: i64) -> i64 {
    let hits = Hits { older: log.entries(), state };
    let index = hits.last_above(amount);
    let newest = hits.get(index);
    log.truncate(index);
    (state.stamp, state.extra, state.used) = (newest.time, newest.value, state.used.wrapping_sub(amount));
    amount
}

/// Gives back up to `amount` from the entry that took the charge, if it is still there.
#[inline(always)]
fn refund(policy: &Spec, state: &mut State, log: &mut Log, amount: i64, charged_at: Micros) -> i64 {
    let hits = Hits { older: log.entries(), state };
    let (older, index) = (hits.older.len(), hits.older.partition_point(|entry| entry.time < charged_at));
    let time = hits.get(index).time;
    if time < charged_at || !share_entry(policy, older, charged_at, time) {
        return 0;
    }
    if index == older {
        let amount = amount.min(hits.usage_from(index));
        return take_newest(state, log, amount);
    }
    let weight = hits.usage_from(index) - hits.usage_from(index + 1);
    let amount = amount.min(weight);
    let removed = usize::from(amount == weight);
    let entries = log.entries();
    for later in index + 1..older {
        // In this order, a kill part-way only moves the amount to a later hit.
        let Entry { time, value } = entries[later];
        entries[later - removed].time = time;
        in_order();
        entries[later - removed].value = value.wrapping_sub(amount);
        in_order();
    }
    log.truncate(older - removed);
    (state.used, state.extra) = (state.used.wrapping_sub(amount), state.extra.wrapping_sub(amount));
    amount
}

/// The log and the newest hit as one sequence.
struct Hits<'a> {
    older: &'a [Entry],
    state: &'a State,
}

impl Hits<'_> {
    #[inline(always)]
    fn get(&self, index: usize) -> Entry {
        self.older.get(index).copied().unwrap_or(Entry { time: self.state.stamp, value: self.state.extra })
    }

    #[inline(always)]
    fn usage_from(&self, index: usize) -> i64 {
        self.state.used.wrapping_sub(self.get(index).value)
    }

    /// The last hit that, with those after it, uses more than `target`; or else the first hit.
    #[inline(always)]
    fn last_above(&self, target: i64) -> usize {
        if self.usage_from(self.older.len()) > target {
            return self.older.len();
        }
        leading(self.older, |entry| self.state.used.wrapping_sub(entry.value) > target).saturating_sub(1)
    }
}

/// `partition_point` for a point that is usually near the start.
#[inline(always)]
fn leading(entries: &[Entry], holds: impl Fn(&Entry) -> bool) -> usize {
    let near = entries.iter().take(2).take_while(|entry| holds(entry)).count();
    if near < 2 { near } else { near + entries[near..].partition_point(holds) }
}
