//! Redis as the limiter uses it: with shortcuts before it, across Cluster slots, and with a fallback.

mod deny_cache;
mod fallback;
mod lease;
mod slots;

use std::sync::atomic::Ordering;

use super::redis::{Client, Command, Session};
use super::shm::Local;
use crate::decision::Verdict;
use crate::decision::{Hit, Op, Outcome, PermitOp};
use crate::dsn::{Config, OnFailure, Servers};
use crate::error::Result;
use crate::time::{Clock, Micros};

/// The most counters of a batch that share one deadline.
const COUNTERS_PER_ROUND: usize = 4000;

pub struct Remote {
    pub client: Client,
    prefix: Vec<u8>,
    deny_cache: Micros,
    lease: Micros,
}

/// One call in progress.
pub struct Trip<'a> {
    remote: &'a Remote,
    local: &'a Local,
    clock: &'a Clock,
    on_failure: OnFailure,
    redis: Session<'a>,
    /// By the steady clock, before anything was sent.
    started: Micros,
}

impl Remote {
    pub fn new(servers: Servers, config: &Config) -> Self {
        let Config { deny_cache, lease, .. } = *config;
        Self { client: Client::new(servers), prefix: config.prefix.clone(), deny_cache, lease }
    }

    pub fn trip<'a>(
        &'a self,
        local: &'a Local,
        clock: &'a Clock,
        on_failure: OnFailure,
        started: Micros,
    ) -> Trip<'a> {
        let redis = Session::new(&self.client, &self.prefix, clock, local.segment());
        Trip { remote: self, local, clock, on_failure, redis, started }
    }
}

impl Trip<'_> {
    /// A denial from the deny cache has no readings.
    pub fn decide(&mut self, op: Op, hits: &[Hit]) -> Result<(Verdict, Outcome)> {
        let flood = (op == Op::CONSUME && self.remote.deny_cache > 0).then(|| self.flood(hits));
        if let Some(verdict) = flood.map(|flood| self.cached_denial(flood, hits)).transpose()?.flatten() {
            return Ok((verdict, Outcome::default()));
        }
        let outcome = match (op, self.lease_time(op, hits)) {
            (_, Some(time)) => self.consume_with_lease(&hits[0], time),
            (Op::Take(_), _) if hits.len() > 1 && self.remote.client.is_cluster() => {
                self.take_across_slots(op, hits)
            }
            _ => {
                let answer = self.redis.send_one(Command::Plain(op), hits);
                self.or_fall_back(answer, op, hits)
            }
        };
        if !op.is_question() {
            self.drop_shortcuts(hits);
        }
        let outcome = outcome?;
        let verdict = Verdict::new(op, hits, &outcome);
        if let Some(flood) = flood.filter(|_| !verdict.allowed && !verdict.degraded) {
            self.count_denial(flood, &verdict)?;
        }
        Ok((verdict, outcome))
    }

    pub fn consume_each(&mut self, hits: &[Hit], mut each: impl FnMut(&Hit, Outcome)) -> Result<()> {
        let policies = hits.first().map_or(1, |hit| hit.limit.policies().len());
        for round in hits.chunks(COUNTERS_PER_ROUND / policies) {
            self.redis.deadline = Default::default();
            for (hit, answer) in round.iter().zip(self.redis.consume_each(round)?) {
                each(hit, self.or_fall_back(answer, Op::CONSUME, std::slice::from_ref(hit))?);
            }
        }
        Ok(())
    }

    pub fn permit(&mut self, op: PermitOp, key: &[u8], permit: i64) -> Result<bool> {
        self.redis.permit(op, key, permit)
    }

    /// Ends this host's cached denials and leases on these keys. It comes after the change, so that it
    /// also ends those whose answers were still on their way.
    fn drop_shortcuts(&self, hits: &[Hit]) {
        for hit in hits {
            self.local.segment().epoch(self.local.hash(hit.key)).fetch_add(1, Ordering::AcqRel);
        }
    }

    fn epoch(&self, key_hash: u128) -> u32 {
        self.local.segment().epoch(key_hash).load(Ordering::Acquire)
    }
}
