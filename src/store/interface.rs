//! The one seam between the verbs and where counters live.

use super::host::ServerReport;
use super::shm::Namespace;
use crate::decision::{Decision, Hit, LineOp, Op, Outcome, PermitOp, Source, counters};
use crate::dsn::OnFailure;
use crate::error::{Error, Result};
use crate::limit::Policy;
use crate::time::{Clock, Micros};

/// An outage is an error only where `on_failure` makes it one.
pub trait Store {
    /// Applies the operation to every counter of the hits or to none, and fills a blank decision.
    fn apply(&self, context: &Context, op: Op, hits: &[Hit], decision: &mut Decision) -> Result<()>;

    /// Charges each hit on its own, and gives `each` the outcomes in order. The hits have one limit and cost.
    fn apply_each(&self, context: &Context, hits: &[Hit], each: &mut dyn FnMut(&Hit, Outcome)) -> Result<()>;

    /// Corrects charges where they were made. Any outage is an error, since nothing else has them.
    fn settle(&self, context: &Context, source: Source, corrections: &[Hit]) -> Result<()>;

    /// Whether the permit was acquired, renewed or released, and who says so. `source` is who gave it, or
    /// [`Source::Store`] for a new one. An outage is an error unless a fallback answers.
    fn permit(
        &self,
        context: &Context,
        source: Source,
        op: PermitOp,
        key: &[u8],
        id: i64,
    ) -> Result<(bool, Source)>;

    /// How many waiters are ahead in the line for that counter.
    fn line(&self, context: &Context, op: LineOp, key: &[u8], policy: &Policy) -> Result<i64>;

    /// What the store's servers say of themselves.
    fn inspect(&self) -> Result<Vec<ServerReport>> {
        Ok(Vec::new())
    }

    fn is_redis(&self) -> bool {
        false
    }
}

/// What a store is lent for one call.
pub struct Context<'a> {
    pub memory: Namespace,
    pub clock: &'a Clock,
    /// Unix time at the start of the call.
    pub now: Micros,
    pub on_failure: OnFailure,
}

impl Context<'_> {
    /// Whether to go ahead after `error`. By now `local` has no fallback left, and so denies.
    pub fn allows_after(&self, error: Error) -> Result<bool> {
        match error {
            Error::Outage(_) if self.on_failure != OnFailure::Throw => {
                Ok(self.on_failure == OnFailure::Allow)
            }
            _ => Err(error),
        }
    }

    /// What `on_failure` makes of a call that no counter can decide.
    #[cold]
    pub fn outcome_after(&self, error: Error, op: Op, hits: &[Hit]) -> Result<Outcome> {
        if matches!(op, Op::Block(_) | Op::Reset) {
            return Err(error);
        }
        let could_fit = op == Op::Adjust || counters(hits).all(|(hit, policy)| policy.can_ever_fit(hit.cost));
        Ok(Outcome::unanswered(hits, self.now, self.allows_after(error)? && could_fit))
    }
}
