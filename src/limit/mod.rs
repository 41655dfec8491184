//! Limits: what they may hold, and which counter each one reads.

mod calendar;
mod parse;
mod spec;
mod units;

use std::fmt;
use std::ops::Deref;
use std::rc::Rc;

use siphasher::sip128::SipHasher13;

pub use calendar::Calendar;
pub use spec::{Algorithm, MAX_COUNT, MAX_PERIOD, Spec, check_count, check_span};

use crate::error::{Error, Result};
use crate::time::Micros;

/// The most limits in one call.
pub const MAX_RULES: usize = 32;

/// One limit or several, all or nothing. Immutable, and cheap to clone.
#[derive(Clone, Debug)]
pub struct Limit(Rc<Parts>);

#[derive(Debug)]
struct Parts {
    rules: Vec<Rule>,
    text: String,
}

/// A checked [`Spec`], with what the stores need worked out once.
#[derive(Debug)]
pub struct Rule {
    spec: Spec,
    /// What `violated()` shows: the name, or else the text.
    pub label: String,
    /// Tells this counter from the key's others. It is part of the stored format.
    pub counter: String,
    pub counter_hash: u128,
    /// Differs between any two rules that could decide differently.
    pub fingerprint: u128,
    /// One unit as a share of the capacity, where the whole is 2^64.
    pub unit_share: u64,
    /// Another rule of the same limit charges this counter; this one only checks it.
    pub follows: bool,
}

impl Deref for Rule {
    type Target = Spec;

    fn deref(&self) -> &Spec {
        &self.spec
    }
}

impl Limit {
    pub fn new(specs: Vec<Spec>) -> Result<Self> {
        check_rule_count(specs.len())?;
        specs.iter().try_for_each(Spec::check)?;
        let texts: Vec<String> = specs.iter().map(Spec::to_string).collect();
        let text = texts.join("; ");
        let mut rules: Vec<Rule> = specs.into_iter().zip(texts).map(Rule::new).collect();
        // Rules that name one counter but drain or expire differently cannot share a state. The one
        // that remembers longest keeps the counter, and each other pace has one beside it.
        let paces: Vec<Option<String>> = (0..rules.len())
            .map(|index| {
                Some(rules[index].pace()).filter(|pace| *pace != rules[leader(&rules, index)].pace())
            })
            .collect();
        for (rule, pace) in rules.iter_mut().zip(paces) {
            rule.counter.extend(pace.map(|pace| format!("@{pace}")));
            rule.counter_hash = hash(rule.counter.as_bytes());
        }
        (0..rules.len()).for_each(|index| rules[index].follows = leader(&rules, index) != index);
        Ok(Self(Rc::new(Parts { rules, text })))
    }

    pub fn parse(text: &[u8]) -> Result<Self> {
        parse::specs(text).and_then(Self::new).map_err(|cause| parse::refusal(text, &cause))
    }

    pub fn all(limits: &[Self]) -> Result<Self> {
        check_rule_count(limits.iter().map(|limit| limit.rules().len()).sum())?;
        Self::new(limits.iter().flat_map(Self::specs).collect())
    }

    pub fn with_penalty(&self, penalty: Micros) -> Result<Self> {
        check_span("a penalty", penalty)?;
        Self::new(self.specs().map(|spec| Spec { penalty, ..spec }).collect())
    }

    pub fn named(&self, name: &str) -> Result<Self> {
        if self.rules().len() > 1 {
            return Err(Error::Value("a name belongs to one limit: name each before joining them".into()));
        }
        Self::new(self.specs().map(|spec| Spec { name: Some(name.into()), ..spec }).collect())
    }

    #[inline]
    pub fn rules(&self) -> &[Rule] {
        &self.0.rules
    }

    /// Text that parses back to the same limit.
    pub fn text(&self) -> &str {
        &self.0.text
    }

    fn specs(&self) -> impl Iterator<Item = Spec> {
        self.rules().iter().map(|rule| rule.spec.clone())
    }
}

impl Rule {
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

/// Of the rules on the same counter as that one, the one that charges it.
fn leader(rules: &[Rule], index: usize) -> usize {
    let sharers = (0..rules.len()).rev().filter(|&other| rules[other].counter == rules[index].counter);
    sharers.max_by(|&a, &b| rules[a].compare_memory(&rules[b])).unwrap_or(index)
}

/// Unkeyed, so only for text that the programmer chooses. It is part of the shared-memory format.
pub fn hash(text: &[u8]) -> u128 {
    SipHasher13::new().hash(text).as_u128()
}

pub fn check_rule_count(count: usize) -> Result<()> {
    match count {
        1..=MAX_RULES => Ok(()),
        0 => Err(Error::Value("no limit is given".into())),
        _ => Err(Error::Value(format!("a call has at most {MAX_RULES} limits, not {count}"))),
    }
}
