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
/// A booked turn holds up others on every bucket, so a waiter on several bears this many setbacks first.
const SETBACKS: u32 = 3;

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
            ahead: 0,
            books: false,
            expected: NEVER,
            setbacks: 0,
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
    /// How many were ahead in its line when it last looked.
    ahead: i64,
    /// Whether it books its turn once nobody is ahead.
    books: bool,
    /// When it was last told that it could go, and how often that has been put off.
    expected: Micros,
    setbacks: u32,
}

impl<'a> Wait<'a> {
    fn run(&mut self) -> Result<Decision> {
        if self.lone() == Some(Algorithm::Bucket) {
            self.ahead = self.waiter.look(0)?;
        }
        loop {
            let mut decision = match self.ahead {
                0 => self.limiter.reserve(self.hits, self.lookahead(), false)?,
                _ => self.limiter.attempt(Op::Peek, self.hits)?,
            };
            let Verdict { allowed, delay, .. } = decision.verdict;
            if allowed && self.ahead == 0 {
                if self.take_turn(&mut decision)? {
                    return Ok(decision);
                }
            } else if !allowed && (delay > self.time_left() || !self.may_wait_for(&decision)) {
                return Ok(decision);
            } else if !self.starts_booking(&decision.verdict)?
                && let Some(denial) = self.nap_in_line(&decision)?
            {
                decision.verdict = denial;
                return Ok(decision);
            }
        }
    }

    /// How far ahead the next attempt may book its turn.
    fn lookahead(&self) -> Micros {
        let is_at_queue =
            self.waiter.line.is_some_and(|line| self.counter(line).1.algorithm == Algorithm::Queue);
        self.time_left().min(if self.books { NEVER } else { LOOKAHEAD * i64::from(is_at_queue) })
    }

    /// Whether it is to try again at once, and book its turn from now on. On a lone queue it is, unless others
    /// are in line. On buckets it is when callers keep taking the room that it is first in line for.
    fn starts_booking(&mut self, verdict: &Verdict) -> Result<bool> {
        if self.books {
            return Ok(false);
        }
        if self.lone() == Some(Algorithm::Queue) {
            (self.books, self.ahead) = (true, self.waiter.look(0)?);
            return Ok(self.ahead == 0);
        }
        let expected = if self.ahead == 0 { verdict.now + verdict.delay } else { NEVER };
        self.setbacks += u32::from(self.ahead == 0 && expected > self.expected);
        self.expected = expected;
        let has = |algorithm| counters(self.hits).any(|(_, policy)| policy.algorithm == algorithm);
        let borne = if self.lone().is_some() { 1 } else { SETBACKS };
        self.books = self.setbacks >= borne && has(Algorithm::Bucket) && !has(Algorithm::Queue);
        Ok(self.books)
    }

    /// Sleeps for a while, in the line of the bucket or queue that holds it up. Gives a denial instead if
    /// that line is too long.
    fn nap_in_line(&mut self, decision: &Decision) -> Result<Option<Verdict>> {
        let verdict = decision.verdict;
        let line = if verdict.allowed { self.waiter.line.unwrap_or(0) } else { verdict.decider.into() };
        let (cost, policy) = self.counter(line);
        if !policy.drains() || (self.books && self.ahead == 0) {
            self.ahead = 0;
            self.waiter.leave()?;
            return self.sleep(verdict.delay.min(self.nap())).map(|()| None);
        }
        let (is_joining, is_queue) = (self.waiter.line != Some(line), policy.algorithm == Algorithm::Queue);
        self.ahead = self.waiter.stand(line, self.nap())?;
        let others = self.ahead as f64 * cost as f64 * policy.period as f64 / policy.count as f64;
        let delay = verdict.delay.saturating_add(others as Micros).max(1);
        let is_full =
            is_queue && decision.outcome.readings[line].usage(policy) + self.ahead >= policy.capacity;
        if self.ahead > 0 && (self.time_left() == 0 || (is_joining && (is_full || delay > self.time_left())))
        {
            let violated = verdict.violated | 1 << line;
            return Ok(Some(Verdict {
                allowed: false,
                violated,
                remaining: 0,
                reset: delay,
                delay,
                ..verdict
            }));
        }
        let span = (delay - LOOKAHEAD * i64::from(is_queue)).max(self.ahead.min(1) * MILLISECOND / 4);
        self.sleep(span.min(self.nap()).min(self.time_left()))?;
        if self.ahead > 0 {
            self.ahead = self.waiter.stand(line, self.nap())?;
        }
        Ok(None)
    }

    /// The algorithm of the call's only policy.
    fn lone(&self) -> Option<Algorithm> {
        (counters(self.hits).count() == 1).then(|| self.counter(0).1.algorithm)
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
