//! A naive, exact model of one counter. It keeps every hit, holds a bucket's level as a fraction, and
//! finds waits by searching through time, so it shares no formula with the stores.

use crate::limit::{Algorithm, MAX_PERIOD, Spec};
use crate::time::{DAY, Micros, NEVER};

#[derive(Clone)]
pub struct Model {
    pub spec: Spec,
    hits: Vec<(Micros, i64)>,
    /// A bucket's level at `stamp`, in parts of a period.
    level: i128,
    given_back: i64,
    stamp: Micros,
    opened: Micros,
    blocked_until: Micros,
}

impl Model {
    pub fn new(spec: &Spec) -> Self {
        Self {
            spec: spec.clone(),
            hits: Vec::new(),
            level: 0,
            given_back: 0,
            stamp: 0,
            opened: 0,
            blocked_until: 0,
        }
    }

    pub fn usage(&self, now: Micros) -> i64 {
        let period = i128::from(self.spec.period);
        let weighted: i128 = match self.spec.drains() {
            true => self.level_at(now),
            false => self
                .hits
                .iter()
                .map(|&(time, cost)| i128::from(cost) * i128::from(self.weight(time, now)))
                .sum(),
        };
        ((weighted + period - 1) / period) as i64
    }

    /// How much of a hit still counts, in parts of a period.
    fn weight(&self, time: Micros, now: Micros) -> Micros {
        let period = self.spec.period;
        let counts = match (self.spec.algorithm, now / period - time / period) {
            (Algorithm::Sliding, _) => now < time + period,
            (Algorithm::Unaligned, _) => now < self.opened + period,
            (Algorithm::Approximate, 1) => return period - now % period,
            (_, windows) => windows == 0,
        };
        if counts { period } else { 0 }
    }

    fn level_at(&self, now: Micros) -> i128 {
        (self.level - i128::from(now - self.stamp) * i128::from(self.spec.count)).max(0)
    }

    pub fn remaining(&self, now: Micros) -> i64 {
        if now < self.blocked_until { 0 } else { (self.spec.capacity - self.usage(now)).max(0) }
    }

    pub fn wait(&self, now: Micros, cost: i64) -> Micros {
        let is_queue = self.spec.algorithm == Algorithm::Queue;
        let turns = i128::from(cost) * i128::from(self.spec.period);
        let is_possible = match is_queue {
            true => turns <= i128::from(MAX_PERIOD) * i128::from(self.spec.count),
            false => cost <= self.spec.capacity,
        };
        if !is_possible || self.spec.capacity == 0 {
            return NEVER;
        }
        let room = if is_queue { 0 } else { self.spec.capacity - cost };
        first(now, |time| time >= self.blocked_until && self.usage(time) <= room)
    }

    pub fn reset(&self, now: Micros) -> Micros {
        let remaining = self.remaining(now);
        if remaining == self.spec.capacity { 0 } else { first(now, |time| self.remaining(time) > remaining) }
    }

    pub fn is_within(&self, now: Micros) -> bool {
        now >= self.blocked_until && self.spec.capacity > 0 && self.usage(now) <= self.spec.capacity
    }

    pub fn admits(&self, now: Micros, cost: i64, max_wait: Micros) -> bool {
        let has_place = self.spec.algorithm != Algorithm::Queue || self.usage(now) < self.spec.capacity;
        let may_wait = self.spec.drains() && has_place && now >= self.blocked_until;
        self.wait(now, cost) <= if may_wait { max_wait } else { 0 }
    }

    /// A window's hit must go within the window that it is counted in.
    pub fn latest_turn(&self, now: Micros) -> Micros {
        match self.spec.algorithm {
            Algorithm::Unaligned if self.usage(now) > 0 => self.opened + self.spec.period - 1,
            Algorithm::Unaligned => now + self.spec.period - 1,
            Algorithm::Fixed | Algorithm::Approximate => (now / self.spec.period + 1) * self.spec.period - 1,
            _ => NEVER,
        }
    }

    pub fn add(&mut self, now: Micros, amount: i64) {
        self.book(now, now, amount);
    }

    /// Adds a hit that goes at `turn`.
    pub fn book(&mut self, now: Micros, turn: Micros, amount: i64) {
        let is_sliding = self.spec.algorithm == Algorithm::Sliding;
        let newest = self.hits.iter().rfind(|(_, cost)| *cost > 0).map_or(0, |(time, _)| *time);
        let time = if is_sliding { turn.max(newest) } else { now };
        let empties_early = amount > 0 && turn > now && self.level_at(turn - 1) == 0;
        let lasting = if empties_early { i128::from(turn - now) * i128::from(self.spec.count) } else { 0 };
        if self.usage(now) == 0 {
            (self.opened, self.hits, self.given_back) = (now, Vec::new(), 0);
        }
        self.level =
            (self.level_at(now).max(lasting) + i128::from(amount) * i128::from(self.spec.period)).max(0);
        self.stamp = time;
        if amount > 0 {
            return self.hits.push((time, amount));
        }
        self.given_back -= amount;
        self.give_back(-amount, |_| true);
    }

    /// `then` is the model just after the charge.
    pub fn refund(&mut self, now: Micros, amount: i64, then: &Self) {
        let (Spec { algorithm, period, capacity, .. }, charged_at) = (self.spec.clone(), then.stamp);
        if charged_at < self.opened || self.usage(now) == 0 {
            return;
        }
        match algorithm {
            Algorithm::Sliding => self.give_back(amount, |time| time == charged_at),
            Algorithm::Unaligned => self.give_back(amount, |_| true),
            Algorithm::Fixed | Algorithm::Approximate => {
                self.give_back(amount, |time| time / period == charged_at / period)
            }
            Algorithm::Bucket | Algorithm::Queue => {
                let is_booked = algorithm == Algorithm::Queue || self.usage(now) > capacity;
                if is_booked && self.usage(now) > then.usage(now) {
                    return;
                }
                let own = amount - (then.usage(charged_at) - then.usage(now));
                let held = then.usage(now) - (self.given_back - then.given_back).max(0);
                self.add(now, -held.max(own).clamp(0, amount));
            }
        }
    }

    fn give_back(&mut self, mut amount: i64, from: impl Fn(Micros) -> bool) {
        for (_, cost) in self.hits.iter_mut().rev().filter(|(time, _)| from(*time)) {
            let taken = amount.min(*cost);
            (*cost, amount) = (*cost - taken, amount - taken);
        }
    }

    pub fn block(&mut self, until: Micros) {
        self.blocked_until = self.blocked_until.max(until);
    }

    pub fn punish(&mut self, now: Micros, cost: i64) {
        if self.spec.penalty > 0 && now >= self.blocked_until && self.wait(now, cost) != NEVER {
            self.block(now + self.spec.penalty);
        }
    }
}

/// How long until something that then stays true is true, up to ten years.
fn first(now: Micros, holds: impl Fn(Micros) -> bool) -> Micros {
    let (mut low, mut high) = (0, 3650 * DAY);
    while low < high {
        let middle = (low + high) / 2;
        if holds(now + middle) { high = middle } else { low = middle + 1 }
    }
    low
}
