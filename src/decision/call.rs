//! What every store is asked, and what it answers.

use smallvec::SmallVec;

use crate::algorithm::{MAX_USAGE, Reading, can_ever_fit};
use crate::limit::{Limit, Policy};
use crate::time::Micros;

/// One key's part in a call.
#[derive(Clone, Copy)]
pub struct Hit<'a> {
    pub key: &'a [u8],
    pub limit: &'a Limit,
    /// Negative only to give usage back.
    pub cost: i64,
    /// For a refund, the readings that the charge left. Otherwise empty.
    pub refunding: &'a [Reading],
}

impl<'a> Hit<'a> {
    #[inline]
    pub fn new(key: &'a [u8], limit: &'a Limit, cost: i64) -> Self {
        Self { key, limit, cost: cost.clamp(-MAX_USAGE, MAX_USAGE), refunding: &[] }
    }

    /// Corrects by `amount` this hit's charge, which left those readings.
    pub fn corrected(&self, amount: i64, charge: &'a [Reading]) -> Self {
        Self { refunding: charge, ..Self::new(self.key, self.limit, amount) }
    }
}

/// Each counter of a call, in the order of its readings, with the index of its hit.
#[inline]
pub fn counters<'a>(hits: &'a [Hit<'a>]) -> impl Iterator<Item = (usize, &'a Hit<'a>, &'a Policy)> {
    hits.iter()
        .enumerate()
        .flat_map(|(index, hit)| hit.limit.policies().iter().map(move |policy| (index, hit, policy)))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    /// Charges every counter or none. A bucket may give a turn up to this far away.
    Take(Micros),
    /// As `Take`, but a denial starts no penalty.
    Try(Micros),
    Peek,
    /// Adds each cost whatever the limit.
    Adjust,
    Block(Micros),
    Reset,
}

impl Op {
    pub const CONSUME: Self = Self::Take(0);

    #[inline(always)]
    pub fn max_wait(self) -> Micros {
        if let Self::Take(max_wait) | Self::Try(max_wait) = self { max_wait } else { 0 }
    }

    #[inline(always)]
    pub fn is_charge(self) -> bool {
        matches!(self, Self::Take(_) | Self::Try(_))
    }

    /// Whether it asks if the cost fits, as opposed to making a change whatever the limit.
    #[inline(always)]
    pub fn is_question(self) -> bool {
        self.is_charge() || self == Self::Peek
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PermitOp {
    Acquire { max: i64, ttl: Micros },
    Renew { ttl: Micros },
    Release,
}

#[derive(Clone, Debug, Default)]
pub struct Outcome {
    /// Whether every counter had room.
    pub admitted: bool,
    /// A full table dropped a live counter to make room.
    pub evicted: bool,
    /// The hits, as bits, that the host's own counters decided in an outage.
    pub local: u32,
    /// The hits, as bits, that no counter decided. Their readings are blank.
    pub unanswered: u32,
    /// One for each of [`counters`], after any charge. A policy that follows another is read before it.
    pub readings: SmallVec<[Reading; 1]>,
}

impl Outcome {
    #[inline]
    pub fn of(readings: SmallVec<[Reading; 1]>) -> Self {
        Self { admitted: false, evicted: false, local: 0, unanswered: 0, readings }
    }

    /// The verdict on a call that no counter could decide.
    pub fn unanswered(hits: &[Hit], now: Micros, admitted: bool) -> Self {
        let readings = counters(hits).map(|(_, _, policy)| Reading::unused(policy, now)).collect();
        Self { admitted, unanswered: every(hits), ..Self::of(readings) }
    }

    #[inline]
    pub fn is_degraded(&self) -> bool {
        self.evicted || self.local | self.unanswered != 0
    }

    /// The readings of each hit in turn.
    pub fn by_hit<'a>(&'a self, hits: &'a [Hit<'a>]) -> impl Iterator<Item = (&'a Hit<'a>, &'a [Reading])> {
        let mut rest = &self.readings[..];
        hits.iter().map(move |hit| {
            let own;
            (own, rest) = rest.split_at(hit.limit.policies().len());
            (hit, own)
        })
    }
}

/// Whether any wait could admit the call, which takes no store to know.
pub fn could_fit(hits: &[Hit]) -> bool {
    counters(hits).all(|(_, hit, policy)| can_ever_fit(policy, hit.cost))
}

/// A bit for each hit.
pub fn every(hits: &[Hit]) -> u32 {
    ((1u64 << hits.len()) - 1) as u32
}
