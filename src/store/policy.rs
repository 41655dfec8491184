//! `on_failure`, for a call that no counter can decide.

use crate::decision::{Hit, Op, Outcome, could_fit};
use crate::dsn::OnFailure;
use crate::error::{Error, Result};
use crate::time::Micros;

impl OnFailure {
    /// Whether to go ahead after `error`. By now `local` has no fallback left, and so denies.
    pub fn allows(self, error: Error) -> Result<bool> {
        match error {
            Error::Outage(_) if self != Self::Throw => Ok(self == Self::Allow),
            _ => Err(error),
        }
    }

    #[cold]
    pub fn decide(self, error: Error, op: Op, hits: &[Hit], now: Micros) -> Result<Outcome> {
        if matches!(op, Op::Block(_) | Op::Reset) {
            return Err(error);
        }
        let admitted = self.allows(error)? && (op == Op::Adjust || could_fit(hits));
        Ok(Outcome::unanswered(hits, now, admitted))
    }
}
