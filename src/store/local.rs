//! The store that is this host's memory: `shm://` and `memory://`.

use std::slice;

use super::host::Event;
use super::interface::{Context, Store};
use super::shm::{counters, lines, needs_stand_in, permits};
use crate::decision::{Decision, Hit, LineOp, Op, Outcome, PermitOp, Source, every};
use crate::dsn::OnFailure;
use crate::error::Result;
use crate::limit::Policy;
use crate::time::Micros;

pub struct LocalStore;

impl Store for LocalStore {
    fn apply(&self, context: &Context, op: Op, hits: &[Hit], decision: &mut Decision) -> Result<()> {
        // Knowing that there is one counter lets the compiler drop every loop: 1.3x APCu in place of 1x.
        if let (Op::CONSUME, [hit], [_], None) =
            (op, hits, hits[0].limit.policies(), &context.memory.view.fault)
        {
            if let Err(error) =
                counters::consume_one(&context.memory, hit, context.now, &mut decision.outcome)
            {
                decision.outcome = context.outcome_after(error, op, hits)?;
            }
            decision.conclude(Op::CONSUME, slice::from_ref(hit));
        } else {
            *decision = Decision::of(op, hits, outcome(context, op, hits, context.now)?);
        }
        Ok(())
    }

    fn apply_each(&self, context: &Context, hits: &[Hit], each: &mut dyn FnMut(&Hit, Outcome)) -> Result<()> {
        // The clock is read now and then, so that a long batch is not charged in the past.
        for run in hits.chunks(64) {
            let now = context.clock.now()?;
            for hit in run {
                each(hit, outcome(context, Op::CONSUME, slice::from_ref(hit), now)?);
            }
        }
        Ok(())
    }

    fn settle(&self, context: &Context, _: Source, corrections: &[Hit]) -> Result<()> {
        counters::apply(&context.memory, Op::Adjust, corrections, context.now).map(drop)
    }

    fn line(&self, context: &Context, op: LineOp, key: &[u8], policy: &Policy) -> Result<i64> {
        lines::apply(&context.memory, op, key, policy, context.now)
    }

    fn permit(
        &self,
        context: &Context,
        _: Source,
        op: PermitOp,
        key: &[u8],
        id: i64,
    ) -> Result<(bool, Source)> {
        let source = source(context)?;
        Ok((permits::apply(&context.memory, op, key, id, context.now)?, source))
    }
}

fn outcome(context: &Context, op: Op, hits: &[Hit], now: Micros) -> Result<Outcome> {
    let outcome = source(context).and_then(|source| {
        let fallback = if source == Source::Fallback { every(hits) } else { 0 };
        let outcome = Outcome { fallback, ..counters::apply(&context.memory, op, hits, now)? };
        match (&context.memory.view.fault, op) {
            // These are meant to last, and a stand-in does not.
            (Some(fault), Op::Block(_) | Op::Reset) => Err(fault.clone()),
            _ => Ok(outcome),
        }
    });
    outcome.or_else(|error| context.outcome_after(error, op, hits))
}

/// Memory that stands in for the store's own is its fallback, which only `local` asks for.
#[inline]
fn source(context: &Context) -> Result<Source> {
    let Some(fault) = &context.memory.view.fault else { return Ok(Source::Store) };
    context.memory.segment().stats().count(Event::Error, 1);
    let is_covered = context.on_failure == OnFailure::Local && needs_stand_in(fault);
    if is_covered { Ok(Source::Fallback) } else { Err(fault.clone()) }
}
