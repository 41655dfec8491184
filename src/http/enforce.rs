//! Takes a visit's charges to the limiter, and applies its rules' `onFailure`.

use smallvec::SmallVec;

use super::charge::{Kind, Visit};
use super::rule::{Cost, OnFailure, Question};
use crate::decision::{Decision, Verdict};
use crate::decision::{Hit, Op, Outcome, could_fit};
use crate::error::{Error, Result};
use crate::limit::{Algorithm, Limit, Spec};
use crate::limiter::{Acquired, Limiter, Permit};
use crate::time::{Clock, NEVER, SECOND, from_seconds};

impl Visit {
    /// Charges the enforced limits, all or nothing. `None` if there are none.
    pub fn consume(&self, limiter: &Limiter) -> Result<Option<Decision>> {
        let bill = self.bill()?;
        if bill.items.is_empty() {
            return Ok(None);
        }
        let asks: SmallVec<[Hit; 4]> =
            bill.items.iter().map(|item| Hit::new(item.key.as_bytes(), &item.limit, item.cost)).collect();
        let result = limiter.consume_all(&asks, bill.max_wait.map_or(0, from_seconds));
        let Some(on_failure) = bill.on_failure else { return result.map(Some) };

        let allows = on_failure == OnFailure::Allow;
        match result {
            Err(Error::Outage(_)) => {}
            Ok(decision) if decision.verdict.degraded && decision.verdict.allowed != allows => {
                limiter.settle(&decision, |_| Some(0))?;
            }
            result => return result.map(Some),
        }
        let outcome = Outcome::unanswered(&asks, Clock::System.now()?, allows && could_fit(&asks));
        Ok(Some(Decision::of(Op::Peek, &asks, outcome)))
    }

    /// Asks for the permit at that place among the charges. The decision is for the response and the log.
    pub fn acquire(&self, limiter: &Limiter, place: usize) -> Result<(Option<Permit>, Decision)> {
        let charge =
            self.charges()?.into_iter().nth(place).map(|charge| (charge.kind, charge.key, charge.rule));
        let Some((Kind::Permit(concurrency), key, rule)) = charge else {
            return Err(Error::Value("that charge is not a permit".into()));
        };
        let Acquired { mut permit, degraded, mut counted } =
            match limiter.acquire(key.as_bytes(), concurrency.max, from_seconds(concurrency.ttl)) {
                Err(Error::Outage(_)) if rule.on_failure.is_some() => {
                    Acquired { permit: None, degraded: true, counted: false }
                }
                result => result?,
            };
        let allowed = match rule.on_failure.filter(|_| degraded) {
            Some(OnFailure::Allow) => concurrency.max > 0,
            Some(OnFailure::Deny) => {
                if let Some(permit) = permit.take() {
                    limiter.release(&permit)?;
                    counted = false;
                }
                false
            }
            None => permit.is_some(),
        };

        // Nobody knows when a permit comes back, so the advice is to try again in a second.
        let spec = Spec::new(Algorithm::Sliding, concurrency.max, SECOND);
        let limit = Limit::new(vec![Spec { name: Some("concurrency".into()), ..spec }])?;
        let is_closed = concurrency.max == 0;
        let verdict = Verdict {
            allowed,
            degraded,
            violated: (!allowed && (counted || is_closed)).into(),
            limit: concurrency.max,
            reset: SECOND,
            delay: if is_closed { NEVER } else { SECOND * i64::from(!allowed) },
            now: Clock::System.now()?,
            ..Verdict::default()
        };
        let asks = [Hit::new(key.as_bytes(), &limit, 1)];
        Ok((permit, Decision::new(Op::Peek, &asks, verdict, Outcome::default())))
    }

    /// Whether a body's size is what can never fit, in a limit that admits something.
    pub fn is_too_large(&self, decision: &Decision) -> Result<bool> {
        if decision.verdict.delay != NEVER || decision.verdict.limit == 0 {
            return Ok(false);
        }
        Ok(self.charges()?.iter().any(|charge| {
            decision.decider().is_some_and(|(key, _)| key == charge.key.as_bytes())
                && matches!(charge.rule.cost, Cost::Asked(at) if charge.rule.questions[at] == Question::BodySize)
        }))
    }
}
