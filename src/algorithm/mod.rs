//! The algorithms: pure, with time as an argument.
//!
//! Each has a state transition (`read` and `change`), which the `.lua` file beside it repeats for
//! Redis, and `time_at`, which exists only here. Everything that a decision shows is derived from
//! a [`Reading`], whichever store made it.

mod approximate;
mod bucket;
mod fixed;
mod log;
mod sliding;

use bytemuck::{Pod, Zeroable};

pub use log::{Entry, Log, Span, in_order};

use crate::limit::{Algorithm, Spec};
use crate::time::{DAY, Micros, NEVER};

/// Usage saturates here, which keeps every sum exact in Lua's doubles.
pub const MAX_USAGE: i64 = (1 << 48) - 1;
pub const MAX_GIVEN_BACK: i64 = 1 << 52;
/// No counter is kept longer than this after its last write, whatever its debt.
pub const MAX_LIFETIME: Micros = 3650 * DAY;

/// What a store keeps for a counter. All zeroes is an unused one.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct State {
    /// When `used` and `extra` were true.
    pub stamp: Micros,
    pub blocked_until: Micros,
    /// When usage last rose from nothing. An earlier charge has nothing left to refund.
    pub opened: Micros,
    pub used: i64,
    /// Each algorithm says what it keeps here.
    pub extra: i64,
}

/// A counter brought up to date.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    /// The store's clock.
    pub now: Micros,
    /// `now`, or the counter's stamp if the clock has stepped back.
    pub at: Micros,
    pub blocked_until: Micros,
    pub used: i64,
    /// Each algorithm says what it reports here.
    pub extra: i64,
    /// All that a bucket has given back since it was last empty.
    pub given_back: i64,
}

/// The log needs one more entry and has no room. Nothing was changed.
#[derive(Debug)]
pub struct LogFull;

/// Brings a counter up to `now`. It drops expired entries from `log`, and writes to no store.
#[inline(always)]
pub fn read(policy: &Spec, state: &State, log: &mut Log, now: Micros, cost: i64) -> Reading {
    let at = now.max(state.stamp);
    let (used, extra) = match policy.algorithm {
        Algorithm::Sliding => sliding::read(policy, state, log, at, cost),
        Algorithm::Fixed | Algorithm::Unaligned => fixed::read(policy, state, at),
        Algorithm::Bucket | Algorithm::Queue => bucket::read(policy, state, at),
        Algorithm::Approximate => approximate::read(policy, state, at),
    };
    let given_back = if policy.drains() && used > 0 { log.span.number() } else { 0 };
    Reading { now, at, blocked_until: state.blocked_until, used, extra, given_back }
}

/// How much of `amount` can apply to a counter just read. A refund comes with the reading that its
/// charge left.
#[inline(always)]
pub fn applicable(state: &State, reading: &Reading, amount: i64, refunding: Option<&Reading>) -> i64 {
    let is_stale = amount < 0 && refunding.is_some_and(|charge| charge.at < state.opened);
    if is_stale { 0 } else { amount.min(MAX_USAGE - reading.used) }
}

/// Adds an [`applicable`] amount to a counter, or gives it back.
#[inline(always)]
pub fn change(
    policy: &Spec,
    state: &mut State,
    log: &mut Log,
    reading: &mut Reading,
    amount: i64,
    refunding: Option<&Reading>,
) -> Result<(), LogFull> {
    let refunding = refunding.filter(|_| amount < 0);
    let was_unused = reading.usage(policy) == 0;
    match policy.algorithm {
        Algorithm::Sliding => sliding::change(policy, state, log, reading, amount, refunding)?,
        Algorithm::Fixed | Algorithm::Unaligned => reading.used = (reading.used + amount).max(0),
        Algorithm::Approximate => approximate::change(policy, reading, amount, refunding),
        Algorithm::Bucket | Algorithm::Queue => {
            bucket::change(policy, reading, amount, refunding);
            log.span = Span::holding(reading.given_back);
        }
    }
    if policy.algorithm != Algorithm::Sliding {
        (state.stamp, state.used, state.extra) = (reading.at, reading.used, reading.extra);
    }
    if was_unused {
        state.opened = reading.at;
    }
    Ok(())
}

/// When the usage of a counter just read or changed is gone. Zero if there is none.
#[inline(always)]
pub fn ends(policy: &Spec, state: &State, reading: &Reading) -> Micros {
    match policy.algorithm {
        Algorithm::Approximate => approximate::ends(policy, reading),
        _ if reading.used == 0 => 0,
        Algorithm::Sliding => state.stamp + policy.period,
        _ => reading.time_at(policy, 0),
    }
}

/// Whether any wait could make room for `cost`.
#[inline(always)]
pub fn can_ever_fit(policy: &Spec, cost: i64) -> bool {
    policy.capacity > 0
        && if policy.algorithm == Algorithm::Queue {
            cost <= MAX_USAGE - policy.capacity && policy.drains_in_time(cost)
        } else {
            cost <= policy.capacity
        }
}

impl Reading {
    /// The reading of a counter that was never used.
    pub fn unused(policy: &Spec, now: Micros) -> Self {
        read(policy, &State::default(), &mut Log::default(), now, 0)
    }

    /// What counts against the capacity.
    #[inline(always)]
    pub fn usage(&self, policy: &Spec) -> i64 {
        if policy.algorithm == Algorithm::Approximate { approximate::usage(policy, self) } else { self.used }
    }

    #[inline(always)]
    pub fn is_blocked(&self) -> bool {
        self.blocked_until > self.now
    }

    #[inline(always)]
    pub fn remaining(&self, policy: &Spec) -> i64 {
        if self.is_blocked() { 0 } else { (policy.capacity - self.usage(policy)).max(0) }
    }

    /// Whether a caller who accepts a turn `max_wait` away is admitted.
    #[inline(always)]
    pub fn admits(&self, policy: &Spec, cost: i64, max_wait: Micros) -> bool {
        if self.is_blocked() || !can_ever_fit(policy, cost) {
            return false;
        }
        let room = room_for(policy, cost);
        let may_queue = max_wait > 0
            && policy.drains()
            && self.used + cost <= MAX_USAGE
            && (policy.algorithm != Algorithm::Queue || self.used < policy.capacity);
        self.usage(policy) <= room || (may_queue && self.time_at(policy, room) - self.now <= max_wait)
    }

    /// Whether usage is within the limit, as opposed to there being room for more.
    pub fn is_within(&self, policy: &Spec) -> bool {
        !self.is_blocked() && policy.capacity > 0 && self.usage(policy) <= policy.capacity
    }

    /// How long until a hit of that cost may go.
    #[inline(always)]
    pub fn wait(&self, policy: &Spec, cost: i64) -> Micros {
        if can_ever_fit(policy, cost) { self.wait_for_usage(policy, room_for(policy, cost)) } else { NEVER }
    }

    /// How long until `remaining` next grows, or zero if it cannot.
    #[inline(always)]
    pub fn reset(&self, policy: &Spec) -> Micros {
        let usage = self.usage(policy);
        match policy.capacity {
            0 => 0,
            capacity if self.is_blocked() || usage == 0 => self.wait_for_usage(policy, capacity - 1),
            capacity => self.time_at(policy, usage.min(capacity) - 1) - self.now,
        }
    }

    #[inline(always)]
    fn wait_for_usage(&self, policy: &Spec, target: i64) -> Micros {
        let ready = if self.usage(policy) <= target { self.now } else { self.time_at(policy, target) };
        ready.max(self.blocked_until) - self.now
    }

    /// When usage will have fallen to `target`, which it is now above.
    #[inline(always)]
    fn time_at(&self, policy: &Spec, target: i64) -> Micros {
        match policy.algorithm {
            Algorithm::Sliding | Algorithm::Fixed | Algorithm::Unaligned => self.extra,
            Algorithm::Bucket | Algorithm::Queue => bucket::time_at(policy, self, target),
            Algorithm::Approximate => approximate::time_at(policy, self, target),
        }
    }
}

/// The most usage at which a hit of that cost may go.
#[inline(always)]
fn room_for(policy: &Spec, cost: i64) -> i64 {
    if policy.algorithm == Algorithm::Queue { 0 } else { policy.capacity - cost }
}

/// `(a·b + c) / d` and its remainder, for operands that are not negative. The quotient saturates.
#[inline(always)]
fn divmod(a: i64, b: i64, c: i64, d: i64) -> (i64, i64) {
    let (sum, d) = (u128::from(a as u64) * u128::from(b as u64) + u128::from(c as u64), d as u64);
    match u64::try_from(sum) {
        // The wide division is a library call, several times slower.
        Ok(sum) => ((sum / d).min(i64::MAX as u64) as i64, (sum % d) as i64),
        Err(_) => ((sum / u128::from(d)).min(i64::MAX as u128) as i64, (sum % u128::from(d)) as i64),
    }
}
