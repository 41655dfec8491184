//! What decides a call when Redis does not: this host's own counters, and its memory of who was denied.

use bytemuck::{Pod, Zeroable};
use smallvec::SmallVec;

use super::session::Session;
use crate::decision::{Hit, Op, Outcome, PermitOp, Source, counters, every};
use crate::dsn::OnFailure;
use crate::error::{Error, Result};
use crate::limit::Policy;
use crate::store::interface::{Context, Store};
use crate::store::local::LocalStore;
use crate::store::shm::{self, Kind, Note, notes};
use crate::time::{Micros, NEVER};

pub struct Fallback<'a> {
    context: &'a Context<'a>,
    /// By the steady clock.
    started: Micros,
}

/// Redis denied this counter, and an outage must not forgive it.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Hold {
    since: Micros,
    until: Micros,
    /// The least cost and the greatest capacity that the denial speaks for.
    cost: i64,
    capacity: i64,
    unused: i64,
}

impl Note for Hold {
    const KIND: Kind = Kind::Hold;

    fn expires(&self) -> Micros {
        self.until
    }
}

impl<'a> Fallback<'a> {
    pub fn of(session: &Session<'a>) -> Self {
        Self { context: session.context, started: session.started }
    }

    /// Whether the host's own counters take over after that error.
    pub fn covers(&self, error: &Error) -> bool {
        matches!(error, Error::Outage(_)) && self.context.on_failure == OnFailure::Local
    }

    /// Redis's answer, or in an outage what `on_failure` makes of the call.
    pub fn stand_by(&self, answer: Result<Outcome>, op: Op, hits: &[Hit]) -> Result<Outcome> {
        let error = match answer {
            Ok(outcome) => return Ok(self.remember(op, hits, outcome)),
            Err(error) => error,
        };
        match self.covers(&error).then(|| self.decide(op, hits)) {
            Some(Ok(outcome)) if !matches!(op, Op::Block(_) | Op::Reset) => Ok(outcome),
            _ => self.context.outcome_after(error, op, hits),
        }
    }

    pub fn settle(&self, corrections: &[Hit]) -> Result<()> {
        LocalStore.settle(self.context, Source::Store, corrections)
    }

    pub fn permit(&self, op: PermitOp, key: &[u8], id: i64) -> Result<(bool, Source)> {
        let is_done = shm::permits::apply(&self.context.memory, op, key, id, self.context.clock.now()?);
        Ok(is_done.ok().flatten().map_or((false, Source::Nobody), |is_done| (is_done, Source::Fallback)))
    }

    fn decide(&self, op: Op, hits: &[Hit]) -> Result<Outcome> {
        let (now, mut held) = (self.context.clock.now()?, None);
        for (index, (hit, policy)) in counters(hits).enumerate() {
            let hold =
                self.hold(hit, policy, |hold| if op == Op::Reset { hold.take() } else { *hold }).flatten();
            let Some(hold) = hold.filter(|hold| {
                op.is_question()
                    && (hold.since..hold.until).contains(&self.started)
                    && hit.cost >= hold.cost
                    && policy.capacity <= hold.capacity
            }) else {
                continue;
            };
            let denial = held
                .get_or_insert_with(|| Outcome { unanswered: 0, ..Outcome::unanswered(hits, now, false) });
            denial.readings[index].blocked_until = now + hold.until - self.started;
        }
        let outcome = held.map_or_else(|| shm::counters::apply(&self.context.memory, op, hits, now), Ok)?;
        Ok(Outcome { fallback: every(hits), ..outcome })
    }

    /// Holds each counter that Redis denied, and lets go of each that had room.
    pub fn remember(&self, op: Op, hits: &[Hit], outcome: Outcome) -> Outcome {
        let (memory, is_charge) = (&self.context.memory, op.is_charge());
        if op == Op::Reset && memory.is_shared() {
            // Usage from an earlier outage goes too. Redis has answered, so a failure here is none.
            _ = shm::counters::apply(memory, op, hits, self.context.now);
        }
        // A reset under any mode must end what another limiter on this host holds.
        let is_news = !outcome.admitted || notes::may_have(memory, Kind::Hold, self.started);
        if op.is_question() && !(is_charge && is_news && self.context.on_failure == OnFailure::Local) {
            return outcome;
        }
        // A counter that the call names twice is held if either policy denied.
        let mut held = SmallVec::<[(&[u8], u128); 4]>::new();
        for ((hit, policy), reading) in counters(hits).zip(&outcome.readings) {
            let cost = if is_charge { hit.cost } else { 1 };
            let wait = if is_charge && outcome.admitted { 0 } else { reading.wait(policy, cost) };
            if wait == NEVER || (wait == 0 && held.contains(&(hit.key, policy.counter_hash))) {
                continue;
            }
            held.extend((wait > 0).then_some((hit.key, policy.counter_hash)));
            let (cost, capacity) = if reading.is_blocked() { (0, i64::MAX) } else { (cost, policy.capacity) };
            let new = Hold { since: self.started, until: self.started + wait, cost, capacity, unused: 0 };
            self.hold(hit, policy, |hold| *hold = (wait > 0).then_some(new));
        }
        outcome
    }

    fn hold<R>(&self, hit: &Hit, policy: &Policy, edit: impl FnOnce(&mut Option<Hold>) -> R) -> Option<R> {
        let memory = &self.context.memory;
        notes::edit(memory, memory.hash(hit.key) ^ policy.counter_hash, self.started, edit)
    }
}
