//! A request that matched rules: what they need to know of it, and what it owes under them.

use std::rc::Rc;

use ipnet::IpNet;

use super::address;
use super::body;
use super::charge::{Charge, Kind};
use super::compile::optional_limit;
use super::key::{self, Identity};
use super::router::{Matches, Placeholder};
use super::rule::{Bucket, Cost, Limits, Part, Question, Rule, RuleSet};
use super::value::{Value, within};
use crate::error::{Result, quoted};
use crate::limit::Limit;
use crate::time::Micros;

pub struct Request {
    pub rules: Rc<RuleSet>,
    pub matches: Matches,
    /// From [`key::instance_prefix`].
    pub prefix: String,
    /// For rules that set none.
    pub max_wait: Micros,
    pub facts: Facts,
}

/// A bucket that needs a callable is left out if there is no answer from it.
#[derive(Default)]
pub struct Facts {
    pub source: Source,
    pub address: Option<IpNet>,
    /// The address seems to be a proxy's, and it is time to say so.
    pub is_proxy_warning_due: bool,
    pub identity: Option<Identity>,
    pub plan: Option<Vec<u8>>,
    /// From [`RuleSet::params`].
    pub params: Vec<(Placeholder, Vec<u8>)>,
    pub answers: Vec<(Question, Value)>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Source {
    #[default]
    Http,
    /// An access log. Permits are left out, and so is whatever needs a value that it lacks.
    Log,
    /// A client named outside HTTP. Buckets by address are left out if none is given.
    Name,
}

impl Request {
    pub fn rules(&self) -> impl Iterator<Item = &Rule> {
        self.rules.get(&self.matches)
    }

    /// Whether it has no questions, and leaves nothing to log or to finish.
    pub fn is_plain(&self) -> bool {
        !self.facts.is_proxy_warning_due && self.rules().all(Rule::is_plain)
    }

    /// What its rules need to know beyond the client and the plan, each once.
    pub fn questions(&self) -> Vec<Question> {
        let mut questions = Vec::new();
        for question in self.rules().flat_map(|rule| &rule.questions) {
            if !questions.contains(question) {
                questions.push(question.clone());
            }
        }
        questions
    }

    /// Answers the questions about the query from its text, read with PHP's default settings.
    pub fn read_query(&mut self, query: &[u8]) {
        for question in self.questions() {
            let Question::Query(name) = &question else { continue };
            let value = body::in_query(query, name).unwrap_or(Value::Null);
            self.facts.answers.push((question, value));
        }
    }

    /// One for each limit, shadow and permit in each bucket of each rule, and one for a priority.
    pub fn charges(&self) -> Result<Vec<Charge>> {
        let mut charges = Vec::with_capacity(self.matches.len());
        for rule in self.rules() {
            let added = self.add_charges(rule, &mut charges);
            added.or_else(|cause| within(format_args!("rule {}", quoted(&rule.id)), Err(cause)))?;
        }
        if let Some(priority) = self.rules.priority(&self.matches, self.facts.plan.as_deref())
            && self.facts.source == Source::Http
        {
            let mut client = String::new();
            self.facts.push_part(&mut client, &Part::Client)?;
            charges.push(Charge::for_worker(client.into_bytes(), priority));
        }
        Ok(charges)
    }

    fn add_charges(&self, rule: &Rule, charges: &mut Vec<Charge>) -> Result<()> {
        let Some(cost) = self.facts.cost(&rule.cost)? else { return Ok(()) };
        let shadow = self.facts.limit(&rule.shadow)?;
        for bucket in &rule.buckets {
            let mut add = |variant, kind| -> Result<()> {
                let Some(key) = self.key(rule, variant, bucket)? else { return Ok(()) };
                charges.push(Charge {
                    key: key.into_bytes(),
                    kind,
                    cost,
                    is_cost_body_size: matches!(rule.cost, Cost::Asked(Question::BodySize)),
                    max_wait: rule.max_wait.unwrap_or(self.max_wait),
                    on_failure: rule.on_failure,
                    refund_when: rule.refund_when.clone(),
                });
                Ok(())
            };
            if let Some(limit) = self.facts.limit(&bucket.limits)? {
                add("", Kind::Limit(limit))?;
            }
            if let Some(limit) = &shadow {
                add("#shadow", Kind::Shadow(limit.clone()))?;
            }
            if let Some(concurrency) = rule.concurrency.filter(|_| self.facts.source != Source::Log) {
                add("#concurrency", Kind::Permit(concurrency))?;
            }
        }
        Ok(())
    }

    fn key(&self, rule: &Rule, variant: &str, bucket: &Bucket) -> Result<Option<String>> {
        let mut key = String::with_capacity(128) + &self.prefix + &rule.id + variant;
        for (index, part) in bucket.parts.iter().enumerate() {
            key.push(if index == 0 { '|' } else { '+' });
            if !self.facts.push_part(&mut key, part)? {
                return Ok(None);
            }
        }
        Ok(Some(key))
    }
}

impl Facts {
    fn get(&self, question: &Question) -> Option<&Value> {
        self.answers.iter().find(|(asked, _)| asked == question).map(|(_, answer)| answer)
    }

    fn cost(&self, cost: &Cost) -> Result<Option<i64>> {
        let answer = match cost {
            Cost::Fixed(cost) => return Ok(Some(*cost)),
            Cost::Asked(_) if self.source == Source::Log => return Ok(None),
            Cost::Asked(question) => self.get(question).unwrap_or(&Value::Int(1)),
        };
        match answer.whole_number() {
            Some(cost @ 0..) => Ok(Some(cost)),
            _ => Err(answer.refusal("the cost callable to return a whole number from 0")),
        }
    }

    fn limit(&self, limits: &Option<Limits>) -> Result<Option<Limit>> {
        match limits {
            None => Ok(None),
            Some(Limits::Fixed(limit)) => Ok(Some(limit.clone())),
            Some(Limits::ByPlan(limits)) => Ok(limits.get(self.plan.as_deref()).clone()),
            Some(Limits::Asked { question, window }) => within(
                "the limit callable",
                optional_limit(self.get(question).unwrap_or(&Value::Null), *window),
            ),
        }
    }

    /// False if the part cannot be known.
    fn push_part(&self, key: &mut String, part: &Part) -> Result<bool> {
        match (part, &self.identity) {
            (Part::Client, Some(identity)) => key.push_str(identity.as_str()),
            (Part::Client, None) => self.push_address(key, "ip:"),
            (Part::Address | Part::Network, _) if self.address.is_none() && self.source == Source::Name => {
                return Ok(false);
            }
            // Not `ip:`, or signed-in users would use up the `client` bucket of anonymous neighbours.
            (Part::Address, _) => self.push_address(key, "from:"),
            (Part::Global, _) => key.push_str("global"),
            (Part::Network, _) => {
                key.push_str("network:");
                key.push_str(&self.address.map_or("unknown".into(), |it| address::site(it).to_string()));
            }
            (Part::Param { label, place }, _) => {
                let Some((_, value)) = self.params.iter().find(|(at, _)| at == place) else {
                    return Ok(false);
                };
                key.push_str(label);
                key::push_id(key, value);
            }
            (Part::Sent { question, .. }, _)
                if self.source == Source::Log && self.get(question).is_none() =>
            {
                return Ok(false);
            }
            (Part::Sent { label, question }, identity) => {
                key.push_str(label);
                match (self.get(question).and_then(|value| sent_text(question, value)), identity) {
                    (Some(text), _) => key::push_hash(key, &text),
                    (None, Some(identity)) if self.address.is_none() => key.push_str(identity.as_str()),
                    (None, _) => self.push_address(key, "ip:"),
                }
            }
            (Part::Asked { label, question }, _) => {
                let Some(answer) = self.get(question) else { return Ok(false) };
                key.push_str(label);
                match (answer, answer.bytes()) {
                    (Value::Null, _) | (_, Some([])) => self.push_address(key, "ip:"),
                    (_, Some(bytes)) => key::push_hash(key, bytes),
                    (Value::Int(number), _) => key::push_hash(key, number.to_string().as_bytes()),
                    _ => return Err(answer.refusal("the by callable to return text, an int or null")),
                }
            }
        }
        Ok(true)
    }

    fn push_address(&self, key: &mut String, label: &str) {
        key.push_str(label);
        key::push_address(key, self.address);
    }
}

/// Only a body's field is folded, since the others hold tokens, whose letter case matters.
///
/// A JSON number counts as its digits, since the app would take either for the same account or phone.
fn sent_text(question: &Question, value: &Value) -> Option<Vec<u8>> {
    let text = match (question, value) {
        (_, Value::Int(number)) => number.to_string().into(),
        (_, Value::Float(number)) => number.to_string().into(),
        (Question::Input(_), Value::Text(text)) => key::normal_input(text).into(),
        (Question::Input(_), _) => return None,
        _ => value.bytes()?.trim_ascii().to_vec(),
    };
    Some(text).filter(|text: &Vec<u8>| !text.is_empty())
}
