//! What a request owes to one bucket of one rule.

use std::rc::Rc;

use smallvec::SmallVec;

use super::rule::{Concurrency, RefundWhen};
use crate::dsn::OnFailure;
use crate::error::Result;
use crate::limit::{Algorithm, Limit};
use crate::overload::Priority;
use crate::time::Micros;

pub struct Charge {
    pub key: Vec<u8>,
    pub kind: Kind,
    pub cost: i64,
    pub is_cost_body_size: bool,
    pub max_wait: Micros,
    pub on_failure: Option<OnFailure>,
    pub refund_when: Option<Rc<RefundWhen>>,
}

pub enum Kind {
    Limit(Limit),
    Shadow(Limit),
    Permit(Concurrency),
    /// A worker, which is refused under overload. The key is the client.
    Worker(Priority),
}

impl Charge {
    pub fn for_worker(client: Vec<u8>, priority: Priority) -> Self {
        Self {
            key: client,
            kind: Kind::Worker(priority),
            cost: 1,
            is_cost_body_size: false,
            max_wait: 0,
            on_failure: None,
            refund_when: None,
        }
    }

    /// How long it may hold the request. Only a queue holds one: a token bucket denies.
    pub fn longest_wait(&self) -> Option<Micros> {
        let (Kind::Limit(limit) | Kind::Shadow(limit)) = &self.kind else { return None };
        limit.policies().iter().any(|policy| policy.algorithm == Algorithm::Queue).then_some(self.max_wait)
    }
}

/// A key, a limit and a cost for each key that is enforced.
pub type Enforced<'a> = SmallVec<[(&'a [u8], Limit, i64); 2]>;

/// Rules that share a key make one hit, with all of their limits.
pub fn enforced(charges: &[Charge]) -> Result<Enforced<'_>> {
    let mut hits = Enforced::new();
    for charge in charges {
        let Kind::Limit(limit) = &charge.kind else { continue };
        match hits.iter_mut().find(|(key, ..)| *key == charge.key) {
            Some((_, joined, cost)) => {
                *joined = Limit::all(&[joined.clone(), limit.clone()])?;
                *cost = charge.cost.max(*cost);
            }
            None => hits.push((&charge.key, limit.clone(), charge.cost)),
        }
    }
    Ok(hits)
}
