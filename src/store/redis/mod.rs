//! Redis as a store: with shortcuts before it, across Cluster slots, and with a fallback.

mod client;
mod deny_cache;
mod fallback;
mod keys;
mod lease;
mod script;
mod session;
mod slots;
mod wire;

use std::slice;

use self::client::Client;
use self::deny_cache::DenyCache;
use self::fallback::Fallback;
use self::lease::Leases;
use self::session::Session;
use self::wire::Command;
use super::host::ServerReport;
use super::interface::{Context, Store};
use crate::decision::{Decision, Hit, Op, Outcome, PermitOp, Source};
use crate::dsn::{Config, Servers};
use crate::error::Result;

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
            return Ok(());
        }
        let outcome = match self.leases.covering(session, op, hits) {
            Some(leasing) => leasing.consume(session, &fallback),
            None if hits.len() > 1 && self.client.is_cluster() => {
                slots::consume(session, &fallback, op, hits)
            }
            None => fallback.stand_by(session.send_one(Command::Plain(op), hits), op, hits),
        };
        if !op.is_question() {
            session.end_shortcuts(hits);
        }
        decision.outcome = outcome?;
        decision.conclude(op, hits);
        flood.map_or(Ok(()), |flood| flood.note(session, &decision.verdict))
    }

    fn apply_each(&self, context: &Context, hits: &[Hit], each: &mut dyn FnMut(&Hit, Outcome)) -> Result<()> {
        let policies = hits.first().map_or(1, |hit| hit.limit.policies().len());
        for round in hits.chunks(COUNTERS_PER_ROUND / policies) {
            let session = &mut self.session(context)?;
            let fallback = Fallback::of(session);
            for (hit, answer) in round.iter().zip(session.consume_each(round)) {
                each(hit, fallback.stand_by(answer, Op::CONSUME, slice::from_ref(hit))?);
            }
        }
        Ok(())
    }

    fn settle(&self, context: &Context, source: Source, corrections: &[Hit]) -> Result<()> {
        let session = &mut self.session(context)?;
        let fallback = Fallback::of(session);
        match source {
            Source::Fallback => fallback.settle(corrections),
            _ => slots::settle(session, &fallback, corrections),
        }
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
        let fallback = Fallback::of(session);
        if source == Source::Fallback {
            return fallback.permit(op, key, id);
        }
        match session.permit(op, key, id) {
            Err(error) if fallback.covers(&error) && matches!(op, PermitOp::Acquire { .. }) => {
                fallback.permit(op, key, id)
            }
            answer => Ok((answer?, Source::Store)),
        }
    }

    fn inspect(&self) -> Result<Vec<ServerReport>> {
        self.client.inspect()
    }

    fn is_redis(&self) -> bool {
        true
    }
}
