//! The store that is this host's memory: `shm://` and `memory://`.

use std::slice;

use super::interface::{Context, Store};
use super::shm::{counters, permits};
use crate::decision::{Decision, Hit, Op, Outcome, PermitOp, Source};
use crate::error::{MemoryOutage, Result};

pub struct LocalStore;

impl Store for LocalStore {
    fn apply(&self, context: &Context, op: Op, hits: &[Hit], decision: &mut Decision) -> Result<()> {
        // Knowing that there is one counter lets the compiler drop every loop: 1.3x APCu in place of 1x.
        if let (Op::CONSUME, [hit], [_]) = (op, hits, hits[0].limit.policies()) {
            if let Err(error) =
                counters::consume_one(&context.memory, hit, context.now, &mut decision.outcome)
            {
                decision.outcome = context.outcome_after(error, op, hits)?;
            }
            decision.conclude(Op::CONSUME, slice::from_ref(hit));
        } else {
            let outcome = counters::apply(&context.memory, op, hits, context.now);
            *decision =
                Decision::of(op, hits, outcome.or_else(|error| context.outcome_after(error, op, hits))?);
        }
        Ok(())
    }

    fn apply_each(&self, context: &Context, hits: &[Hit], each: &mut dyn FnMut(&Hit, Outcome)) -> Result<()> {
        // The clock is read now and then, so that a long batch is not charged in the past.
        for run in hits.chunks(64) {
            let now = context.clock.now()?;
            for hit in run {
                let outcome = counters::apply(&context.memory, Op::CONSUME, slice::from_ref(hit), now);
                each(
                    hit,
                    outcome
                        .or_else(|error| context.outcome_after(error, Op::CONSUME, slice::from_ref(hit)))?,
                );
            }
        }
        Ok(())
    }

    fn settle(&self, context: &Context, _: Source, corrections: &[Hit]) -> Result<()> {
        let outcome = counters::apply(&context.memory, Op::Adjust, corrections, context.now)?;
        if outcome.unanswered == 0 { Ok(()) } else { Err(MemoryOutage::Full.into()) }
    }

    fn permit(
        &self,
        context: &Context,
        _: Source,
        op: PermitOp,
        key: &[u8],
        id: i64,
    ) -> Result<(bool, Source)> {
        let is_done = permits::apply(&context.memory, op, key, id, context.now)?;
        Ok(is_done.map_or((false, Source::Nobody), |is_done| (is_done, Source::Store)))
    }
}
