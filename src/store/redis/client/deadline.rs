//! The time that one call from PHP may take: `timeout`, plus up to `connect_timeout` spent on connecting.

use crate::dsn::Servers;
use crate::time::{Micros, uptime};

/// Starts at its first use.
#[derive(Default)]
pub struct Deadline {
    /// 0 until it starts.
    timeout: Micros,
    pub(super) end: Micros,
    left_for_connecting: Micros,
}

impl Deadline {
    /// Leaves at least a quarter of the timeout, for work that must follow a wait on a dead shard.
    pub fn grace(&mut self) {
        self.end = self.end.max(uptime() + self.timeout / 4);
    }

    /// None until it starts.
    pub fn time_left(&self) -> Option<Micros> {
        (self.timeout != 0).then(|| self.end - uptime())
    }

    pub(super) fn start(&mut self, servers: &Servers, now: Micros) {
        if self.timeout == 0 {
            let timeout = servers.timeout;
            *self = Self { timeout, end: now + timeout, left_for_connecting: servers.connect_timeout };
        }
    }

    /// Runs `connect`, giving it the present time and how long it may take. Once a dead node has used up
    /// the time for connecting, the others share the call's own.
    pub(super) fn connecting<T>(&mut self, connect: impl FnOnce(Micros, Micros) -> T) -> T {
        let start = uptime();
        let outcome = connect(start, self.left_for_connecting.max((self.end - start) / 2));
        let covered = (uptime() - start).min(self.left_for_connecting);
        self.left_for_connecting -= covered;
        self.end += covered;
        outcome
    }
}

/// When to give up on one of `candidates`, so that a silent one leaves time for the next.
pub fn share(until: Micros, candidates: usize) -> Micros {
    let now = uptime();
    now + (until - now) / candidates.clamp(1, 3) as Micros
}
