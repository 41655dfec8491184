//! The answer to a call, with what it takes to explain and to settle it.

mod call;
mod headers;
mod verdict;

use std::cell::Cell;

use smallvec::SmallVec;

pub use self::call::{Hit, LineOp, Op, Outcome, PermitOp, Source, counters, every};
pub use self::headers::{Header, Style, Unit};
pub use self::verdict::Verdict;
use crate::limit::{Limit, Policy};
use crate::process::forks;

pub struct Decision {
    pub verdict: Verdict,
    op: Op,
    /// The call's hits: each one's limit and cost, and their keys end to end.
    charges: SmallVec<[(Limit, i64); 1]>,
    key_lengths: SmallVec<[u32; 4]>,
    keys: SmallVec<[u8; 56]>,
    /// For the headers: a unit, and a bit for each hit that counts in it.
    other_unit: (Unit, u32),
    /// Has no readings if the deny cache decided.
    pub(crate) outcome: Outcome,
    /// For a charge that has not been settled, the process that made it. A fork's copy settles nothing.
    open_in: Cell<Option<u64>>,
}

impl Decision {
    pub fn new(op: Op, hits: &[Hit], verdict: Verdict, outcome: Outcome) -> Self {
        let mut decision = Self { verdict, outcome, ..Self::blank() };
        decision.record(op, hits);
        decision
    }

    /// With the verdict that the outcome gives.
    pub fn of(op: Op, hits: &[Hit], outcome: Outcome) -> Self {
        let mut decision = Self { outcome, ..Self::blank() };
        decision.conclude(op, hits);
        decision
    }

    /// To be filled where it will stay: moving a decision takes longer than making one.
    #[inline(always)]
    pub fn blank() -> Self {
        Self {
            verdict: Verdict::default(),
            op: Op::Peek,
            charges: SmallVec::new(),
            key_lengths: SmallVec::new(),
            keys: SmallVec::new(),
            other_unit: (Unit::Requests, 0),
            outcome: Outcome::default(),
            open_in: Cell::new(None),
        }
    }

    /// Completes a blank decision whose outcome is set.
    #[inline(always)]
    pub(crate) fn conclude(&mut self, op: Op, hits: &[Hit]) {
        self.verdict = Verdict::new(op, hits, &self.outcome);
        self.record(op, hits);
    }

    #[inline(always)]
    fn record(&mut self, op: Op, hits: &[Hit]) {
        (self.op, self.open_in) = (op, Cell::new((self.verdict.allowed && op.is_charge()).then(forks)));
        for hit in hits {
            self.charges.push((hit.limit.clone(), hit.cost));
            self.key_lengths.push(hit.key.len() as u32);
            self.keys.extend_from_slice(hit.key);
        }
    }

    /// The charge, the first time that it is asked for.
    pub fn take_receipt(&self) -> Option<&Outcome> {
        (self.open_in.take() == Some(forks())).then_some(&self.outcome)
    }

    /// Gives `each` every key's own decision, which cannot be settled. In a call that was denied, a
    /// key with room is as a peek would find it. The deny cache knows only the key that decided.
    pub fn by_key(&self, mut each: impl FnMut(&[u8], Self)) {
        let hits: SmallVec<[Hit; 4]> = self.hits().collect();
        let mut first = 0;
        for (index, hit) in hits.iter().enumerate() {
            let (own, policies) = (std::slice::from_ref(hit), first..first + hit.limit.policies().len());
            let violated =
                ((u64::from(self.verdict.violated) % (1 << policies.end)) >> policies.start) as u32;
            let decider = usize::from(self.verdict.decider);
            first = policies.end;
            let Some(readings) = self.outcome.readings.get(policies.clone()) else {
                if policies.contains(&decider) {
                    let verdict =
                        Verdict { violated, decider: (decider - policies.start) as u8, ..self.verdict };
                    each(hit.key, Self::new(self.op, own, verdict, Outcome::default()));
                }
                continue;
            };
            let (fallback, unanswered) =
                (self.outcome.fallback >> index & 1, self.outcome.unanswered >> index & 1);
            let admitted = self.verdict.allowed || (violated == 0 && unanswered == 0);
            let outcome = Outcome { admitted, fallback, unanswered, readings: readings.into() };
            let op = if admitted == self.verdict.allowed { self.op } else { Op::Peek };
            let part = Self::of(op, own, outcome);
            part.open_in.set(None);
            each(hit.key, part);
        }
    }

    /// The limits that denied, each with its key.
    pub fn violated(&self) -> impl Iterator<Item = (&[u8], &Policy)> {
        self.policies()
            .zip(0..)
            .filter(|(_, index)| self.verdict.violated >> index & 1 == 1)
            .map(|(policy, _)| policy)
    }

    /// The limit that the fields describe, with its key. None for a call with no limits.
    pub fn decider(&self) -> Option<(&[u8], &Policy)> {
        self.policies().nth(self.verdict.decider.into())
    }

    pub fn hits(&self) -> impl Iterator<Item = Hit<'_>> {
        let mut keys = &self.keys[..];
        self.charges.iter().zip(&self.key_lengths).map(move |((limit, cost), &length)| {
            Hit::new(keys.split_off(..length as usize).expect("each key was kept"), limit, *cost)
        })
    }

    fn policies(&self) -> impl Iterator<Item = (&[u8], &Policy)> {
        self.hits().flat_map(|hit| hit.limit.policies().iter().map(move |policy| (hit.key, policy)))
    }
}
