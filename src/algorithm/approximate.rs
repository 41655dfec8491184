//! Two clock-aligned windows. `used` is the current one's count and `extra` the previous one's,
//! which weighs less as the current one goes by.

use super::{Reading, State, divmod};
use crate::limit::Spec;
use crate::time::Micros;

#[inline(always)]
pub fn read(policy: &Spec, state: &State, at: Micros) -> (i64, i64) {
    match start(policy, at) - state.stamp {
        ..=0 => (state.used, state.extra),
        age if age <= policy.period => (0, state.used),
        _ => (0, 0),
    }
}

#[inline(always)]
pub fn change(policy: &Spec, reading: &mut Reading, amount: i64, refunding: Option<&Reading>) {
    let start = start(policy, reading.at);
    let (current, previous) = match refunding.map(|charge| start - charge.at) {
        None => (amount, (reading.used + amount).min(0)),
        Some(..=0) => (amount, 0),
        Some(age) if age <= policy.period => (0, amount),
        Some(_) => (0, 0),
    };
    reading.used = (reading.used + current).max(0);
    reading.extra = (reading.extra + previous).max(0);
}

#[inline(always)]
pub fn ends(policy: &Spec, reading: &Reading) -> Micros {
    let start = start(policy, reading.at);
    match (reading.used, reading.extra) {
        (0, 0) => 0,
        (0, _) => start + policy.period,
        _ => start + 2 * policy.period,
    }
}

#[inline(always)]
pub fn usage(policy: &Spec, reading: &Reading) -> i64 {
    if reading.extra == 0 {
        return reading.used;
    }
    let (faded, _) = divmod(reading.extra, reading.at % policy.period, 0, policy.period);
    reading.used + reading.extra - faded
}

#[inline(always)]
pub fn time_at(policy: &Spec, reading: &Reading, target: i64) -> Micros {
    let end = start(policy, reading.at) + policy.period;
    match target - reading.used {
        room @ 0.. => end - divmod(room, policy.period, 0, reading.extra).0,
        _ => end + policy.period - divmod(target, policy.period, 0, reading.used).0,
    }
}

#[inline(always)]
fn start(policy: &Spec, at: Micros) -> Micros {
    at - at % policy.period
}
