//! Redis as a store: with shortcuts before it, across Cluster slots, and with a fallback.

mod client;
mod debt;
mod deny_cache;
mod fallback;
mod keys;
mod lease;
mod ledger;
mod script;
mod session;
mod slots;
mod wire;

use self::client::Client;
use self::deny_cache::DenyCache;
use self::fallback::Fallback;
use self::lease::Leases;
use self::session::Session;
use super::host::ServerReport;
use super::interface::{Context, Store};
use super::shm::lines;
use crate::decision::{Decision, Hit, LineOp, Op, Outcome, PermitOp, Source};
use crate::dsn::{Config, Servers};
use crate::error::Result;
use crate::limit::Policy;

/// The most counters of a batch that share one deadline.
const COUNTERS_PER_ROUND: usize = 4000;

pub struct RedisStore {
    client: Client,
    prefix: Vec<u8>,
    deny_cache: DenyCache,
    leases: Leases,
}

impl RedisStore {
    pub fn new(servers: Servers, config: &Config) -> Self {
        Self {
            client: Client::new(servers),
            prefix: config.prefix.clone(),
            deny_cache: DenyCache::new(config.deny_cache),
            leases: Leases::new(config.lease),
        }
    }

    fn session<'a>(&'a self, context: &'a Context) -> Result<Session<'a>> {
        Session::new(&self.client, &self.prefix, context)
    }
}

impl Store for RedisStore {
    fn apply(&self, context: &Context, op: Op, hits: &[Hit], decision: &mut Decision) -> Result<()> {
        let session = &mut self.session(context)?;
        let (fallback, flood) = (Fallback::of(session), self.deny_cache.watch(session, op, hits));
        if let Some(verdict) = flood.and_then(|flood| flood.denial(session, hits)) {
            *decision = Decision::new(op, hits, verdict, Outcome::default());
            return fallback.ledger.pay_some(session);
        }
        let outcome = match self.leases.covering(session, op, hits) {
            Some(leasing) => leasing.consume(session, &fallback),
            None if session.are_apart(hits) => slots::consume(session, &fallback, op, hits),
            None => fallback.apply(session, op, hits),
        };
        if !op.is_question() {
            session.end_shortcuts(hits);
        }
        decision.outcome = outcome?;
        decision.conclude(op, hits);
        flood.map_or(Ok(()), |flood| flood.note(session, &decision.verdict))?;
        if decision.verdict.degraded {
            return Ok(());
        }
        self.leases.sweep(session, &fallback);
        fallback.ledger.pay_some(session)
    }

    fn apply_each(&self, context: &Context, hits: &[Hit], each: &mut dyn FnMut(&Hit, Outcome)) -> Result<()> {
        let policies = hits.first().map_or(1, |hit| hit.limit.policies().len());
        for round in hits.chunks(COUNTERS_PER_ROUND / policies) {
            let session = &mut self.session(context)?;
            let fallback = Fallback::of(session);
            fallback.apply_each(session, round, each)?;
            fallback.ledger.pay_some(session)?;
        }
        Ok(())
    }

    fn settle(&self, context: &Context, source: Source, corrections: &[Hit]) -> Result<()> {
        let session = &mut self.session(context)?;
        let fallback = Fallback::of(session);
        let settled = match source {
            Source::Fallback => fallback.settle(session, corrections),
            _ => slots::settle(session, &fallback, corrections),
        };
        session.end_shortcuts(corrections);
        settled
    }

    fn permit(
        &self,
        context: &Context,
        source: Source,
        op: PermitOp,
        key: &[u8],
        id: i64,
    ) -> Result<(bool, Source)> {
        let session = &mut self.session(context)?;
        Fallback::of(session).permit(session, source, op, key, id)
    }

    fn line(&self, context: &Context, op: LineOp, key: &[u8], policy: &Policy) -> Result<i64> {
        self.session(context)?
            .line(op, key, policy)
            .or_else(|_| lines::apply(&context.memory, op, key, policy, context.now))
    }

    fn inspect(&self) -> Result<Vec<ServerReport>> {
        self.client.inspect()
    }

    fn is_redis(&self) -> bool {
        true
    }
}
