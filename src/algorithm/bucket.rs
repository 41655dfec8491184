//! The meter behind the token bucket and the queue. `used` drains at the limit's rate, and `extra`
//! carries the fraction of a unit already drained, in parts of a period, so that nothing drifts.

use super::{MAX_GIVEN_BACK, MAX_LIFETIME, Reading, State, divmod};
use crate::limit::{Algorithm, Spec};
use crate::time::Micros;

#[inline(always)]
pub fn read(policy: &Spec, state: &State, at: Micros) -> (i64, i64) {
    if state.used == 0 {
        return (0, 0);
    }
    // A named counter may have been written with a longer period.
    let carry = state.extra.min(policy.period - 1);
    let (drained, carry) = divmod(at - state.stamp, policy.count, carry, policy.period);
    if drained < state.used { (state.used - drained, carry) } else { (0, 0) }
}

#[inline(always)]
pub fn change(policy: &Spec, reading: &mut Reading, amount: i64, refunding: Option<&Reading>) {
    let amount = refunding.map_or(amount, |charge| -refundable(policy, reading, charge, -amount));
    reading.used += amount;
    if reading.used <= 0 {
        (reading.used, reading.extra, reading.given_back) = (0, 0, 0);
    } else if amount < 0 {
        reading.given_back = (reading.given_back - amount).min(MAX_GIVEN_BACK);
    }
}

/// How much of a charge can go back without taking from later callers: no more than the bucket has held
/// at every moment since.
#[inline(always)]
fn refundable(policy: &Spec, reading: &Reading, charge: &Reading, amount: i64) -> i64 {
    let (drained, _) = divmod((reading.at - charge.at).max(0), policy.count, charge.extra, policy.period);
    let has_turns_booked = policy.algorithm == Algorithm::Queue || reading.used > policy.capacity;
    if has_turns_booked && reading.used > charge.used - drained {
        // Someone is booked after this charge, and the next caller would be given their turn.
        return 0;
    }
    let held = charge.used - (reading.given_back - charge.given_back).max(0);
    (held.max(amount) - drained).clamp(0, amount)
}

#[inline(always)]
pub fn time_at(policy: &Spec, reading: &Reading, target: i64) -> Micros {
    let rate = policy.count.max(1);
    let rest_of_unit = policy.period - reading.extra;
    let (wait, _) = divmod(reading.used - target - 1, policy.period, rest_of_unit + rate - 1, rate);
    reading.at + wait.min(MAX_LIFETIME)
}
