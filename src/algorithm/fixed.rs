//! Fixed windows: aligned to the clock or the calendar, or opened by the first hit.
//! `extra` is the window's end.

use super::State;
use crate::limit::{Algorithm, Spec};
use crate::time::{DAY, Micros};

#[inline(always)]
pub fn read(policy: &Spec, state: &State, at: Micros) -> (i64, Micros) {
    let is_running = state.used > 0 && at < state.extra;
    // A running window stands, unless a name or a time zone could have moved its boundaries.
    if is_running
        && (policy.algorithm == Algorithm::Unaligned || (policy.name.is_none() && policy.period < DAY))
    {
        return (state.used, state.extra);
    }
    if policy.algorithm == Algorithm::Unaligned {
        return (0, at + policy.period);
    }
    let (start, end) = match &policy.calendar {
        Some(calendar) => {
            let [_, start, end, _] = calendar.boundaries(at);
            (start, end)
        }
        None => {
            let start = at - at % policy.period;
            (start, start + policy.period)
        }
    };
    (if state.stamp >= start { state.used } else { 0 }, end)
}
