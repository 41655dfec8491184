//! What a store's readings mean to the caller.

use super::call::{Hit, Op, Outcome, counters};
use crate::time::{Micros, NEVER, SECOND, whole_seconds};

/// The fields are the deciding limit's: the longest wait if denied, else the least remaining.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Verdict {
    pub allowed: bool,
    pub degraded: bool,
    /// The deciding limit's place among the call's counters.
    pub decider: u8,
    /// The counters that denied, as bits.
    pub violated: u32,
    pub limit: i64,
    pub remaining: i64,
    /// Until `remaining` next grows; for a denial that can pass, `delay`.
    pub reset: Micros,
    /// Until the hit may go.
    pub delay: Micros,
    /// The store's clock.
    pub now: Micros,
}

impl Verdict {
    #[inline(always)]
    pub fn new(op: Op, hits: &[Hit], outcome: &Outcome) -> Self {
        let mut admitted = outcome.admitted;
        if op == Op::Adjust && outcome.unanswered == 0 {
            admitted =
                counters(hits).zip(&outcome.readings).all(|((_, policy), reading)| reading.is_within(policy));
        }
        if admitted { Self::admission(op, hits, outcome) } else { Self::denial(op, hits, outcome) }
    }

    #[inline(always)]
    fn admission(op: Op, hits: &[Hit], outcome: &Outcome) -> Self {
        let degraded = outcome.is_degraded();
        let mut verdict =
            Self { allowed: true, degraded, limit: i64::MAX, remaining: i64::MAX, ..Self::default() };
        let mut index = 0;
        for hit in hits {
            let charged = if op.is_charge() { hit.cost } else { 0 };
            for policy in hit.limit.policies() {
                let reading = outcome.readings[index].with_more(if policy.follows { charged } else { 0 });
                if let Op::Book { .. } = op {
                    verdict.delay = verdict.delay.max(op.max_wait(reading.now));
                } else if op.max_wait(reading.now) > 0 && policy.drains() {
                    verdict.delay = verdict.delay.max(reading.with_more(-charged).wait(policy, charged));
                }
                let remaining = reading.remaining(policy);
                if remaining <= verdict.remaining {
                    let reset = reading.reset(policy).max(0);
                    if remaining < verdict.remaining || reset > verdict.reset {
                        (verdict.decider, verdict.limit, verdict.now) =
                            (index as u8, policy.capacity, reading.now);
                        (verdict.remaining, verdict.reset) = (remaining, reset);
                    }
                }
                index += 1;
            }
        }
        verdict
    }

    #[inline(always)]
    fn denial(op: Op, hits: &[Hit], outcome: &Outcome) -> Self {
        // What stands if no counter denied: the store is out, and worth another try in a second.
        let mut verdict = Self {
            degraded: outcome.is_degraded(),
            limit: hits[0].limit.policies()[0].capacity,
            reset: SECOND,
            delay: SECOND,
            now: outcome.readings[0].now,
            ..Self::default()
        };
        let (mut index, mut longest) = (0, 0);
        for hit in hits {
            let cost = op.cost_in_question(hit);
            for policy in hit.limit.policies() {
                let reading = &outcome.readings[index];
                let has_room = if op == Op::Adjust {
                    reading.is_within(policy)
                } else {
                    reading.admits(policy, cost, op.max_wait(reading.now))
                };
                if !has_room {
                    verdict.violated |= 1 << index;
                    let delay = reading.wait(policy, cost);
                    if delay > longest {
                        (verdict.decider, verdict.limit, verdict.now) =
                            (index as u8, policy.capacity, reading.now);
                        (verdict.remaining, verdict.delay, longest) =
                            (reading.remaining(policy), delay, delay);
                        verdict.reset = if delay == NEVER { reading.reset(policy) } else { delay };
                    }
                }
                index += 1;
            }
        }
        verdict
    }

    /// Whole seconds, at least one. None when allowed, and when the cost can never fit.
    #[inline]
    pub fn retry_after(&self) -> Option<i64> {
        (!self.allowed && self.delay != NEVER).then(|| whole_seconds(self.delay).max(1))
    }

    #[inline]
    pub fn reset_seconds(&self) -> i64 {
        whole_seconds(self.reset)
    }
}
