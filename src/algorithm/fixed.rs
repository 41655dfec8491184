//! Fixed windows: aligned to the clock or the calendar, or opened by the first hit.
//! `extra` is the window's end.

use super::State;
use crate::limit::{Algorithm, Spec};
use crate::time::{DAY, Micros};

#[inline(always)]
pub fn read(rule: &Spec, state: &State, at: Micros) -> (i64, Micros) {
    let is_running = state.used > 0 && at < state.extra;
    // A running window stands, unless a name or a time zone could have moved its boundaries.
    if is_running && (rule.algorithm == Algorithm::Unaligned || (rule.name.is_none() && rule.period < DAY)) {
        return (state.used, state.extra);
    }
    if rule.algorithm == Algorithm::Unaligned {
        return (0, at + rule.period);
    }
    let (start, end) = match &rule.calendar {
        Some(calendar) => {
            let [_, start, end, _] = calendar.boundaries(at);
            (start, end)
        }
        None => {
            let start = at - at % rule.period;
            (start, start + rule.period)
        }
    };
    (if state.stamp >= start { state.used } else { 0 }, end)
}
