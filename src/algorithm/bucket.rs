//! The meter behind the token bucket and the queue. `used` drains at the limit's rate, and `extra`
//! carries the fraction of a unit already drained, in parts of a period, so that nothing drifts.

use super::{Charge, MAX_LIFETIME, Reading, State, divmod};
use crate::limit::Spec;
use crate::time::Micros;

#[inline(always)]
pub fn read(rule: &Spec, state: &State, at: Micros) -> (i64, i64) {
    if state.used == 0 {
        return (0, 0);
    }
    // A named counter may have been written with a longer period.
    let carry = state.extra.min(rule.period - 1);
    let (drained, carry) = divmod(at - state.stamp, rule.count, carry, rule.period);
    if drained < state.used { (state.used - drained, carry) } else { (0, 0) }
}

#[inline(always)]
pub fn change(rule: &Spec, reading: &mut Reading, amount: i64, refunding: Option<Charge>) -> Micros {
    let undrained = |charge: Charge| {
        (charge.level - divmod((reading.at - charge.at).max(0), rule.count, 0, rule.period).0).max(0)
    };
    reading.used += refunding.map_or(amount, |charge| amount.max(-undrained(charge)));
    if reading.used > 0 {
        return time_at(rule, reading, 0);
    }
    (reading.used, reading.extra) = (0, 0);
    0
}

#[inline(always)]
pub fn time_at(rule: &Spec, reading: &Reading, target: i64) -> Micros {
    let rate = rule.count.max(1);
    let rest_of_unit = rule.period - reading.extra;
    let (wait, _) = divmod(reading.used - target - 1, rule.period, rest_of_unit + rate - 1, rate);
    reading.at + wait.min(MAX_LIFETIME)
}
