//! What decides a call when Redis does not: this host's own counters, and its memory of who was denied.

use bytemuck::{Pod, Zeroable};
use smallvec::SmallVec;

use super::Trip;
use crate::decision::{Hit, Op, Outcome, counters, every};
use crate::dsn::OnFailure;
use crate::error::{Error, Result};
use crate::limit::Policy;
use crate::store::shm::{Kind, Note};
use crate::time::{Micros, NEVER};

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

impl Trip<'_> {
    /// Redis's answer, or in an outage what `on_failure` makes of the call.
    pub(super) fn or_fall_back(&self, answer: Result<Outcome>, op: Op, hits: &[Hit]) -> Result<Outcome> {
        let policy = self.on_failure;
        match answer {
            Ok(outcome) => {
                // A reset under any policy must end what another limiter on this host holds.
                if !op.is_question() || (policy == OnFailure::Local && op.is_charge()) {
                    self.remember(op, hits, &outcome)?;
                }
                Ok(outcome)
            }
            Err(outage @ Error::Outage(_)) if policy == OnFailure::Local => {
                let now = self.clock.now()?;
                match self.decide_locally(op, hits, now) {
                    Ok(outcome) if !matches!(op, Op::Block(_) | Op::Reset) => Ok(outcome),
                    _ => policy.decide(outage, op, hits, now),
                }
            }
            Err(error) => policy.decide(error, op, hits, self.clock.now()?),
        }
    }

    fn decide_locally(&self, op: Op, hits: &[Hit], now: Micros) -> Result<Outcome> {
        let mut held: Option<Outcome> = None;
        for (index, (_, hit, policy)) in counters(hits).enumerate() {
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
            let denial = held.get_or_insert_with(|| Outcome::unanswered(hits, now, false));
            denial.readings[index].blocked_until = now + hold.until - self.started;
        }
        let outcome = held
            .map_or_else(|| self.local.apply(op, hits, now), |held| Ok(Outcome { unanswered: 0, ..held }))?;
        Ok(Outcome { local: every(hits), ..outcome })
    }

    /// Holds each counter that Redis denied, and lets go of each that had room.
    pub(super) fn remember(&self, op: Op, hits: &[Hit], outcome: &Outcome) -> Result<()> {
        if op == Op::Reset {
            // Usage from an earlier outage goes too. Redis has answered, so a failure here is none.
            _ = self.local.view.fault.is_none().then(|| self.local.apply(op, hits, self.clock.now()?));
        }
        let is_charge = op.is_charge();
        if is_charge && outcome.admitted && !self.local.may_have(Kind::Hold, self.started) {
            return Ok(());
        }
        // A counter that the call names twice is held if either policy denied.
        let mut held = SmallVec::<[(usize, u128); 4]>::new();
        for ((index, hit, policy), reading) in counters(hits).zip(&outcome.readings) {
            let cost = if is_charge { hit.cost } else { 1 };
            let wait = if is_charge && outcome.admitted { 0 } else { reading.wait(policy, cost) };
            if wait == NEVER || (wait == 0 && held.contains(&(index, policy.counter_hash))) {
                continue;
            }
            held.extend((wait > 0).then_some((index, policy.counter_hash)));
            let (cost, capacity) = if reading.is_blocked() { (0, i64::MAX) } else { (cost, policy.capacity) };
            let new = Hold { since: self.started, until: self.started + wait, cost, capacity, unused: 0 };
            self.hold(hit, policy, |hold| *hold = (wait > 0).then_some(new));
        }
        Ok(())
    }

    fn hold<R>(&self, hit: &Hit, policy: &Policy, edit: impl FnOnce(&mut Option<Hold>) -> R) -> Option<R> {
        self.local.note(self.local.hash(hit.key) ^ policy.counter_hash, self.started, edit)
    }
}
