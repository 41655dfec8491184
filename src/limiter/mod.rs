//! The verbs. Each checks its arguments and makes one call to the store.

mod inspect;
mod permits;
mod settle;
mod wait;

use std::rc::Rc;

pub use self::permits::{Acquired, Permit};
use crate::decision::{Decision, Verdict};
use crate::decision::{Hit, Op, Outcome, counters};
use crate::dsn::{Config, OnFailure, PathOrName, Target};
use crate::error::{Error, Result};
use crate::limit::{self, Limit, MAX_PERIOD};
use crate::store::host::Event;
use crate::store::remote::{Remote, Trip};
use crate::store::shm::{Local, Location, Memory};
use crate::time::{Clock, Micros};

pub const MAX_KEY_BYTES: usize = 64 << 10;

#[derive(Clone)]
pub struct Limiter {
    clock: Clock,
    /// The store itself; or, with Redis, what this host keeps beside it.
    memory: Rc<Memory>,
    remote: Option<Rc<Remote>>,
    salt: u128,
    timeout: Micros,
    on_failure: OnFailure,
}

impl Limiter {
    /// Does no I/O.
    pub fn new(config: Config, clock: Clock) -> Self {
        let Config { size, timeout, on_failure, .. } = config;
        let named =
            |name: &str| Memory::shared(Location::Named(config.shm_dir.clone(), name.into()), size, timeout);
        let (memory, remote) = match &config.target {
            Target::Memory => (Memory::private(size, timeout), None),
            Target::Shared(PathOrName::Name(name)) => (named(name), None),
            Target::Shared(PathOrName::Path(path)) => {
                (Memory::shared(Location::At(path.clone()), size, timeout), None)
            }
            Target::Redis(servers) => {
                let name = format!("redis-{:016x}", limit::hash(servers.identity().as_bytes()) as u64);
                (named(&name), Some(Rc::new(Remote::new(servers.clone(), &config))))
            }
        };
        // Rotated, so that no prefix cancels the hash of a counter's name.
        let salt = limit::hash(&config.prefix).rotate_left(1);
        Self { clock, memory, remote, salt, timeout, on_failure }
    }

    /// The same store, for calls that an outage should decide otherwise.
    pub fn with_on_failure(&self, on_failure: OnFailure) -> Self {
        Self { on_failure, ..self.clone() }
    }

    /// Whether the counters end with this object.
    pub fn is_private(&self) -> bool {
        self.memory.location.is_none()
    }

    /// Charges every hit or none. A bucket may give a turn up to `max_wait` away. With no hits, nothing
    /// limits the call.
    #[inline(never)]
    pub fn consume_all(&self, hits: &[Hit], max_wait: Micros) -> Result<Decision> {
        if hits.is_empty() {
            return Ok(Decision::of(Op::CONSUME, hits, Outcome { admitted: true, ..Outcome::default() }));
        }
        check_charges(hits)?;
        let mut decision = Decision::blank();
        self.decide(Op::Take(max_wait), hits, true, &mut decision)?;
        Ok(decision)
    }

    /// [`Self::consume_all`] for one hit and no wait, compiled into its caller. It fills a blank decision.
    #[inline(always)]
    pub fn consume(&self, hit: Hit, decision: &mut Decision) -> Result<()> {
        check_charges(&[hit])?;
        self.decide(Op::CONSUME, &[hit], true, decision)
    }

    /// Decides each key on its own, in order.
    pub fn consume_each(&self, keys: &[&[u8]], limit: &Limit, cost: i64) -> Result<Vec<Decision>> {
        check_cost(cost)?;
        keys.iter().try_for_each(|key| check_key(key))?;
        let hits: Vec<Hit> = keys.iter().map(|key| Hit::new(key, limit, cost)).collect();
        let mut decisions = Vec::with_capacity(keys.len());
        let (local, now) = self.begin()?;
        let mut keep = |hit: &Hit, outcome: Outcome| {
            let hits = std::slice::from_ref(hit);
            let decision = Decision::of(Op::CONSUME, hits, outcome);
            count(&local, hits, &decision.verdict);
            decisions.push(decision);
        };
        match self.trip(&local, now) {
            Some(mut trip) => trip.consume_each(&hits, keep)?,
            None => {
                // The clock is read now and then, so that a long batch is not charged in the past.
                for run in hits.chunks(64) {
                    let now = self.clock.now()?;
                    for hit in run {
                        let mut outcome = Outcome::default();
                        self.apply_locally(
                            &local,
                            Op::CONSUME,
                            std::slice::from_ref(hit),
                            now,
                            &mut outcome,
                        )?;
                        keep(hit, outcome);
                    }
                }
            }
        }
        Ok(decisions)
    }

    pub fn peek(&self, hit: Hit) -> Result<Decision> {
        check_charges(&[hit])?;
        self.decide_rarely(Op::Peek, hit)
    }

    /// Adds the hit's cost whatever the limit. It may be negative.
    pub fn adjust(&self, hit: Hit) -> Result<Decision> {
        check_key(hit.key)?;
        self.decide_rarely(Op::Adjust, hit)
    }

    pub fn block(&self, key: &[u8], limit: &Limit, span: Micros) -> Result<()> {
        check_key(key)?;
        if !(0..=MAX_PERIOD).contains(&span) {
            return Err(Error::Value("A block must be from 0 seconds to 400 days".into()));
        }
        self.decide_rarely(Op::Block(span), Hit::new(key, limit, 0)).map(drop)
    }

    pub fn reset(&self, key: &[u8], limit: &Limit) -> Result<()> {
        check_key(key)?;
        self.decide_rarely(Op::Reset, Hit::new(key, limit, 0)).map(drop)
    }

    /// The one copy of [`Self::decide`] that is not specialised for a charge. It counts nothing.
    #[inline(never)]
    fn decide_rarely(&self, op: Op, hit: Hit) -> Result<Decision> {
        let mut decision = Decision::blank();
        self.decide(op, &[hit], false, &mut decision)?;
        Ok(decision)
    }

    #[inline(always)]
    fn decide(&self, op: Op, hits: &[Hit], is_counted: bool, decision: &mut Decision) -> Result<()> {
        let (local, now) = self.begin()?;
        if let Some(remote) = &self.remote {
            (decision.verdict, decision.outcome) =
                remote.trip(&local, &self.clock, self.on_failure, now).decide(op, hits)?;
        } else {
            self.apply_locally(&local, op, hits, now, &mut decision.outcome)?;
            decision.verdict = Verdict::new(op, hits, &decision.outcome);
        }
        if is_counted {
            count(&local, hits, &decision.verdict);
        } else if decision.verdict.degraded {
            local.segment().stats().count(Event::Degraded, 1);
        }
        decision.record(op, hits);
        Ok(())
    }

    #[inline(always)]
    fn apply_locally(
        &self,
        local: &Local,
        op: Op,
        hits: &[Hit],
        now: Micros,
        outcome: &mut Outcome,
    ) -> Result<()> {
        if let Err(error) = local.apply_into(op, hits, now, outcome) {
            *outcome = self.on_failure.decide(error, op, hits, now)?;
        }
        Ok(())
    }

    /// The host's memory and the time: Unix time where the memory is the store, else steady time.
    #[inline(always)]
    fn begin(&self) -> Result<(Local, Micros)> {
        let now = if self.remote.is_none() { self.clock.now()? } else { self.clock.steady()? };
        Ok((Local { view: self.memory.view(now)?, salt: self.salt, timeout: self.timeout }, now))
    }

    fn trip<'a>(&'a self, local: &'a Local, started: Micros) -> Option<Trip<'a>> {
        self.remote.as_ref().map(|remote| remote.trip(local, &self.clock, self.on_failure, started))
    }
}

#[inline(always)]
fn count(local: &Local, hits: &[Hit], verdict: &Verdict) {
    local.segment().stats().decision(verdict.allowed, verdict.degraded);
    if verdict.violated != 0 {
        count_denial(local, hits, verdict);
    }
}

#[inline(never)]
fn count_denial(local: &Local, hits: &[Hit], verdict: &Verdict) {
    if let Some((_, hit, policy)) = counters(hits).nth(verdict.decider.into()) {
        local.segment().top().count(
            local.hash(hit.key) ^ policy.counter_hash,
            hit.key,
            &policy.label,
            verdict.now,
        );
    }
}

#[inline(always)]
fn check_charges(hits: &[Hit]) -> Result<()> {
    if hits.len() != 1 {
        limit::check_policy_count(hits.iter().map(|hit| hit.limit.policies().len()).sum())?;
    }
    hits.iter().try_for_each(|hit| check_key(hit.key).and_then(|()| check_cost(hit.cost)))
}

#[inline(always)]
pub fn check_key(key: &[u8]) -> Result<()> {
    #[cold]
    fn refusal(len: usize) -> Error {
        Error::Value(match len {
            0 => "A key must not be empty".into(),
            _ => format!("A key is at most 64 KiB, and this one has {len} bytes"),
        })
    }
    if (1..=MAX_KEY_BYTES).contains(&key.len()) { Ok(()) } else { Err(refusal(key.len())) }
}

#[inline(always)]
fn check_cost(cost: i64) -> Result<()> {
    if cost >= 0 { Ok(()) } else { Err(Error::Value("A cost must not be negative".into())) }
}
