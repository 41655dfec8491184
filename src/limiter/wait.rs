//! Sleeping until admitted.

use super::{Limiter, check_hits, count};
use crate::decision::{Decision, Verdict};
use crate::decision::{Hit, Op};
use crate::error::Result;
use crate::limit::Algorithm;
use crate::time::Micros;

impl Limiter {
    /// Sleeps until the hit is admitted, or denies at once if that would take longer than `max_wait`.
    /// `sleep` passes the time, and its error ends the wait.
    pub fn wait(&self, hit: Hit, max_wait: Micros, sleep: impl Fn(Micros) -> Result<()>) -> Result<Decision> {
        check_hits(&[hit])?;
        let (deadline, mut max_wait) = (self.clock.steady()? + max_wait, max_wait);
        // A caller that waits its turn earns no penalty, unless in the end it is turned away.
        let mut penalizes = false;
        let decision = loop {
            // A turn is booked ahead only on a lone limit: others would be charged before the hit goes.
            let ahead = if hit.limit.policies().len() == 1 { max_wait } else { 0 };
            let mut decision = self.apply(Op::Consume { max_wait: ahead, penalizes }, &[hit])?;
            let delay = decision.verdict.delay;
            if decision.verdict.allowed {
                let slept = if delay > 0 { sleep(delay) } else { Ok(()) };
                if delay == 0 || (slept.is_ok() && !self.is_blocked(hit)) {
                    decision.verdict.delay = 0;
                    decision.verdict.reset = (decision.verdict.reset - delay).max(0);
                    break decision;
                }
                self.settle(&decision, |_| Some(0))?;
                slept?;
            } else if delay <= max_wait && decision.verdict.violated != 0 && !is_queue_full(&decision, hit) {
                sleep(delay)?;
            } else if penalizes || hit.limit.policies().iter().all(|policy| policy.penalty == 0) {
                break decision;
            } else {
                penalizes = true;
            }
            max_wait = (deadline - self.clock.steady()?).clamp(0, max_wait);
        };
        // Degraded attempts have been counted as such already.
        let verdict = Verdict { degraded: false, ..decision.verdict };
        count(&self.context()?.memory, &[hit], &verdict);
        Ok(decision)
    }

    /// A turn that was granted stands if the store cannot be asked.
    fn is_blocked(&self, hit: Hit) -> bool {
        let peek = self.apply(Op::Peek, &[hit]);
        peek.is_ok_and(|peek| peek.outcome.readings.iter().any(|reading| reading.is_blocked()))
    }
}

/// A blocked queue's caller may wait for the block to end.
fn is_queue_full(decision: &Decision, hit: Hit) -> bool {
    hit.limit.policies().iter().zip(&decision.outcome.readings).any(|(policy, reading)| {
        policy.algorithm == Algorithm::Queue
            && !reading.is_blocked()
            && reading.usage(policy) >= policy.capacity
    })
}
