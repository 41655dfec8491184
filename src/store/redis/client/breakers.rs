//! A batch asks each shard's breaker once, and reports to it once.

use std::sync::atomic::AtomicI64;

use smallvec::SmallVec;

use super::retry::Health;
use super::routes::Routes;
use crate::store::host::{BreakerState, Breakers, Event, Stats};
use crate::time::Micros;

/// What the workers on this host share about the store.
pub struct Host<'a> {
    pub breakers: &'a Breakers,
    pub stats: &'a Stats,
    /// How far the servers' clock is ahead of this host's.
    pub clock_skew: &'a AtomicI64,
}

/// Calls with no known shard, which is `None` here, have a breaker of their own. So workers that know their
/// primary go on while others cannot find it.
#[derive(Default)]
pub struct BreakerReports(SmallVec<[BreakerReport; 1]>);

struct BreakerReport {
    shard: Option<usize>,
    found: BreakerState,
    health: Health,
}

impl BreakerReports {
    /// The state of the shard's breaker. Only the first call for a shard runs `ask`.
    pub fn state(&mut self, shard: Option<usize>, ask: impl FnOnce() -> BreakerState) -> BreakerState {
        let known = self.0.iter().position(|report| report.shard == shard).unwrap_or_else(|| {
            self.0.push(BreakerReport { shard, found: ask(), health: Health::Up });
            self.0.len() - 1
        });
        self.0[known].found
    }

    pub fn note(&mut self, shard: Option<usize>, health: Health) {
        if let Some(report) = self.0.iter_mut().find(|report| report.shard == shard) {
            report.health.keep_worse(health);
        }
    }

    /// Tells the breakers, and adds to `log` the outages that started or ended.
    pub fn submit(&self, host: &Host, routes: &Routes, started: Micros, now: Micros, log: &mut Vec<String>) {
        for report in self.0.iter().filter(|report| report.found != BreakerState::Open) {
            let (breaker, found) = (host.breakers.of_shard(report.shard), report.found);
            let subject = || match report.shard {
                None => format!("the search for a primary of {}", routes.name),
                Some(shard) if routes.is_cluster() => format!("shard {} of {}", shard + 1, routes.name),
                Some(_) => routes.name.to_string(),
            };
            if matches!(report.health, Health::Misconfigured | Health::Down(_)) {
                host.stats.count(Event::Error, 1);
            }
            match &report.health {
                Health::Up => {
                    if found == BreakerState::HalfOpen {
                        host.breakers.announce_change(started);
                    }
                    if breaker.succeed(found, now) {
                        log.push(format!("outage ended for {}", subject()));
                    }
                }
                Health::Untested | Health::Misconfigured => breaker.abstain(found),
                Health::Down(cause) => {
                    if breaker.fail(found, now, now - started) {
                        log.push(format!("outage started for {}, so on_failure decides: {cause}", subject()));
                    }
                }
            }
        }
    }
}
