//! Checks rules and turns them into a [`RuleSet`].

use foldhash::HashMap;

use super::key::escape;
use super::pattern::Pattern;
use super::rule::{
    Bucket, CallablePath, Concurrency, Cost, Limits, Needs, OnFailure, Part, Question, RefundWhen, Rule,
    RuleSet, has_queue,
};
use super::value::{Value, within};
use crate::error::{Error, Result, nearest, quoted};
use crate::limit::{Algorithm, Limit, MAX_COUNT, MAX_PERIOD, Spec, check_policy_count};
use crate::time::{from_seconds, to_seconds};

const OPTIONS: [&str; 11] = [
    "limit",
    "windowSeconds",
    "by",
    "cost",
    "concurrency",
    "ttl",
    "shadow",
    "refundWhen",
    "onFailure",
    "maxWait",
    "name",
];
const DEFAULT_TTL: f64 = 60.0;

type Options<'a> = &'a [(String, Value)];

/// Whether a text or a list is the name of one of the app's functions or static methods.
pub type NamesCallable = fn(&Value) -> bool;

impl RuleSet {
    /// `rules` is a map from patterns to rules, or one limit for everything.
    pub fn compile(rules: &Value) -> Result<Self> {
        Self::compile_with(rules, |_| false)
    }

    pub fn compile_with(rules: &Value, names_callable: NamesCallable) -> Result<Self> {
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
                let number = compiler.add_rule(&id, rules, Vec::new())?;
                compiler.set.defaults.push(number);
            }
            _ => return Err(rules.refusal("rules as a map from patterns to limits, or one limit")),
        }
        Ok(compiler.set)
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
                    self.add_rule(id, rule, vec![text.into(), index.to_string()])?;
                }
            }
            _ => drop(self.add_rule(id, rules, vec![text.into()])?),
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

    fn add_rule(&mut self, id: &str, value: &Value, path: CallablePath) -> Result<usize> {
        let options = if let Value::Map(options) = value { options.as_slice() } else { &[] };
        let names_callable = self.names_callable;
        let mut reader =
            RuleReader { options, path, window_seconds: None, questions: Vec::new(), names_callable };
        let rule = reader.rule(id, value)?;

        let cost = reader.get("cost").cloned();
        if *self.cost_by_id.entry(rule.id.clone()).or_insert_with(|| cost.clone()) != cost {
            return mistake("it shares its counters with a rule of another cost; give it a name of its own");
        }
        self.set.rules.push(Some(rule));
        Ok(self.set.rules.len() - 1)
    }
}

/// Two callables that give the same answer, say for a tenant and a project, must not share a bucket.
fn number_callables(rules: &mut [Option<Rule>]) {
    let mut seen: HashMap<&str, usize> = HashMap::default();
    for Rule { id, buckets, .. } in rules.iter_mut().flatten() {
        let count = seen.entry(id.as_str()).or_default();
        for part in buckets.iter_mut().flat_map(|bucket| &mut bucket.parts) {
            if let Part::Asked { place, .. } = part {
                (*place, *count) = (*count, *count + 1);
            }
        }
    }
}

struct RuleReader<'a> {
    options: Options<'a>,
    /// The keys that lead to the value being read.
    path: CallablePath,
    window_seconds: Option<f64>,
    questions: Vec<Question>,
    names_callable: NamesCallable,
}

impl<'a> RuleReader<'a> {
    fn rule(&mut self, pattern: &str, value: &Value) -> Result<Rule> {
        self.check_option_names()?;
        self.window_seconds = self.option("windowSeconds", |_, value| seconds(value, 0.001))?;
        let limits = match value {
            Value::Map(_) => self.option("limit", Self::limits)?,
            _ => Some(self.limits(value)?),
        };
        let default_bucket = || vec![Bucket { parts: vec![Part::Client], limits: limits.clone() }];
        let buckets = self
            .option("by", |reader, by| reader.or_callable(by, |reader, by| reader.buckets(by, &limits)))?
            .unwrap_or_else(default_bucket);
        let ttl = self.option("ttl", |_, value| seconds(value, 0.001))?;
        let concurrency = self.option("concurrency", |_, value| count(value))?;

        let mut rule = Rule {
            id: escape(self.option("name", |_, value| name(value))?.unwrap_or(pattern)),
            buckets,
            cost: self
                .option("cost", |reader, cost| reader.or_callable(cost, Self::cost))?
                .unwrap_or(Cost::Fixed(1)),
            shadow: self.option("shadow", Self::limits)?,
            concurrency: concurrency.map(|max| Concurrency { max, ttl: ttl.unwrap_or(DEFAULT_TTL) }),
            refund_when: self
                .option("refundWhen", |reader, when| reader.or_callable(when, Self::refund_when))?,
            on_failure: self.option("onFailure", |_, value| on_failure(value))?,
            max_wait: self.option("maxWait", |_, value| seconds(value, 0.0))?,
            questions: std::mem::take(&mut self.questions),
            needs: Needs::empty(),
        };
        if !rule.enforces() && rule.shadow.is_none() {
            return mistake(
                "it has no limit, concurrency or shadow; to exempt the requests, make the rule null",
            );
        }
        if ttl.is_some() && concurrency.is_none() {
            return mistake("ttl is the life of a permit, and needs concurrency");
        }
        let most = |limits: &Limits| limits.known().iter().map(|limit| limit.policies().len()).max();
        let counters: usize = rule.buckets.iter().flat_map(|bucket| &bucket.limits).filter_map(most).sum();
        check_policy_count(counters.max(1))?;
        rule.needs = needs(&rule);
        Ok(rule)
    }

    fn check_option_names(&self) -> Result<()> {
        match self.options.iter().map(|(name, _)| name.as_str()).find(|name| !OPTIONS.contains(name)) {
            None => Ok(()),
            Some(_) if self.options.iter().any(|(name, _)| name == "default") => {
                mistake(r#"a map of plans goes under "limit""#)
            }
            Some(name) => {
                mistake(&format!("unknown option {}; did you mean {}?", quoted(name), nearest(name, OPTIONS)))
            }
        }
    }

    /// An option set to null is not set.
    fn get(&self, name: &str) -> Option<&'a Value> {
        self.options.iter().find(|(key, value)| key == name && *value != Value::Null).map(|(_, value)| value)
    }

    fn option<T>(
        &mut self,
        name: &str,
        read: impl FnOnce(&mut Self, &'a Value) -> Result<T>,
    ) -> Result<Option<T>> {
        self.get(name).map(|value| self.under(name, |reader| read(reader, value))).transpose()
    }

    fn under<T>(&mut self, key: &str, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.path.push(key.into());
        let result = read(self);
        self.path.pop();
        within(key.escape_debug(), result)
    }

    fn ask(&mut self, question: Question) -> usize {
        self.questions.iter().position(|asked| *asked == question).unwrap_or_else(|| {
            self.questions.push(question);
            self.questions.len() - 1
        })
    }

    fn ask_callable(&mut self) -> usize {
        self.ask(Question::Callable(self.path.clone()))
    }

    /// A name is a callable's only where it means nothing else, so a function `ip()` changes no rule.
    fn or_callable<T>(&mut self, value: &Value, read: impl Fn(&mut Self, &Value) -> Result<T>) -> Result<T> {
        match read(self, value) {
            Err(_) if (self.names_callable)(value) => read(self, &Value::Callable),
            result => result,
        }
    }

    fn limits(&mut self, value: &Value) -> Result<Limits> {
        self.or_callable(value, Self::written_limits)
    }

    fn written_limits(&mut self, value: &Value) -> Result<Limits> {
        let window_seconds = self.window_seconds;
        match value {
            Value::Callable => Ok(Limits::Asked { question: self.ask_callable(), window_seconds }),
            Value::Map(entries) => {
                let mut plans = HashMap::default();
                for (plan, value) in entries {
                    let limit = optional_limit(value, window_seconds);
                    plans.insert(
                        plan.as_bytes().into(),
                        within(format_args!("plan {}", quoted(plan)), limit)?,
                    );
                }
                match plans.remove(b"default".as_slice()) {
                    Some(default) => Ok(Limits::ByPlan { plans, default }),
                    None => {
                        mistake(r#"a map of plans needs "default", for anonymous clients and unknown plans"#)
                    }
                }
            }
            Value::Text(text) if window_seconds.is_some() && value.number().is_none() => {
                mistake(&format!("{} has its own period, so windowSeconds would be ignored", quoted(text)))
            }
            _ => limit(value, window_seconds).map(Limits::Fixed),
        }
    }

    fn buckets(&mut self, by: &Value, limits: &Option<Limits>) -> Result<Vec<Bucket>> {
        let with_limits = |parts| Bucket { parts, limits: limits.clone() };
        let buckets: Vec<Bucket> = match by {
            Value::Callable => vec![with_limits(vec![self.asked_part()])],
            Value::Map(_) if limits.is_some() => {
                return mistake(r#"a map holds the limits, so drop "limit""#);
            }
            Value::Map(entries) => {
                let buckets = entries.iter().map(|(parts, value)| {
                    let limits = self.under(parts, |reader| reader.limits(value));
                    Ok(Bucket { parts: self.parts(parts)?, limits: Some(limits?) })
                });
                buckets.collect::<Result<_>>()?
            }
            _ => {
                let buckets = by.items().iter().enumerate().map(|(index, item)| match item {
                    Value::Text(parts) => self.parts(parts).map(with_limits),
                    Value::Callable => {
                        self.under(&index.to_string(), |reader| Ok(with_limits(vec![reader.asked_part()])))
                    }
                    _ => Err(item.refusal(r#"parts such as "ip" or "ip+input:email""#)),
                });
                buckets.collect::<Result<_>>()?
            }
        };
        if buckets.is_empty() { Err(by.refusal("at least one part")) } else { Ok(buckets) }
    }

    fn asked_part(&mut self) -> Part {
        Part::Asked { question: self.ask_callable(), place: 0 }
    }

    fn parts(&mut self, text: &str) -> Result<Vec<Part>> {
        let parts = text.split('+').map(|part| {
            let (kind, field) = part.split_once(':').unwrap_or((part, ""));
            match (kind.trim().to_ascii_lowercase().as_str(), field.trim()) {
                ("client", "") => Ok(Part::Client),
                ("ip", "") => Ok(Part::Address),
                ("global", "") => Ok(Part::Global),
                ("input", field) if !field.is_empty() && !field.contains(',') => {
                    Ok(Part::Input(escape(field), self.ask(Question::Input(field.into()))))
                }
                _ => mistake(&format!("{} is not client, ip, global or input:NAME", quoted(part))),
            }
        });
        parts.collect()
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
pub fn optional_limit(value: &Value, window_seconds: Option<f64>) -> Result<Option<Limit>> {
    (*value != Value::Null).then(|| limit(value, window_seconds)).transpose()
}

fn limit(value: &Value, window_seconds: Option<f64>) -> Result<Limit> {
    let limits = value.items().iter().map(|item| match (item, item.number(), window_seconds) {
        (_, Some(_), Some(seconds)) => {
            Limit::new(vec![Spec::new(Algorithm::Sliding, count(item)?, from_seconds(seconds))])
        }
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

pub fn seconds(value: &Value, least: f64) -> Result<f64> {
    let seconds = value.number().filter(|seconds| (least..=to_seconds(MAX_PERIOD)).contains(seconds));
    seconds.ok_or_else(|| value.refusal(&format!("a number of seconds from {least} up to 400 days")))
}

fn name(value: &Value) -> Result<&str> {
    match value {
        Value::Text(name) if !name.trim().is_empty() => Ok(name.trim()),
        _ => Err(value.refusal("text")),
    }
}

fn on_failure(value: &Value) -> Result<OnFailure> {
    match value {
        Value::Text(text) if text.trim().eq_ignore_ascii_case("allow") => Ok(OnFailure::Allow),
        Value::Text(text) if text.trim().eq_ignore_ascii_case("deny") => Ok(OnFailure::Deny),
        _ => Err(value.refusal(r#""allow" or "deny""#)),
    }
}

fn needs(rule: &Rule) -> Needs {
    let is_plain = rule.questions.is_empty()
        && matches!(rule.cost, Cost::Fixed(1))
        && rule.shadow.is_none()
        && rule.concurrency.is_none()
        && rule.refund_when.is_none()
        && rule.on_failure.is_none()
        && !rule.limits().flat_map(Limits::known).any(has_queue);

    let mut needs = Needs::empty();
    needs.set(Needs::CLIENT, rule.parts().any(|part| matches!(part, Part::Client)));
    needs.set(Needs::PLAN, rule.limits().any(|limits| matches!(limits, Limits::ByPlan { .. })));
    needs.set(Needs::EXTRAS, !is_plain);
    needs
}
