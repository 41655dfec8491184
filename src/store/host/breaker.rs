//! Circuit breakers that a host's workers share, and the news of a failover that they pass to each other.
//!
//! Every field is a hint that the next few calls correct, so any bytes are a valid state and a worker may
//! die at any point. Times are [`crate::time::uptime`].

use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed};

use crate::time::{MILLISECOND, Micros, SECOND};

const BREAKERS: usize = 128;
const CLOSED: i64 = 0;
const DOUBTED: i64 = 1;
const SHORTEST_COOLDOWN: Micros = 100 * MILLISECOND;
const LONGEST_COOLDOWN: Micros = 500 * MILLISECOND;
/// A server that comes and goes writes at most two lines in this time.
const LOG_SPACING: Micros = 5 * SECOND;
const SENTINEL_CHECK_SPACING: Micros = SECOND;

/// All zeroes is every breaker closed.
#[repr(C)]
pub struct Breakers {
    changed_at: AtomicI64,
    primaries: AtomicU64,
    sentinels_asked_at: AtomicI64,
    breakers: [Breaker; BREAKERS],
}

#[derive(Default)]
#[repr(C)]
pub struct Breaker {
    /// [`CLOSED`], [`DOUBTED`], or the time of the next probe.
    state: AtomicI64,
    /// Not 0 while the log's last word is that an outage started.
    start_logged: AtomicU64,
    end_logged_at: AtomicI64,
}

/// A breaker as one caller finds it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum BreakerState {
    Closed,
    /// The last call failed. Calls still pass, since one broken connection is no reason to stop asking.
    Doubted,
    /// The call must not go to the server.
    Open,
    /// This caller alone may go, as the probe.
    HalfOpen,
}

impl Default for Breakers {
    fn default() -> Self {
        Self {
            changed_at: AtomicI64::default(),
            primaries: AtomicU64::default(),
            sentinels_asked_at: AtomicI64::default(),
            breakers: std::array::from_fn(|_| Breaker::default()),
        }
    }
}

impl Breakers {
    /// `None` is for calls whose shard is not known.
    pub fn of_shard(&self, shard: Option<usize>) -> &Breaker {
        &self.breakers[shard.map_or(0, |shard| shard + 1) % BREAKERS]
    }

    /// Routes and connections last known good before this time may lead to a server that was replaced.
    pub fn changed_at(&self, now: Micros) -> Micros {
        Some(self.changed_at.load(Relaxed)).filter(|&time| time <= now).unwrap_or(0)
    }

    pub fn announce_change(&self, time: Micros) {
        self.changed_at.store(time, Relaxed);
    }

    pub fn announce_primaries(&self, fingerprint: u64, time: Micros) {
        if ![0, fingerprint].contains(&self.primaries.swap(fingerprint, Relaxed)) {
            self.announce_change(time);
        }
    }

    /// True for one call a second. A replaced master takes writes until Sentinel reaches it, which takes
    /// ten seconds or, across a partition, for ever.
    pub fn claim_sentinel_check(&self, now: Micros) -> bool {
        claim(&self.sentinels_asked_at, SENTINEL_CHECK_SPACING, now)
    }
}

impl Breaker {
    /// A probe keeps others out for `longest_call`, so one that is killed delays the next by no more.
    pub fn admit(&self, now: Micros, longest_call: Micros) -> BreakerState {
        let claim_probe = |due| self.state.compare_exchange(due, now + longest_call, Relaxed, Relaxed);
        match self.state.load(Relaxed) {
            CLOSED => BreakerState::Closed,
            DOUBTED => BreakerState::Doubted,
            next_probe if next_probe > now && next_probe <= now + longest_call + SECOND => BreakerState::Open,
            due if claim_probe(due).is_ok() => BreakerState::HalfOpen,
            _ => BreakerState::Open,
        }
    }

    /// Gives whether to log that an outage started. The less a failure `took`, the sooner the next probe.
    pub fn fail(&self, found: BreakerState, now: Micros, took: Micros) -> bool {
        let next_probe = now + (2 * took).clamp(SHORTEST_COOLDOWN, LONGEST_COOLDOWN);
        let _ = self.state.fetch_update(Relaxed, Relaxed, |state| match state {
            CLOSED => Some(DOUBTED),
            DOUBTED => Some(next_probe),
            _ => (found == BreakerState::HalfOpen).then_some(next_probe),
        });
        self.start_logged.swap(1, Relaxed) == 0
    }

    /// Gives whether to log that the outage ended.
    pub fn succeed(&self, found: BreakerState, now: Micros) -> bool {
        if found != BreakerState::Closed {
            self.state.store(CLOSED, Relaxed);
        }
        self.start_logged.load(Relaxed) != 0
            && self.state.load(Relaxed) == CLOSED
            && claim(&self.end_logged_at, LOG_SPACING, now)
            && self.start_logged.swap(0, Relaxed) != 0
    }

    /// The call showed neither health nor an outage, as with a refused password, which every caller must see.
    pub fn abstain(&self, found: BreakerState) {
        if found == BreakerState::HalfOpen {
            self.state.store(DOUBTED, Relaxed);
        }
    }
}

/// Whether this caller is the one to act, `spacing` or more from the `last` time that one did.
fn claim(last: &AtomicI64, spacing: Micros, now: Micros) -> bool {
    let is_due = |last: Micros| last == 0 || last.abs_diff(now) >= spacing as u64;
    last.fetch_update(Relaxed, Relaxed, |last| is_due(last).then_some(now)).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: Micros = 100 * SECOND;

    fn opened() -> Breaker {
        let breaker = Breaker::default();
        assert!(breaker.fail(BreakerState::Closed, START, 0));
        assert_eq!(breaker.admit(START, SECOND), BreakerState::Doubted);
        assert!(!breaker.fail(BreakerState::Doubted, START, 0));
        breaker
    }

    #[test]
    fn one_call_at_a_time_probes_and_a_killed_one_is_replaced() {
        let breaker = opened();
        let due = START + SHORTEST_COOLDOWN;
        assert_eq!(breaker.admit(due - 1, SECOND), BreakerState::Open);
        assert_eq!(breaker.admit(due, SECOND), BreakerState::HalfOpen);
        breaker.fail(BreakerState::Closed, due, 0);
        assert!(!breaker.succeed(BreakerState::Closed, due), "calls from before the outage decide nothing");
        assert_eq!(breaker.admit(due + SECOND - 1, SECOND), BreakerState::Open);
        assert_eq!(breaker.admit(due + SECOND, SECOND), BreakerState::HalfOpen);
        assert!(breaker.succeed(BreakerState::HalfOpen, due + SECOND));
        assert_eq!(breaker.admit(due + SECOND, SECOND), BreakerState::Closed);
    }

    #[test]
    fn a_flapping_server_writes_few_lines_and_the_last_is_true() {
        let breaker = Breaker::default();
        let flaps = (START..START + LOG_SPACING).step_by(1000);
        let lines = flaps.flat_map(|now| {
            [breaker.fail(BreakerState::Closed, now, 0), breaker.succeed(BreakerState::Doubted, now)]
        });
        assert_eq!(lines.filter(|&logged| logged).count(), 3);
        assert!(breaker.succeed(BreakerState::Closed, START + LOG_SPACING));
    }

    #[test]
    fn garbage_heals() {
        for garbage in [i64::MIN, -1, 2, START + 3 * SECOND, i64::MAX] {
            let breaker = Breaker {
                state: garbage.into(),
                start_logged: u64::MAX.into(),
                end_logged_at: garbage.into(),
            };
            assert_eq!(breaker.admit(START, SECOND), BreakerState::HalfOpen);
            assert!(breaker.succeed(BreakerState::HalfOpen, START + 2 * LOG_SPACING));
            assert!(breaker.fail(BreakerState::Closed, START + 2 * LOG_SPACING, 0));
        }
    }
}
