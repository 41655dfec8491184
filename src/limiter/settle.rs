//! Correcting a charge once its real cost is known.

use smallvec::SmallVec;

use super::{Limiter, check_cost};
use crate::algorithm::MAX_USAGE;
use crate::decision::Decision;
use crate::decision::{Hit, Op};
use crate::error::{Error, Result};

impl Limiter {
    /// Settles the keys for which `actual` gives a cost, in the store that charged each.
    ///
    /// An outage spends the one chance too: the correction may have arrived, and a second refund
    /// would admit more than the limit.
    pub fn settle(&self, decision: &Decision, actual: impl Fn(&[u8]) -> Option<i64>) -> Result<bool> {
        decision.hits().filter_map(|hit| actual(hit.key)).try_for_each(check_cost)?;
        let Some(receipt) = decision.take_receipt() else { return Ok(false) };
        let hits: SmallVec<[Hit; 2]> = decision.hits().collect();
        let (mut in_memory, mut in_redis) = (SmallVec::<[Hit; 2]>::new(), SmallVec::<[Hit; 2]>::new());
        let mut is_whole = true;
        for (index, (hit, readings)) in receipt.by_hit(&hits).enumerate() {
            let Some(amount) = actual(hit.key).map(|cost| cost.min(MAX_USAGE) - hit.cost) else { continue };
            match (
                receipt.unanswered >> index & 1 == 1,
                self.remote.is_none() || receipt.local >> index & 1 == 1,
            ) {
                (true, _) => is_whole = false,
                _ if amount == 0 => {}
                (_, true) => in_memory.push(hit.corrected(amount, readings)),
                (_, false) => in_redis.push(hit.corrected(amount, readings)),
            }
        }
        match self.correct(&in_memory, &in_redis) {
            Err(Error::Outage(_)) => Ok(false),
            result => Ok(result? && is_whole),
        }
    }

    fn correct(&self, in_memory: &[Hit], in_redis: &[Hit]) -> Result<bool> {
        let (local, started) = self.begin()?;
        if let Some(mut trip) = self.trip(&local, started).filter(|_| !in_redis.is_empty()) {
            trip.correct(in_redis)?;
        }
        Ok(in_memory.is_empty() || local.apply(Op::Adjust, in_memory, self.clock.now()?)?.unanswered == 0)
    }
}
