//! What one client's request asks of the limiter.

use std::rc::Rc;

use ipnet::IpNet;
use smallvec::SmallVec;

use super::compile::optional_limit;
use super::key::{self, Identity};
use super::router::Matches;
use super::rule::{
    Bucket, Concurrency, Cost, Limits, Needs, OnFailure, Part, Question, Rule, RuleSet, has_queue,
};
use super::value::{Value, within};
use crate::error::{Result, quoted};
use crate::limit::Limit;

const DEFAULT_MAX_WAIT: f64 = 1.0;

/// A request: the rules that it matched, and what is known of its sender.
pub struct Visit {
    rules: Rc<RuleSet>,
    matches: Matches,
    prefix: String,
    pub needs: Needs,
    pub address: Option<IpNet>,
    pub identity: Option<Identity>,
    pub plan: Option<Vec<u8>>,
    pub answers: Answers,
    /// Seconds.
    pub default_max_wait: f64,
}

pub enum Answers {
    /// One for each of [`Visit::questions`].
    Request(Vec<Value>),
    /// Outside HTTP there are only body fields. Buckets that need a callable or a missing address are left out.
    Fields(Vec<(String, Value)>),
}

pub struct Charge<'a> {
    pub rule: &'a Rule,
    pub key: String,
    pub cost: i64,
    pub kind: Kind,
}

pub enum Kind {
    Limit(Limit),
    Shadow(Limit),
    Permit(Concurrency),
}

/// The enforced limits as one call.
#[derive(Default)]
pub struct Bill {
    /// Rules that share a key share an item.
    pub items: SmallVec<[Item; 2]>,
    /// The least of the queues' `maxWait`.
    pub max_wait: Option<f64>,
    /// One rule's `deny`, or every rule's `allow`, so that a narrow rule cannot open a wide one.
    pub on_failure: Option<OnFailure>,
}

pub struct Item {
    pub key: String,
    pub limit: Limit,
    pub cost: i64,
}

impl Visit {
    /// `prefix` is from [`key::instance_prefix`].
    #[inline]
    pub fn new(rules: Rc<RuleSet>, matches: Matches, prefix: String) -> Self {
        Self {
            needs: rules.get(&matches).fold(Needs::empty(), |needs, rule| needs | rule.needs),
            rules,
            matches,
            prefix,
            address: None,
            identity: None,
            plan: None,
            answers: Answers::Request(Vec::new()),
            default_max_wait: DEFAULT_MAX_WAIT,
        }
    }

    pub fn questions(&self) -> impl Iterator<Item = &Question> {
        self.rules.get(&self.matches).flat_map(|rule| &rule.questions)
    }

    /// Every bucket of every rule.
    pub fn charges(&self) -> Result<Vec<Charge<'_>>> {
        let mut charges = Vec::new();
        self.each_charge(|charge| {
            charges.push(charge);
            Ok(())
        })?;
        Ok(charges)
    }

    pub fn bill(&self) -> Result<Bill> {
        let mut bill = Bill { on_failure: Some(OnFailure::Allow), ..Bill::default() };
        self.each_charge(|Charge { rule, key, cost, kind }| {
            let Kind::Limit(limit) = kind else { return Ok(()) };
            if let Some(seconds) = self.max_wait(rule, &limit) {
                bill.max_wait = Some(bill.max_wait.map_or(seconds, |least| least.min(seconds)));
            }
            if bill.on_failure != Some(OnFailure::Deny) && rule.on_failure != Some(OnFailure::Allow) {
                bill.on_failure = rule.on_failure;
            }
            match bill.items.iter_mut().find(|item| item.key == key) {
                Some(item) => {
                    (item.limit, item.cost) = (Limit::all(&[item.limit.clone(), limit])?, item.cost.max(cost))
                }
                None => bill.items.push(Item { key, limit, cost }),
            }
            Ok(())
        })?;
        Ok(bill)
    }

    /// How long a limit may hold the request, in seconds. Only a queue holds one: a token bucket denies.
    pub fn max_wait(&self, rule: &Rule, limit: &Limit) -> Option<f64> {
        has_queue(limit).then(|| rule.max_wait.unwrap_or(self.default_max_wait))
    }

    fn each_charge<'a>(&'a self, mut take: impl FnMut(Charge<'a>) -> Result<()>) -> Result<()> {
        let mut first_question = 0;
        for rule in self.rules.get(&self.matches) {
            let charged = RuleVisit { visit: self, rule, first_question }.each_charge(&mut take);
            charged.or_else(|cause| within(format_args!("rule {}", quoted(&rule.id)), Err(cause)))?;
            first_question += rule.questions.len();
        }
        Ok(())
    }
}

struct RuleVisit<'a> {
    visit: &'a Visit,
    rule: &'a Rule,
    first_question: usize,
}

impl<'a> RuleVisit<'a> {
    fn each_charge(&self, take: &mut impl FnMut(Charge<'a>) -> Result<()>) -> Result<()> {
        let rule = self.rule;
        let cost = self.cost()?;
        let shadow = self.limit(&rule.shadow)?;
        for bucket in &rule.buckets {
            let mut charge = |variant, kind| match self.key(bucket, variant)? {
                Some(key) => take(Charge { rule, key, cost, kind }),
                None => Ok(()),
            };
            if let Some(limit) = self.limit(&bucket.limits)? {
                charge("", Kind::Limit(limit))?;
            }
            if let Some(limit) = &shadow {
                charge("#shadow", Kind::Shadow(limit.clone()))?;
            }
            if let Some(concurrency) = rule.concurrency {
                charge("#concurrency", Kind::Permit(concurrency))?;
            }
        }
        Ok(())
    }

    fn answer(&self, question: usize) -> Option<&'a Value> {
        match (&self.visit.answers, &self.rule.questions[question]) {
            (Answers::Request(answers), _) => answers.get(self.first_question + question),
            (Answers::Fields(fields), Question::Input(name)) => {
                fields.iter().find(|(field, _)| field == name).map(|(_, value)| value)
            }
            (Answers::Fields(_), _) => None,
        }
    }

    fn cost(&self) -> Result<i64> {
        match self.rule.cost {
            Cost::Fixed(cost) => Ok(cost),
            Cost::Asked(question) => self.answer(question).map_or(Ok(1), |answer| {
                let cost = answer.whole_number().filter(|cost| *cost >= 0);
                cost.ok_or_else(|| answer.refusal("the cost callable to return a whole number from 0"))
            }),
        }
    }

    fn limit(&self, limits: &Option<Limits>) -> Result<Option<Limit>> {
        match limits {
            None => Ok(None),
            Some(Limits::Fixed(limit)) => Ok(Some(limit.clone())),
            Some(Limits::ByPlan { plans, default }) => {
                Ok(self.visit.plan.as_deref().and_then(|plan| plans.get(plan)).unwrap_or(default).clone())
            }
            Some(Limits::Asked { question, window_seconds }) => {
                let answer = self.answer(*question).unwrap_or(&Value::Null);
                within("the limit callable", optional_limit(answer, *window_seconds))
            }
        }
    }

    fn key(&self, bucket: &Bucket, variant: &str) -> Result<Option<String>> {
        let mut key = String::with_capacity(128);
        key.extend([&self.visit.prefix, &self.rule.id, variant]);
        for (index, part) in bucket.parts.iter().enumerate() {
            key.push(if index == 0 { '|' } else { '+' });
            if !self.push_part(&mut key, part)? {
                return Ok(None);
            }
        }
        Ok(Some(key))
    }

    /// False if the part cannot be known.
    fn push_part(&self, key: &mut String, part: &Part) -> Result<bool> {
        let Visit { address, identity, answers, .. } = self.visit;
        match (part, identity) {
            (Part::Client, Some(identity)) => key.push_str(identity.as_str()),
            (Part::Client, None) => self.push_address(key, "ip:"),
            (Part::Address, _) if address.is_none() && matches!(answers, Answers::Fields(_)) => {
                return Ok(false);
            }
            // Not `ip:`, or signed-in users would use up the `client` bucket of anonymous neighbours.
            (Part::Address, _) => self.push_address(key, "from:"),
            (Part::Global, _) => key.push_str("global"),
            (Part::Input(name, question), _) => {
                key.extend(["input:", name, "="]);
                match (self.answer(*question).and_then(input_text), identity) {
                    (Some(text), _) => key::push_hash(key, text.as_bytes()),
                    (None, Some(identity)) if address.is_none() => key.push_str(identity.as_str()),
                    (None, _) => self.push_address(key, "ip:"),
                }
            }
            (Part::Asked { question, place }, _) => {
                key.push_str("by:");
                if *place > 0 {
                    key.extend([itoa::Buffer::new().format(place + 1), "="]);
                }
                match self.answer(*question) {
                    None => return Ok(false),
                    Some(Value::Null) => self.push_address(key, "ip:"),
                    Some(Value::Text(text)) if text.is_empty() => self.push_address(key, "ip:"),
                    Some(Value::Text(text)) => key::push_hash(key, text.as_bytes()),
                    Some(Value::Bytes(bytes)) => key::push_hash(key, bytes),
                    Some(Value::Int(number)) => key::push_hash(key, number.to_string().as_bytes()),
                    Some(other) => {
                        return Err(other.refusal("the by callable to return text, an int or null"));
                    }
                }
            }
        }
        Ok(true)
    }

    fn push_address(&self, key: &mut String, label: &str) {
        key.push_str(label);
        key::push_address(key, self.visit.address);
    }
}

/// A JSON number counts as its digits, since the app would take either for the same account or phone.
fn input_text(value: &Value) -> Option<String> {
    match value {
        Value::Text(text) => Some(key::normal_input(text)).filter(|text| !text.is_empty()),
        Value::Int(number) => Some(number.to_string()),
        Value::Float(number) => Some(number.to_string()),
        _ => None,
    }
}
