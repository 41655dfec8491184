//! Sleeping until admitted.
//!
//! A waiter on a lone queue books its turn. Any other is charged only as it goes: so every limit holds at
//! that time, it keeps no room from others meanwhile, and it gets the room that a refund frees.

use super::line::Waiter;
use super::{Limiter, check_hits, count};
use crate::algorithm::{Algorithm, Spec};
use crate::decision::{Decision, Hit, Op, Verdict, counters};
use crate::error::Result;
use crate::time::{MILLISECOND, Micros, NEVER, SECOND};

/// The first in a queue's line books a turn this near, so that waking late does not slow the queue.
const LOOKAHEAD: Micros = 5 * MILLISECOND;
/// A waiter looks for freed room this often at first, and less often the longer it has waited.
const SHORTEST_NAP: Micros = 50 * MILLISECOND;
const LONGEST_NAP: Micros = SECOND;

#[derive(Clone, Copy)]
pub struct Patience {
    pub max_wait: Micros,
    /// Any other denial, a block included, is final.
    pub only_for_queues: bool,
}

impl Limiter {
    /// Sleeps until every hit is admitted, or denies at once if that would take too long. `sleep` passes
    /// the time, and its error ends the wait.
    pub fn wait(
        &self,
        hits: &[Hit],
        patience: Patience,
        sleep: impl Fn(Micros) -> Result<()>,
    ) -> Result<Decision> {
        if hits.is_empty() || patience.max_wait == 0 {
            return self.consume_all(hits, 0);
        }
        check_hits(hits)?;
        let mut wait = Wait {
            limiter: self,
            hits,
            patience,
            sleep: &sleep,
            waiter: Waiter::new(self, hits)?,
            started: self.clock.steady()?,
            waited: 0,
        };
        let decision = wait.run();
        let left = wait.waiter.leave();
        let mut decision = decision.and_then(|decision| left.map(|()| decision))?;
        // A caller that waits earns no penalty, unless in the end it is turned away.
        if !decision.verdict.allowed && counters(hits).any(|(_, policy)| policy.penalty > 0) {
            decision = self.attempt(Op::CONSUME, hits)?;
        }
        count(&self.context()?.memory, hits, &decision.verdict);
        Ok(decision)
    }
}

struct Wait<'a> {
    limiter: &'a Limiter,
    hits: &'a [Hit<'a>],
    patience: Patience,
    sleep: &'a dyn Fn(Micros) -> Result<()>,
    waiter: Waiter<'a>,
    started: Micros,
    waited: Micros,
}

impl<'a> Wait<'a> {
    fn run(&mut self) -> Result<Decision> {
        let lone = (counters(self.hits).count() == 1).then(|| self.counter(0).1.algorithm);
        let (mut books, mut expected) = (lone == Some(Algorithm::Queue), NEVER);
        let mut ahead = if lone == Some(Algorithm::Bucket) { self.waiter.look(0)? } else { 0 };
        loop {
            let is_near_queue =
                self.waiter.line.is_some_and(|line| self.counter(line).1.algorithm == Algorithm::Queue);
            let lookahead = if books {
                self.time_left()
            } else {
                self.time_left().min(LOOKAHEAD * i64::from(is_near_queue))
            };
            let mut decision = match ahead {
                0 => self.limiter.reserve(self.hits, lookahead, false)?,
                _ => self.limiter.attempt(Op::Peek, self.hits)?,
            };
            let Verdict { allowed, delay, now, decider, .. } = decision.verdict;
            if allowed && ahead == 0 {
                if self.take_turn(&mut decision)? {
                    return Ok(decision);
                }
                continue;
            }
            if !allowed && (delay > self.time_left() || !self.may_wait_for(&decision)) {
                return Ok(decision);
            }
            // Callers that do not wait keep taking a lone bucket's room, so the first in line books its turn.
            if lone == Some(Algorithm::Bucket) && ahead == 0 && !books && now + delay > expected {
                books = true;
                continue;
            }
            expected = if ahead == 0 { now + delay } else { NEVER };

            let line = if allowed { self.waiter.line.unwrap_or(0) } else { decider.into() };
            let (cost, policy) = self.counter(line);
            if !policy.drains() || books {
                self.waiter.leave()?;
                ahead = 0;
                self.sleep(delay.min(self.nap()))?;
                continue;
            }
            let is_joining = self.waiter.line != Some(line);
            ahead = self.waiter.stand(line, self.nap())?;
            let turn = (delay as f64
                + ahead as f64 * cost as f64 * policy.period as f64 / policy.count as f64)
                as Micros;
            let is_full = policy.algorithm == Algorithm::Queue
                && decision.outcome.readings[line].usage(policy) + ahead >= policy.capacity;
            if ahead > 0 && (self.time_left() == 0 || (is_joining && (is_full || turn > self.time_left()))) {
                let (violated, delay) = (decision.verdict.violated | 1 << line, turn.max(1));
                decision.verdict = Verdict {
                    allowed: false,
                    violated,
                    remaining: 0,
                    reset: delay,
                    delay,
                    ..decision.verdict
                };
                return Ok(decision);
            }
            let early = if policy.algorithm == Algorithm::Queue { LOOKAHEAD } else { 0 };
            self.sleep(
                (turn - early).max(ahead.min(1) * MILLISECOND / 4).min(self.nap()).min(self.time_left()),
            )?;
            if ahead > 0 {
                ahead = self.waiter.stand(line, self.nap())?;
            }
        }
    }

    /// Sleeps until a turn that was granted. False if it had to be given back, for a block set meanwhile.
    fn take_turn(&mut self, decision: &mut Decision) -> Result<bool> {
        let delay = std::mem::take(&mut decision.verdict.delay);
        if delay == 0 {
            return Ok(true);
        }
        decision.verdict.reset = (decision.verdict.reset - delay).max(0);
        let slept = self.waiter.leave().and_then(|()| self.sleep(delay));
        // The turn stands if the store cannot be asked.
        let is_blocked = |peek: Decision| peek.outcome.readings.iter().any(|reading| reading.is_blocked());
        if slept.is_ok()
            && (delay <= LOOKAHEAD || !self.limiter.attempt(Op::Peek, self.hits).is_ok_and(is_blocked))
        {
            return Ok(true);
        }
        self.limiter.settle(decision, |_| Some(0))?;
        slept.map(|()| false)
    }

    /// Not for an outage, nor at a queue that is full of booked turns.
    fn may_wait_for(&self, denial: &Decision) -> bool {
        let Decision { verdict, outcome, .. } = denial;
        let mut violated = counters(self.hits)
            .zip(&outcome.readings)
            .enumerate()
            .filter(|(index, _)| verdict.violated >> index & 1 == 1);
        verdict.violated != 0
            && violated.all(|(_, ((_, policy), reading))| match policy.algorithm {
                Algorithm::Queue if !reading.is_blocked() => reading.usage(policy) < policy.capacity,
                _ => !self.patience.only_for_queues,
            })
    }

    fn sleep(&mut self, span: Micros) -> Result<()> {
        (self.sleep)(span)?;
        // The sum ends the wait even if the clock stands still.
        self.waited = (self.waited + span).max(self.limiter.clock.steady()? - self.started);
        Ok(())
    }

    fn nap(&self) -> Micros {
        (self.waited / 8).clamp(SHORTEST_NAP, if self.limiter.is_simulated() { NEVER } else { LONGEST_NAP })
    }

    fn time_left(&self) -> Micros {
        (self.patience.max_wait - self.waited).max(0)
    }

    /// Its cost and its policy.
    fn counter(&self, index: usize) -> (i64, &'a Spec) {
        let (hit, policy) = counters(self.hits).nth(index).expect("the call has that counter");
        (hit.cost, policy)
    }
}
