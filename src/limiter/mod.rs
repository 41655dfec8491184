//! The verbs. Each checks its arguments, calls the store, and counts what it decided.

mod line;
mod permit;
mod reserve;
mod wait;

use std::path::PathBuf;
use std::rc::Rc;
use std::slice;

use smallvec::SmallVec;

pub use self::permit::{Acquired, Permit};
pub use self::wait::Patience;
use crate::algorithm::MAX_USAGE;
use crate::decision::{Decision, Hit, Op, Outcome, Source, Verdict, counters};
use crate::dsn::{Config, OnFailure};
use crate::error::{Error, Result};
use crate::limit::{self, Limit, MAX_PERIOD};
use crate::store::host::{Event, ServerReport, Totals};
use crate::store::shm::{Census, Denied, Location, Memory, Namespace};
use crate::store::{self, Context, Store};
use crate::time::{Clock, Micros, SECOND};

pub const MAX_KEY_BYTES: usize = 64 << 10;

#[derive(Clone)]
pub struct Limiter {
    store: Rc<dyn Store>,
    /// The host's memory: where the store is, or what is kept beside it.
    memory: Rc<Memory>,
    clock: Clock,
    salt: u128,
    timeout: Micros,
    on_failure: OnFailure,
}

impl Limiter {
    /// Does no I/O.
    pub fn new(config: Config, clock: Clock) -> Self {
        let (store, memory) = store::open(&config);
        // Rotated, so that no prefix cancels the hash of a counter's name.
        let salt = limit::hash(&config.prefix).rotate_left(1);
        Self { store, memory, clock, salt, timeout: config.timeout, on_failure: config.on_failure }
    }

    /// The same store, for calls that an outage should decide otherwise.
    pub fn with_on_failure(&self, on_failure: OnFailure) -> Self {
        Self { on_failure, ..self.clone() }
    }

    /// Charges one hit if it can go now, and fills a blank decision.
    #[inline(always)]
    pub fn consume(&self, hit: Hit, decision: &mut Decision) -> Result<()> {
        check_hits(&[hit])?;
        let context = self.context()?;
        self.store.apply(&context, Op::CONSUME, &[hit], decision)?;
        count(&context.memory, &[hit], &decision.verdict);
        Ok(())
    }

    /// Charges every hit or none. A bucket may give a turn up to `max_wait` away. With no hits, nothing
    /// limits the call.
    pub fn consume_all(&self, hits: &[Hit], max_wait: Micros) -> Result<Decision> {
        if hits.is_empty() {
            return Ok(Decision::of(Op::CONSUME, hits, Outcome { admitted: true, ..Outcome::default() }));
        }
        check_hits(hits)?;
        let decision = self.reserve(hits, max_wait, true)?;
        count(&self.context()?.memory, hits, &decision.verdict);
        Ok(decision)
    }

    /// Decides each key on its own, in order.
    pub fn consume_each(&self, keys: &[&[u8]], limit: &Limit, cost: i64) -> Result<Vec<Decision>> {
        check_cost(cost)?;
        keys.iter().try_for_each(|key| check_key(key))?;
        let hits: Vec<Hit> = keys.iter().map(|key| Hit::new(key, limit, cost)).collect();
        let (context, mut decisions) = (self.context()?, Vec::with_capacity(keys.len()));
        self.store.apply_each(&context, &hits, &mut |hit, outcome| {
            let decision = Decision::of(Op::CONSUME, slice::from_ref(hit), outcome);
            count(&context.memory, slice::from_ref(hit), &decision.verdict);
            decisions.push(decision);
        })?;
        Ok(decisions)
    }

    pub fn peek(&self, hit: Hit) -> Result<Decision> {
        check_hits(&[hit])?;
        self.apply(Op::Peek, &[hit])
    }

    /// Adds the hit's cost whatever the limit. It may be negative.
    pub fn adjust(&self, hit: Hit) -> Result<Decision> {
        check_key(hit.key)?;
        self.apply(Op::Adjust, &[hit])
    }

    pub fn block(&self, key: &[u8], limit: &Limit, span: Micros) -> Result<()> {
        check_key(key)?;
        if !(0..=MAX_PERIOD).contains(&span) {
            return Err(Error::Value("A block must be from 0 seconds to 400 days".into()));
        }
        self.apply(Op::Block(span), &[Hit::new(key, limit, 0)]).map(drop)
    }

    pub fn reset(&self, key: &[u8], limit: &Limit) -> Result<()> {
        check_key(key)?;
        self.apply(Op::Reset, &[Hit::new(key, limit, 0)]).map(drop)
    }

    /// Corrects the charge of each key for which `actual` gives a cost, where that charge was made.
    ///
    /// An outage spends the one chance too: the correction may have arrived, and a second refund would
    /// admit more than the limit.
    pub fn settle(&self, decision: &Decision, actual: impl Fn(&[u8]) -> Option<i64>) -> Result<bool> {
        decision.hits().filter_map(|hit| actual(hit.key)).try_for_each(check_cost)?;
        let Some(receipt) = decision.take_receipt() else { return Ok(false) };
        let hits: SmallVec<[Hit; 2]> = decision.hits().collect();
        let corrections = |source| {
            let charged =
                receipt.by_hit(&hits).enumerate().filter(move |(index, _)| receipt.source(*index) == source);
            charged.filter_map(|(_, (hit, charge))| {
                Some(hit.corrected(actual(hit.key)?.min(MAX_USAGE) - hit.cost, charge))
            })
        };
        let mut is_whole = corrections(Source::Nobody).next().is_none();
        for source in [Source::Store, Source::Fallback] {
            let changes: SmallVec<[Hit; 2]> = corrections(source).filter(|hit| hit.cost != 0).collect();
            match if changes.is_empty() {
                Ok(())
            } else {
                self.store.settle(&self.context()?, source, &changes)
            } {
                Err(Error::Outage(_)) => is_whole = false,
                result => result?,
            }
        }
        Ok(is_whole)
    }

    /// Counts a request that is shed, and gives its denial. The store is not asked.
    pub fn shed(&self) -> Result<Decision> {
        let Context { memory, now, .. } = self.context()?;
        memory.segment().stats().count(Event::Shed, 1);
        let verdict = Verdict { reset: SECOND, delay: SECOND, now, ..Verdict::default() };
        Ok(Decision::new(Op::Peek, &[], verdict, Outcome::default()))
    }

    /// This host's counts for this store.
    pub fn stats(&self) -> Result<Totals> {
        Ok(Totals::of(self.context()?.memory.segment().lanes()))
    }

    pub fn most_denied(&self) -> Result<Vec<Denied>> {
        let Context { memory, now, .. } = self.context()?;
        memory.view.fault.clone().map_or_else(|| Ok(memory.segment().top().list(now)), Err)
    }

    /// The shared memory's size in bytes, and how full it is.
    pub fn census(&self) -> Result<(usize, Census)> {
        let Context { memory, now, .. } = self.context()?;
        Ok((memory.segment().bytes(), memory.census(now)?))
    }

    /// The shared memory's file, whether or not it exists. None for private memory.
    pub fn path(&self) -> Option<PathBuf> {
        self.memory.location.as_ref().map(Location::path)
    }

    /// Whether the counters end with this object.
    pub fn is_private(&self) -> bool {
        self.memory.location.is_none()
    }

    /// Whether its time is a test's or a replay's, which does not pass while it sleeps.
    pub fn is_simulated(&self) -> bool {
        matches!(self.clock, Clock::Injected(_))
    }

    pub fn is_redis(&self) -> bool {
        self.store.is_redis()
    }

    pub fn servers(&self) -> Result<Vec<ServerReport>> {
        self.store.inspect()
    }

    /// Counts as neither allowed nor denied.
    fn apply(&self, op: Op, hits: &[Hit]) -> Result<Decision> {
        let decision = self.attempt(op, hits)?;
        if decision.verdict.degraded {
            self.context()?.memory.segment().stats().count(Event::Degraded, 1);
        }
        Ok(decision)
    }

    /// Counts as nothing.
    fn attempt(&self, op: Op, hits: &[Hit]) -> Result<Decision> {
        let mut decision = Decision::blank();
        self.store.apply(&self.context()?, op, hits, &mut decision)?;
        Ok(decision)
    }

    #[inline(always)]
    pub fn context(&self) -> Result<Context<'_>> {
        let now = self.clock.now()?;
        let memory = Namespace { view: self.memory.view(now)?, salt: self.salt, timeout: self.timeout };
        Ok(Context { memory, clock: &self.clock, now, on_failure: self.on_failure })
    }
}

#[inline]
fn count(memory: &Namespace, hits: &[Hit], verdict: &Verdict) {
    memory.segment().stats().decision(verdict.allowed, verdict.degraded);
    if verdict.violated != 0
        && let Some((hit, policy)) = counters(hits).nth(verdict.decider.into())
    {
        memory.segment().top().count(
            memory.hash(hit.key) ^ policy.counter_hash,
            hit.key,
            &policy.label,
            verdict.now,
        );
    }
}

#[inline]
fn check_hits(hits: &[Hit]) -> Result<()> {
    if hits.len() != 1 {
        limit::check_policy_count(counters(hits).count())?;
    }
    hits.iter().try_for_each(|hit| check_key(hit.key).and_then(|()| check_cost(hit.cost)))
}

#[inline]
pub fn check_key(key: &[u8]) -> Result<()> {
    match key.len() {
        1..=MAX_KEY_BYTES => Ok(()),
        0 => Err(Error::Value("A key must not be empty".into())),
        len => Err(Error::Value(format!("A key is at most 64 KiB, and this one has {len} bytes"))),
    }
}

#[inline]
fn check_cost(cost: i64) -> Result<()> {
    if cost >= 0 { Ok(()) } else { Err(Error::Value("A cost must not be negative".into())) }
}
