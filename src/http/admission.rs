//! A request's life at the limiter: `admit` before its work, and `finish` after.

use smallvec::SmallVec;

use super::charge::{self, Charge, Kind};
use super::rule::{CallablePath, RefundWhen};
use crate::decision::{Decision, Hit, Op, Outcome, Unit, Verdict};
use crate::dsn::OnFailure;
use crate::error::{Error, Result};
use crate::limit::{self, Algorithm, Limit, Spec};
use crate::limiter::{Acquired, Limiter, Patience, Permit};
use crate::overload::Claim;
use crate::overload::worker::{self, Sleeper};
use crate::time::{Clock, Micros, NEVER, SECOND};

#[derive(Default)]
pub struct Admission {
    pub charges: Vec<Charge>,
    permits: Vec<Permit>,
    /// The shadows that did not deny.
    pub shadows: Vec<Decision>,
    /// What only a log can show: shadows that denied, and permits that were given in an outage.
    pub notices: Vec<Decision>,
}

impl Admission {
    pub fn new(charges: Vec<Charge>) -> Self {
        Self { charges, ..Self::default() }
    }

    /// Decides the request, and returns when its turn has come. `None` admits it with no limit charged.
    /// Only an admitted request is left holding permits.
    pub fn admit(
        &mut self,
        limiter: &Limiter,
        sleep: impl Fn(Micros) -> Result<()>,
    ) -> Result<Option<Decision>> {
        if self
            .charges
            .iter()
            .all(|charge| matches!(charge.kind, Kind::Limit(_)) && !charge.is_cost_body_size)
        {
            return self.charge_limits(limiter, &sleep);
        }
        if self.charges.iter().any(is_shed) {
            return limiter.shed().map(Some);
        }
        let mut decide = || {
            // Permits come first, because they can be given back exactly.
            if let Some(mut refusal) = self.take_permits(limiter)? {
                refusal.set_unit(Unit::ConcurrentRequests, |_| true);
                return Ok(Some(refusal));
            }
            let mut decision = self.charge_limits(limiter, &sleep)?;
            if let Some(decision) = &mut decision {
                decision.set_unit(Unit::ContentBytes, |key| self.is_by_size(key));
            }
            if is_admitted(decision.as_ref()) {
                self.try_shadows(limiter)?;
            }
            Ok(decision)
        };
        let result = decide();
        if !result.as_ref().is_ok_and(|decision| is_admitted(decision.as_ref())) {
            self.release(limiter)?;
        }
        result
    }

    /// Releases the permits, and refunds each key whose rules all ask for that.
    ///
    /// `decision` is what `admit` gave. `status` is the response's, if there is one. `answers` are those of
    /// [`Self::refund_callables`], and one that is left out is no.
    pub fn finish(
        &mut self,
        limiter: &Limiter,
        decision: Option<&Decision>,
        status: Option<i64>,
        answers: &[bool],
    ) -> Result<()> {
        let callables = self.refund_callables();
        let is_due = |charge: &Charge| match charge.refund_when.as_deref() {
            Some(RefundWhen::Statuses(statuses)) => status.is_some_and(|status| statuses.contains(&status)),
            Some(RefundWhen::Callable(path)) => {
                callables.iter().zip(answers).any(|pair| pair == (&path, &true))
            }
            None => false,
        };
        let is_refunded = |key: &[u8]| self.charges.iter().filter(|charge| charge.key == key).all(is_due);
        let refunded = (decision.into_iter().chain(&self.shadows))
            .filter(|decision| decision.hits().any(|hit| is_refunded(hit.key)))
            .try_for_each(|decision| limiter.settle(decision, |key| is_refunded(key).then_some(0)).map(drop));
        self.release(limiter).and(refunded)
    }

    pub fn release(&mut self, limiter: &Limiter) -> Result<()> {
        self.permits.drain(..).try_for_each(|permit| limiter.release(&permit))
    }

    pub fn holds_permits(&self) -> bool {
        !self.permits.is_empty()
    }

    /// The callables that decide refunds, each once.
    pub fn refund_callables(&self) -> Vec<&CallablePath> {
        let mut paths = Vec::new();
        for charge in &self.charges {
            if let Some(RefundWhen::Callable(path)) = charge.refund_when.as_deref() {
                paths.push(path);
            }
        }
        paths.dedup();
        paths
    }

    /// 503 if it was shed or no counter decided, 413 for a body that a limit can never fit, and otherwise 429.
    pub fn refusal_status(&self, denial: &Decision) -> i64 {
        match denial.verdict {
            Verdict { violated: 0, .. } => 503,
            Verdict { delay: NEVER, limit: 1.., .. }
                if denial.decider().is_some_and(|(key, _)| self.is_by_size(key)) =>
            {
                413
            }
            _ => 429,
        }
    }

    fn is_by_size(&self, key: &[u8]) -> bool {
        self.charges.iter().any(|charge| charge.key == key && charge.is_cost_body_size)
    }

    /// Gives the denial, if a permit is refused.
    fn take_permits(&mut self, limiter: &Limiter) -> Result<Option<Decision>> {
        for charge in first_of_each_key(&self.charges) {
            let Kind::Permit(concurrency) = charge.kind else { continue };
            let own = charge.on_failure.map(|mode| limiter.with_on_failure(mode));
            let acquired =
                own.as_ref().unwrap_or(limiter).acquire(&charge.key, concurrency.max, concurrency.ttl)?;
            if acquired.permit.is_none() {
                return permit_decision(&charge.key, concurrency.max, &acquired).map(Some);
            }
            if acquired.degraded {
                self.notices.push(permit_decision(&charge.key, concurrency.max, &acquired)?);
            }
            self.permits.extend(acquired.permit);
        }
        Ok(None)
    }

    fn charge_limits(
        &self,
        limiter: &Limiter,
        sleep: impl Fn(Micros) -> Result<()>,
    ) -> Result<Option<Decision>> {
        let enforced = charge::enforced(&self.charges)?;
        if enforced.is_empty() {
            return Ok(None);
        }
        let hits: SmallVec<[Hit; 2]> =
            enforced.iter().map(|(key, limit, cost)| Hit::new(key, limit, *cost)).collect();
        let limits = || self.charges.iter().filter(|charge| matches!(charge.kind, Kind::Limit(_)));
        let max_wait = limits().filter_map(Charge::longest_wait).min().unwrap_or(0);
        // One rule's `deny`, or every rule's `allow`, so that a narrow rule cannot open a wide one.
        let on_failure = limits().map(|charge| charge.on_failure).max_by_key(|mode| match mode {
            Some(OnFailure::Allow) => 0,
            None => 1,
            Some(_) => 2,
        });
        let own = on_failure.flatten().map(|mode| limiter.with_on_failure(mode));
        charge_and_wait(own.as_ref().unwrap_or(limiter), &hits, max_wait, sleep).map(Some)
    }

    fn try_shadows(&mut self, limiter: &Limiter) -> Result<()> {
        for charge in first_of_each_key(&self.charges) {
            let Kind::Shadow(limit) = &charge.kind else { continue };
            let hit = Hit::new(&charge.key, limit, charge.cost);
            match limiter.consume_all(&[hit], charge.longest_wait().unwrap_or(0)) {
                Ok(decision) if decision.verdict.violated != 0 => self.notices.push(decision),
                Ok(decision) => self.shadows.push(decision),
                // A trial must not fail a request that the real limits let through.
                Err(Error::Outage(_)) => break,
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

fn is_admitted(decision: Option<&Decision>) -> bool {
    decision.is_none_or(|decision| decision.verdict.allowed)
}

fn is_shed(charge: &Charge) -> bool {
    let Kind::Worker(priority) = charge.kind else { return false };
    worker::sheds(Claim { priority, client: limit::hash(&charge.key) as u64 })
}

fn first_of_each_key(charges: &[Charge]) -> impl Iterator<Item = &Charge> {
    let is_first =
        |&(at, charge): &(usize, &Charge)| charges[..at].iter().all(|earlier| earlier.key != charge.key);
    charges.iter().enumerate().filter(is_first).map(|(_, charge)| charge)
}

/// Charges every hit or none, and sleeps until their turn. A sleep that fails gives the turn back.
fn charge_and_wait(
    limiter: &Limiter,
    hits: &[Hit],
    max_wait: Micros,
    sleep: impl Fn(Micros) -> Result<()>,
) -> Result<Decision> {
    if !limiter.is_simulated() {
        return wait_in_pool(limiter, hits, Patience { max_wait, only_for_queues: true }, sleep);
    }
    // Such time does not pass in a sleep, so only booked turns can fill a queue.
    let decision = limiter.consume_all(hits, max_wait)?;
    if decision.verdict.allowed
        && decision.verdict.delay > 0
        && let Err(interruption) = sleep(decision.verdict.delay)
    {
        limiter.settle(&decision, |_| Some(0))?;
        return Err(interruption);
    }
    Ok(decision)
}

/// A request whose worker is needed for others is decided as one that may not wait.
fn wait_in_pool(
    limiter: &Limiter,
    hits: &[Hit],
    patience: Patience,
    sleep: impl Fn(Micros) -> Result<()>,
) -> Result<Decision> {
    let Some(sleeper) = (patience.max_wait > 0).then(Sleeper::new).flatten() else {
        return limiter.wait(hits, patience, sleep);
    };
    if sleeper.has_room() {
        let decision = limiter.wait(hits, patience, |span| sleeper.sleep(span, &sleep));
        if !sleeper.has_given_way() {
            return decision;
        }
    }
    drop(sleeper);
    limiter.consume_all(hits, 0)
}

/// For the response and the log. Nobody knows when a permit comes back, so a denial says to try in a second.
fn permit_decision(key: &[u8], max: i64, acquired: &Acquired) -> Result<Decision> {
    let spec = Spec::new(Algorithm::Sliding, max, SECOND);
    let limit = Limit::new(vec![Spec { name: Some("concurrency".into()), ..spec }])?;
    let (allowed, is_closed) = (acquired.permit.is_some(), max == 0);
    let verdict = Verdict {
        allowed,
        degraded: acquired.degraded,
        violated: (!allowed && (acquired.counted || is_closed)).into(),
        limit: max,
        reset: SECOND,
        delay: if is_closed { NEVER } else { SECOND * i64::from(!allowed) },
        now: Clock::System.now()?,
        ..Verdict::default()
    };
    Ok(Decision::new(Op::Peek, &[Hit::new(key, &limit, 1)], verdict, Outcome::default()))
}
