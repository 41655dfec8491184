//! What every store is asked, and what it answers.

use smallvec::SmallVec;

use crate::algorithm::{Counter, MAX_USAGE, Reading};
use crate::limit::{Limit, Policy};
use crate::time::Micros;

/// One key's part in a call.
#[derive(Clone, Copy)]
pub struct Hit<'a> {
    pub key: &'a [u8],
    pub limit: &'a Limit,
    /// Negative only to give usage back.
    pub cost: i64,
    /// For a correction, the readings that the charge left. Otherwise empty.
    pub charge: &'a [Reading],
}

impl<'a> Hit<'a> {
    #[inline]
    pub fn new(key: &'a [u8], limit: &'a Limit, cost: i64) -> Self {
        Self { key, limit, cost: cost.clamp(-MAX_USAGE, MAX_USAGE), charge: &[] }
    }

    /// Corrects by `amount` this hit's charge, which left those readings.
    pub fn corrected(&self, amount: i64, charge: &'a [Reading]) -> Self {
        Self { charge, ..Self::new(self.key, self.limit, amount) }
    }
}

/// Each counter of a call, in the order of its readings.
#[inline]
pub fn counters<'a>(hits: &'a [Hit<'a>]) -> impl Iterator<Item = (&'a Hit<'a>, &'a Policy)> {
    hits.iter().flat_map(|hit| hit.limit.policies().iter().map(move |policy| (hit, policy)))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    /// Charges every counter or none. A bucket may give a turn up to `max_wait` away, and a denial starts a
    /// policy's penalty if it `penalizes`.
    Consume {
        max_wait: Micros,
        penalizes: bool,
    },
    /// The same for a hit that goes at `turn`, by the store's clock, and counts from then.
    Book {
        turn: Micros,
        penalizes: bool,
    },
    Peek,
    /// Adds each cost whatever the limit.
    Adjust,
    Block(Micros),
    Reset,
}

impl Op {
    pub const CONSUME: Self = Self::Consume { max_wait: 0, penalizes: true };

    pub fn max_wait(self, now: Micros) -> Micros {
        match self {
            Self::Consume { max_wait, .. } => max_wait,
            _ => (self.turn() - now).max(0),
        }
    }

    /// Zero unless it books one.
    pub fn turn(self) -> Micros {
        if let Self::Book { turn, .. } = self { turn } else { 0 }
    }

    pub fn penalizes(self) -> bool {
        matches!(self, Self::Consume { penalizes: true, .. } | Self::Book { penalizes: true, .. })
    }

    pub fn is_charge(self) -> bool {
        matches!(self, Self::Consume { .. } | Self::Book { .. })
    }

    /// Whether it asks if the cost fits, as opposed to making a change whatever the limit.
    pub fn is_question(self) -> bool {
        self.is_charge() || self == Self::Peek
    }

    /// The cost for which the counters are read.
    pub fn cost_in_question(self, hit: &Hit) -> i64 {
        if self.is_question() { hit.cost } else { 0 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PermitOp {
    Acquire { max: i64, ttl: Micros },
    Renew { ttl: Micros },
    Release,
}

/// Keeps a waiter's place in a line for `ttl`, or with none gives it up.
#[derive(Clone, Copy)]
pub struct LineOp {
    /// Lower ones are ahead.
    pub ticket: i64,
    pub ttl: Micros,
}

/// Who decided a hit or gave a permit, and so is the one to settle or release it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Store,
    /// The host's own counters, in an outage.
    Fallback,
    /// `on_failure` alone, of which no counter knows.
    Nobody,
}

#[derive(Clone, Debug, Default)]
pub struct Outcome {
    /// Whether every counter had room.
    pub admitted: bool,
    /// The hits, as bits, that the host's own counters decided in an outage.
    pub fallback: u32,
    /// The hits, as bits, that no counter decided. Their readings are blank.
    pub unanswered: u32,
    /// One for each of [`counters`], after any charge. A policy that follows another is read before it.
    pub readings: SmallVec<[Reading; 1]>,
}

impl Outcome {
    /// The verdict on a call that no counter could decide.
    pub fn unanswered(hits: &[Hit], now: Micros, admitted: bool) -> Self {
        let readings = counters(hits).map(|(_, policy)| Counter::default().read(policy, now, 0)).collect();
        Self { admitted, unanswered: every(hits), readings, ..Self::default() }
    }

    #[inline]
    pub fn is_degraded(&self) -> bool {
        self.fallback | self.unanswered != 0
    }

    pub fn source(&self, hit: usize) -> Source {
        match (self.unanswered >> hit & 1, self.fallback >> hit & 1) {
            (0, 0) => Source::Store,
            (0, _) => Source::Fallback,
            _ => Source::Nobody,
        }
    }

    /// The readings of each hit in turn.
    pub fn by_hit<'a>(&'a self, hits: &'a [Hit<'a>]) -> impl Iterator<Item = (&'a Hit<'a>, &'a [Reading])> {
        let mut rest = &self.readings[..];
        hits.iter()
            .map(move |hit| (hit, rest.split_off(..hit.limit.policies().len()).expect("each was read")))
    }
}

/// A bit for each hit.
pub fn every(hits: &[Hit]) -> u32 {
    ((1u64 << hits.len()) - 1) as u32
}
