//! Checks rules and turns them into a [`RuleSet`].

use std::rc::Rc;

use foldhash::HashMap;

use super::key::escape;
use super::options;
use super::pattern::Pattern;
use super::router::Placeholder;
use super::rule::{
    Bucket, ByPlan, CallablePath, Concurrency, Cost, Limits, Part, Question, RefundWhen, Rule, RuleSet,
};
use super::value::{Value, within};
use crate::dsn::OnFailure;
use crate::error::{Error, Result, quoted};
use crate::limit::{Algorithm, Limit, MAX_COUNT, MAX_PERIOD, MAX_POLICIES, Spec};
use crate::overload::Priority;
use crate::time::{MINUTE, Micros, from_seconds, to_seconds};

const DEFAULT_TTL: Micros = MINUTE;
const PARTS: &str =
    "client, ip, network, global, input:NAME, param:NAME, header:NAME, cookie:NAME or query:NAME";

/// Whether a text or a list is the name of one of the app's functions or static methods.
pub type NamesCallable = fn(&Value) -> bool;

impl RuleSet {
    /// `rules` is a map from patterns to rules, or one limit for everything.
    pub fn compile(rules: &Value, names_callable: NamesCallable) -> Result<Self> {
        let mut compiler = Compiler { set: Self::default(), cost_by_id: HashMap::default(), names_callable };
        match rules {
            Value::Map(entries) => {
                for (pattern, rule) in entries {
                    within(format_args!("rule {}", quoted(pattern)), compiler.add_pattern(pattern, rule))?;
                }
            }
            Value::List(items) if items.is_empty() => {}
            Value::Text(text) => {
                let id = Limit::parse(text.as_bytes())?.to_string();
                let number = compiler.add_rule(&id, None, rules, Vec::new())?;
                compiler.set.defaults.push(number);
            }
            _ => return Err(rules.refusal("rules as a map from patterns to limits, or one limit")),
        }
        compiler.set.check_overlaps()?;
        Ok(compiler.set)
    }

    /// All of a request's limits go to the store in one call, which takes only so many.
    fn check_overlaps(&self) -> Result<()> {
        let count = |numbers: &[usize]| self.get(numbers).map(Rule::policy_count).sum::<usize>();
        let is_too_many = |numbers: &[usize]| {
            count(numbers) > MAX_POLICIES && numbers.iter().all(|&at| self.rules[at].is_some())
        };
        let defaults = is_too_many(&self.defaults).then(|| self.defaults.clone());
        let Some(mut overlap) = defaults.or_else(|| self.router.find_overlap(is_too_many)) else {
            return Ok(());
        };
        overlap.sort_unstable();
        let mut ids: Vec<String> = self.get(&overlap).map(|rule| quoted(&rule.id)).collect();
        ids.dedup();
        let (ids, count) = (ids.join(" with "), count(&overlap));
        mistake(&format!(
            "rule {ids}: one request would have {count} limits, and may have at most {MAX_POLICIES}"
        ))
    }
}

struct Compiler {
    set: RuleSet,
    /// Rules of one id share counters, so they must count in the same unit.
    cost_by_id: HashMap<String, Option<Value>>,
    names_callable: NamesCallable,
}

impl Compiler {
    fn add_pattern(&mut self, text: &str, rules: &Value) -> Result<()> {
        let is_default = text.trim().eq_ignore_ascii_case("default");
        let pattern = if is_default { None } else { Some(Pattern::parse(text)?) };
        let id = pattern.as_ref().map_or("default", |pattern| &pattern.text);

        let first = self.set.rules.len();
        match rules {
            Value::Null => self.set.rules.push(None),
            Value::List(items) if items.iter().any(|item| matches!(item, Value::Map(_))) => {
                for (index, rule) in items.iter().enumerate() {
                    self.add_rule(id, pattern.as_ref(), rule, vec![text.into(), index.to_string()])?;
                }
            }
            _ => drop(self.add_rule(id, pattern.as_ref(), rules, vec![text.into()])?),
        }
        number_callables(&mut self.set.rules[first..]);
        for number in first..self.set.rules.len() {
            match &pattern {
                Some(pattern) => self.set.router.insert(pattern, number),
                None if *rules == Value::Null => {}
                None => self.set.defaults.push(number),
            }
        }
        Ok(())
    }

    fn add_rule(
        &mut self,
        id: &str,
        pattern: Option<&Pattern>,
        value: &Value,
        path: CallablePath,
    ) -> Result<usize> {
        let options = if let Value::Map(options) = value { options.as_slice() } else { &[] };
        let (number, names_callable) = (self.set.rules.len(), self.names_callable);
        let mut reader = RuleReader {
            number,
            pattern,
            options,
            path,
            window: None,
            questions: Vec::new(),
            names_callable,
        };
        let rule = reader.rule(id, value)?;

        let cost = reader.get("cost").cloned();
        if *self.cost_by_id.entry(rule.id.clone()).or_insert_with(|| cost.clone()) != cost {
            return mistake("it shares its counters with a rule of another cost; give it a name of its own");
        }
        self.set.rules.push(Some(rule));
        Ok(number)
    }
}

/// Two callables that give the same answer, say for a tenant and a project, must not share a bucket.
fn number_callables(rules: &mut [Option<Rule>]) {
    let mut seen: HashMap<&str, usize> = HashMap::default();
    for Rule { id, buckets, .. } in rules.iter_mut().flatten() {
        let count = seen.entry(id.as_str()).or_default();
        for part in buckets.iter_mut().flat_map(|bucket| &mut bucket.parts) {
            if let Part::Asked { label, .. } = part {
                *count += 1;
                *label = if *count == 1 { "by:".into() } else { format!("by:{count}=") };
            }
        }
    }
}

struct RuleReader<'a> {
    number: usize,
    pattern: Option<&'a Pattern>,
    options: &'a [(String, Value)],
    /// The keys that lead to the value being read.
    path: CallablePath,
    window: Option<Micros>,
    questions: Vec<Question>,
    names_callable: NamesCallable,
}

impl<'a> RuleReader<'a> {
    fn rule(&mut self, pattern: &str, value: &Value) -> Result<Rule> {
        options::check_names(self.options)?;
        self.window = self.option("windowSeconds", |_, value| seconds(value, 0.001))?;
        let limits = match value {
            Value::Map(_) => self.option("limit", Self::limits)?,
            _ => Some(self.or_callable(value, Self::limits)?),
        };
        let buckets = self.option("by", |reader, by| reader.buckets(by, &limits))?;
        let ttl = self.option("ttl", |_, value| seconds(value, 0.001))?;
        let concurrency = self.option("concurrency", |_, value| count(value))?;

        let rule = Rule {
            id: self.option("name", |_, value| name(value).map(escape))?.unwrap_or_else(|| escape(pattern)),
            buckets: buckets.unwrap_or_else(|| vec![Bucket { parts: vec![Part::Client], limits }]),
            cost: self.option("cost", Self::cost)?.unwrap_or(Cost::Fixed(1)),
            shadow: self.option("shadow", Self::limits)?,
            concurrency: concurrency.map(|max| Concurrency { max, ttl: ttl.unwrap_or(DEFAULT_TTL) }),
            refund_when: self.option("refundWhen", Self::refund_when)?.map(Rc::new),
            on_failure: self.option("onFailure", |_, value| on_failure(value))?,
            max_wait: self.option("maxWait", |_, value| seconds(value, 0.0))?,
            priority: self.option("priority", |_, value| priorities(value))?,
            questions: std::mem::take(&mut self.questions),
        };
        if !rule.enforces() && rule.shadow.is_none() && rule.priority.is_none() {
            return mistake(
                "it has no limit, concurrency, shadow or priority; to exempt the requests, make the rule null",
            );
        }
        if ttl.is_some() && concurrency.is_none() {
            return mistake("ttl is the life of a permit, and needs concurrency");
        }
        Ok(rule)
    }

    /// An option set to null is not set.
    fn get(&self, name: &str) -> Option<&'a Value> {
        self.options.iter().find(|(key, value)| key == name && *value != Value::Null).map(|(_, value)| value)
    }

    fn option<T>(&mut self, name: &str, read: impl Fn(&mut Self, &Value) -> Result<T>) -> Result<Option<T>> {
        self.get(name).map(|value| self.under(name, value, read)).transpose()
    }

    /// Reads the value at that key of the current map or list.
    fn under<T>(
        &mut self,
        key: &str,
        value: &Value,
        read: impl Fn(&mut Self, &Value) -> Result<T>,
    ) -> Result<T> {
        self.path.push(key.into());
        let result = self.or_callable(value, read);
        self.path.pop();
        within(key.escape_debug(), result)
    }

    fn ask(&mut self, question: Question) -> Question {
        if !self.questions.contains(&question) {
            self.questions.push(question.clone());
        }
        question
    }

    fn ask_callable(&mut self) -> Question {
        self.ask(Question::Callable(self.path.clone()))
    }

    /// A name is a callable's only where it means nothing else, so a function `ip()` changes no rule.
    fn or_callable<T>(&mut self, value: &Value, read: impl Fn(&mut Self, &Value) -> Result<T>) -> Result<T> {
        let asked = self.questions.len();
        match read(self, value) {
            Err(_) if (self.names_callable)(value) => {
                self.questions.truncate(asked);
                read(self, &Value::Callable)
            }
            result => result,
        }
    }

    fn limits(&mut self, value: &Value) -> Result<Limits> {
        let window = self.window;
        match value {
            Value::Callable => Ok(Limits::Asked { question: self.ask_callable(), window }),
            Value::Map(entries) => {
                by_plan(entries, |value| optional_limit(value, window)).map(Limits::ByPlan)
            }
            Value::Text(text) if window.is_some() && value.number().is_none() => {
                mistake(&format!("{} has its own period, so windowSeconds would be ignored", quoted(text)))
            }
            _ => limit(value, window).map(Limits::Fixed),
        }
    }

    fn buckets(&mut self, by: &Value, limits: &Option<Limits>) -> Result<Vec<Bucket>> {
        let with_limits = |parts| Bucket { parts, limits: limits.clone() };
        let buckets: Vec<Bucket> = match by {
            Value::Map(_) if limits.is_some() => {
                return mistake(r#"a map holds the limits, so drop "limit""#);
            }
            Value::Map(entries) => {
                let buckets = entries.iter().map(|(parts, value)| {
                    let limits = self.under(parts, value, Self::limits);
                    Ok(Bucket { parts: self.parts(parts)?, limits: Some(limits?) })
                });
                buckets.collect::<Result<_>>()?
            }
            Value::List(items) => {
                let mut buckets = Vec::new();
                for (index, item) in items.iter().enumerate() {
                    buckets.push(with_limits(self.under(&index.to_string(), item, Self::bucket_parts)?));
                }
                buckets
            }
            _ => vec![with_limits(self.bucket_parts(by)?)],
        };
        if buckets.is_empty() { Err(by.refusal("at least one part")) } else { Ok(buckets) }
    }

    fn bucket_parts(&mut self, value: &Value) -> Result<Vec<Part>> {
        match value {
            Value::Text(parts) => self.parts(parts),
            // `number_callables` gives the label.
            Value::Callable => Ok(vec![Part::Asked { label: String::new(), question: self.ask_callable() }]),
            _ => Err(value.refusal(r#"parts such as "ip" or "ip+input:email""#)),
        }
    }

    fn parts(&mut self, text: &str) -> Result<Vec<Part>> {
        let parts = text.split('+').map(|part| {
            let (kind, field) = part.split_once(':').unwrap_or((part, ""));
            match (kind.trim().to_ascii_lowercase().as_str(), field.trim()) {
                ("client", "") => Ok(Part::Client),
                ("ip", "") => Ok(Part::Address),
                ("global", "") => Ok(Part::Global),
                ("network", "") => Ok(Part::Network),
                ("param", name) if !name.is_empty() => self.param(name),
                (kind, name) => {
                    let Some(question) = Question::of_part(kind, name) else {
                        return mistake(&format!("{} is not {PARTS}", quoted(part)));
                    };
                    let name = if let Question::Header(name) = &question { name } else { name };
                    Ok(Part::Sent {
                        label: format!("{kind}:{}=", escape(name)),
                        question: self.ask(question),
                    })
                }
            }
        });
        parts.collect()
    }

    fn param(&self, name: &str) -> Result<Part> {
        let Some(position) = self.pattern.and_then(|pattern| pattern.position_of(name)) else {
            return mistake(&format!("the pattern has no segment {}", quoted(format!("{{{name}}}"))));
        };
        Ok(Part::Param {
            label: format!("param:{}=", escape(name)),
            place: Placeholder { rule: self.number, position },
        })
    }

    fn cost(&mut self, value: &Value) -> Result<Cost> {
        match (value, value.whole_number()) {
            (Value::Callable, _) => Ok(Cost::Asked(self.ask_callable())),
            (Value::Text(text), _) if text.trim().eq_ignore_ascii_case("content-length") => {
                Ok(Cost::Asked(self.ask(Question::BodySize)))
            }
            (_, Some(cost @ 0..)) => Ok(Cost::Fixed(cost)),
            _ => Err(value.refusal(r#"a whole number from 0, "content-length" or a callable"#)),
        }
    }

    fn refund_when(&mut self, value: &Value) -> Result<RefundWhen> {
        if *value == Value::Callable {
            return Ok(RefundWhen::Callable(self.path.clone()));
        }
        let statuses = value.items().iter().map(|item| match item.whole_number() {
            Some(status @ 100..=599) => Ok(status),
            _ => Err(item.refusal("HTTP statuses or a callable")),
        });
        statuses.collect::<Result<_>>().map(RefundWhen::Statuses)
    }
}

fn mistake<T>(cause: &str) -> Result<T> {
    Err(Error::Value(cause.into()))
}

/// A plan's limit, or what a `limit` callable returned. Null is unlimited.
pub fn optional_limit(value: &Value, window: Option<Micros>) -> Result<Option<Limit>> {
    (*value != Value::Null).then(|| limit(value, window)).transpose()
}

fn limit(value: &Value, window: Option<Micros>) -> Result<Limit> {
    let limits = value.items().iter().map(|item| match (item, item.number(), window) {
        (_, Some(_), Some(window)) => Limit::new(vec![Spec::new(Algorithm::Sliding, count(item)?, window)]),
        (_, Some(number), None) => {
            mistake(&format!(r#"{number} has no period; write "{number}/minute", or add windowSeconds"#))
        }
        (Value::Text(text), ..) => Limit::parse(text.as_bytes()),
        _ => Err(item.refusal(r#"a limit such as "100/minute""#)),
    });
    match limits.collect::<Result<Vec<_>>>()?.as_slice() {
        [one] => Ok(one.clone()),
        several => Limit::all(several),
    }
}

fn count(value: &Value) -> Result<i64> {
    let count = value.whole_number().filter(|count| (0..=MAX_COUNT).contains(count));
    count.ok_or_else(|| value.refusal("a whole number from 0 to 2^47"))
}

pub fn seconds(value: &Value, least: f64) -> Result<Micros> {
    let seconds = value.number().filter(|seconds| (least..=to_seconds(MAX_PERIOD)).contains(seconds));
    seconds
        .map(from_seconds)
        .ok_or_else(|| value.refusal(&format!("a number of seconds from {least} up to 400 days")))
}

fn name(value: &Value) -> Result<&str> {
    match value {
        Value::Text(name) if !name.trim().is_empty() => Ok(name.trim()),
        _ => Err(value.refusal("text")),
    }
}

fn by_plan<T>(entries: &[(String, Value)], read: impl Fn(&Value) -> Result<T>) -> Result<ByPlan<T>> {
    let mut plans = HashMap::default();
    for (plan, value) in entries {
        plans.insert(plan.as_bytes().into(), within(format_args!("plan {}", quoted(plan)), read(value))?);
    }
    match plans.remove(b"default".as_slice()) {
        Some(default) => Ok(ByPlan { plans, default }),
        None => mistake(r#"a map of plans needs "default", for anonymous clients and unknown plans"#),
    }
}

fn priorities(value: &Value) -> Result<ByPlan<Priority>> {
    let priority = |value: &Value| {
        let named = if let Value::Text(name) = value { Priority::named(name) } else { None };
        named.ok_or_else(|| value.refusal(r#""low", "normal", "high" or "critical""#))
    };
    match value {
        Value::Map(entries) => by_plan(entries, priority),
        _ => Ok(ByPlan { plans: HashMap::default(), default: priority(value)? }),
    }
}

fn on_failure(value: &Value) -> Result<OnFailure> {
    match value {
        Value::Text(text) if text.trim().eq_ignore_ascii_case("allow") => Ok(OnFailure::Allow),
        Value::Text(text) if text.trim().eq_ignore_ascii_case("deny") => Ok(OnFailure::Deny),
        _ => Err(value.refusal(r#""allow" or "deny""#)),
    }
}
