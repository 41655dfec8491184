//! Giving a hit a later turn.

use super::Limiter;
use crate::decision::{Decision, Hit, Op, counters};
use crate::error::Result;
use crate::time::Micros;

/// How often a turn is worked out again because another caller took it first.
const ATTEMPTS: usize = 64;

impl Limiter {
    /// Charges every hit or none, for a turn at most `max_wait` away. Every policy holds at that turn.
    pub(super) fn reserve(&self, hits: &[Hit], max_wait: Micros, penalizes: bool) -> Result<Decision> {
        let policies = || counters(hits).map(|(_, policy)| policy);
        if max_wait == 0 || policies().count() == 1 || !policies().any(|policy| policy.drains()) {
            return self.attempt(Op::Consume { max_wait, penalizes }, hits);
        }
        // The counters must agree on one turn, and may be in different slots, so it is found from a denial.
        let mut decision = self.attempt(Op::Consume { max_wait: 0, penalizes: false }, hits)?;
        for _ in 0..ATTEMPTS {
            let Decision { verdict, outcome, .. } = &decision;
            if verdict.violated == 0 {
                break;
            }
            let readings = || counters(hits).zip(&outcome.readings);
            let windows_end = readings().map(|((_, policy), reading)| reading.latest_turn(policy));
            let latest = windows_end.fold(verdict.now + max_wait, Micros::min);
            if !readings()
                .all(|((hit, policy), reading)| reading.admits(policy, hit.cost, latest - reading.now))
            {
                let op = Op::Book { turn: latest, penalizes };
                let is_penalized = penalizes && policies().any(|policy| policy.penalty > 0);
                return if is_penalized {
                    self.attempt(op, hits)
                } else {
                    Ok(Decision::of(op, hits, outcome.clone()))
                };
            }
            decision =
                self.attempt(Op::Book { turn: verdict.now + verdict.delay, penalizes: false }, hits)?;
        }
        Ok(decision)
    }
}
