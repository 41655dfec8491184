//! Limits: what they may hold, and which counter each one reads.

mod parse;
mod text;
mod units;

use std::fmt;
use std::ops::Deref;
use std::rc::Rc;

use siphasher::sip128::SipHasher13;

pub use self::text::{check_count, check_span};
pub use crate::algorithm::{Algorithm, MAX_COUNT, MAX_PERIOD, Spec};
pub use crate::calendar::Calendar;
use crate::error::{Error, Result};
use crate::time::Micros;

/// The most policies in one call.
pub const MAX_POLICIES: usize = 32;

/// One policy or several, all or nothing. Immutable, and cheap to clone.
#[derive(Clone, Debug)]
pub struct Limit(Rc<Parts>);

#[derive(Debug)]
struct Parts {
    policies: Vec<Policy>,
    text: String,
}

/// A checked [`Spec`], with what the stores need worked out once.
#[derive(Debug)]
pub struct Policy {
    spec: Spec,
    /// What `violated()` shows: the name, or else the text.
    pub label: String,
    /// Tells this counter from the key's others. It is part of the stored format.
    pub counter: String,
    pub counter_hash: u128,
    /// Differs between any two policies that could decide differently.
    pub fingerprint: u128,
    /// One unit as a share of the capacity, where the whole is 2^64.
    pub unit_share: u64,
    /// Another policy of the same limit charges this counter; this one only checks it.
    pub follows: bool,
}

impl Deref for Policy {
    type Target = Spec;

    fn deref(&self) -> &Spec {
        &self.spec
    }
}

impl Limit {
    pub fn new(specs: Vec<Spec>) -> Result<Self> {
        check_policy_count(specs.len())?;
        specs.iter().try_for_each(Spec::check)?;
        let texts: Vec<String> = specs.iter().map(Spec::to_string).collect();
        let text = texts.join("; ");
        let mut policies: Vec<Policy> = specs.into_iter().zip(texts).map(Policy::new).collect();
        // Policies that name one counter but drain or expire differently cannot share a state. The one
        // that remembers longest keeps the counter, and each other pace has one beside it.
        let paces: Vec<Option<String>> = (0..policies.len())
            .map(|index| {
                Some(policies[index].pace()).filter(|pace| *pace != policies[leader(&policies, index)].pace())
            })
            .collect();
        for (policy, pace) in policies.iter_mut().zip(paces) {
            policy.counter.extend(pace.map(|pace| format!("@{pace}")));
            policy.counter_hash = hash(policy.counter.as_bytes());
        }
        (0..policies.len()).for_each(|index| policies[index].follows = leader(&policies, index) != index);
        Ok(Self(Rc::new(Parts { policies, text })))
    }

    pub fn parse(text: &[u8]) -> Result<Self> {
        parse::specs(text).and_then(Self::new).map_err(|cause| parse::refusal(text, &cause))
    }

    pub fn all(limits: &[Self]) -> Result<Self> {
        check_policy_count(limits.iter().map(|limit| limit.policies().len()).sum())?;
        Self::new(limits.iter().flat_map(Self::specs).collect())
    }

    pub fn with_penalty(&self, penalty: Micros) -> Result<Self> {
        check_span("a penalty", penalty)?;
        Self::new(self.specs().map(|spec| Spec { penalty, ..spec }).collect())
    }

    pub fn named(&self, name: &str) -> Result<Self> {
        if self.policies().len() > 1 {
            return Err(Error::Value("a name belongs to one limit: name each before joining them".into()));
        }
        Self::new(self.specs().map(|spec| Spec { name: Some(name.into()), ..spec }).collect())
    }

    #[inline]
    pub fn policies(&self) -> &[Policy] {
        &self.0.policies
    }

    /// Text that parses back to the same limit.
    pub fn text(&self) -> &str {
        &self.0.text
    }

    fn specs(&self) -> impl Iterator<Item = Spec> {
        self.policies().iter().map(|policy| policy.spec.clone())
    }
}

impl Policy {
    fn new((spec, text): (Spec, String)) -> Self {
        let counter = spec.counter();
        Self {
            counter_hash: 0,
            fingerprint: hash(text.as_bytes()),
            label: spec.name.clone().unwrap_or(text),
            counter,
            unit_share: u64::MAX / spec.capacity.max(1) as u64,
            follows: false,
            spec,
        }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.text())
    }
}

/// Of the policies on the same counter as that one, the one that charges it.
fn leader(policies: &[Policy], index: usize) -> usize {
    let sharers =
        (0..policies.len()).rev().filter(|&other| policies[other].counter == policies[index].counter);
    sharers.max_by(|&a, &b| policies[a].compare_memory(&policies[b])).unwrap_or(index)
}

/// Unkeyed, so only for text that the programmer chooses. It is part of the shared-memory format.
pub fn hash(text: &[u8]) -> u128 {
    SipHasher13::new().hash(text).as_u128()
}

pub fn check_policy_count(count: usize) -> Result<()> {
    match count {
        1..=MAX_POLICIES => Ok(()),
        0 => Err(Error::Value("no limit is given".into())),
        _ => Err(Error::Value(format!("a call has at most {MAX_POLICIES} limits, not {count}"))),
    }
}
