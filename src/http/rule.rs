//! Compiled rules.

use std::collections::BTreeSet;
use std::rc::Rc;

use foldhash::HashMap;

use super::router::{Found, Matches, Placeholder, Router};
use crate::dsn::OnFailure;
use crate::limit::Limit;
use crate::overload::Priority;
use crate::time::Micros;

#[derive(Default)]
pub struct RuleSet {
    /// `None` is a pattern that exempts its requests.
    pub(super) rules: Vec<Option<Rule>>,
    pub(super) router: Router,
    pub(super) defaults: Matches,
}

impl RuleSet {
    /// The rules that apply to a request: none if it is exempt.
    pub fn matching(&self, method: &[u8], path: &[u8], script: Option<&[u8]>) -> Matches {
        let Found { certain: mut matches, possible } = self.router.find(method, path, script);
        let mut is_covered = false;
        for &number in &matches {
            let Some(rule) = &self.rules[number] else { return Matches::new() };
            // Trying a limit in shadow must not lift the default.
            is_covered |= rule.enforces();
        }
        if !is_covered {
            matches.extend_from_slice(&self.defaults);
        }
        for number in possible {
            if self.rules[number].is_some() && !matches.contains(&number) {
                matches.push(number);
            }
        }
        matches
    }

    /// What the path has at each placeholder that those rules count by.
    pub fn params(
        &self,
        matches: &[usize],
        path: &[u8],
        script: Option<&[u8]>,
    ) -> Vec<(Placeholder, Vec<u8>)> {
        let values = self.get(matches).flat_map(Rule::parts).filter_map(|part| match *part {
            Part::Param { place, .. } => Some((place, self.router.value_at(place, path, script)?)),
            _ => None,
        });
        values.collect()
    }

    /// The highest of those rules'. The default's counts only if no pattern gives one.
    pub fn priority(&self, matches: &[usize], plan: Option<&[u8]>) -> Option<Priority> {
        let given = matches.iter().filter_map(|number| {
            let priority = self.rules[*number].as_ref()?.priority.as_ref()?.get(plan);
            Some((!self.defaults.contains(number), *priority))
        });
        given.max().map(|(_, priority)| priority)
    }

    pub fn all(&self) -> Matches {
        (0..self.rules.len()).collect()
    }

    pub fn get<'a>(&'a self, matches: &'a [usize]) -> impl Iterator<Item = &'a Rule> {
        matches.iter().filter_map(|&number| self.rules[number].as_ref())
    }
}

pub struct Rule {
    /// Its name or else its pattern, escaped for a key.
    pub id: String,
    pub buckets: Vec<Bucket>,
    pub cost: Cost,
    pub shadow: Option<Limits>,
    pub concurrency: Option<Concurrency>,
    pub refund_when: Option<Rc<RefundWhen>>,
    pub on_failure: Option<OnFailure>,
    pub max_wait: Option<Micros>,
    pub priority: Option<ByPlan<Priority>>,
    /// What must be found out from the request or from callables.
    pub questions: Vec<Question>,
}

impl Rule {
    /// Those of the shadow too.
    pub(super) fn limits(&self) -> impl Iterator<Item = &Limits> {
        self.buckets.iter().flat_map(|bucket| &bucket.limits).chain(&self.shadow)
    }

    pub(super) fn enforces(&self) -> bool {
        self.concurrency.is_some() || self.buckets.iter().any(|bucket| bucket.limits.is_some())
    }

    pub fn is_by_client(&self) -> bool {
        self.priority.is_some() || self.parts().any(|part| matches!(part, Part::Client))
    }

    fn parts(&self) -> impl Iterator<Item = &Part> {
        self.buckets.iter().flat_map(|bucket| &bucket.parts)
    }

    pub fn is_by_plan(&self) -> bool {
        self.limits().any(|limits| matches!(limits, Limits::ByPlan(_)))
            || self.priority.as_ref().is_some_and(|priority| !priority.plans.is_empty())
    }

    pub(super) fn is_plain(&self) -> bool {
        self.questions.is_empty()
            && self.shadow.is_none()
            && self.concurrency.is_none()
            && self.refund_when.is_none()
    }

    /// The plans that have a limit of their own.
    pub fn plans(&self) -> BTreeSet<&[u8]> {
        let maps = self.limits().filter_map(|limits| match limits {
            Limits::ByPlan(ByPlan { plans, .. }) => Some(plans),
            _ => None,
        });
        maps.flat_map(HashMap::keys).map(|plan| &**plan).collect()
    }

    /// For tools that judge a request from less than the whole of it.
    pub fn depends_on(&self) -> BTreeSet<&'static str> {
        let questions = self.questions.iter().map(|question| match (question, &self.cost) {
            (_, Cost::Asked(cost)) if question == cost => "cost",
            (Question::Input(_), _) => "input",
            (Question::Header(_) | Question::Cookie(_), _) => "header",
            (Question::Query(_), _) => "query",
            _ => "callable",
        });
        let options = [
            self.is_by_client().then_some("client"),
            self.parts().any(|part| matches!(part, Part::Param { .. })).then_some("param"),
            matches!(self.refund_when.as_deref(), Some(RefundWhen::Callable(_))).then_some("refund"),
            self.concurrency.map(|_| "concurrency"),
        ];
        questions.chain(options.into_iter().flatten()).collect()
    }

    /// The most policies that it is known to enforce on one request.
    pub(super) fn policy_count(&self) -> usize {
        let count = |limit: &Limit| limit.policies().len();
        let most = self.buckets.iter().flat_map(|bucket| &bucket.limits).filter_map(|limits| match limits {
            Limits::Fixed(limit) => Some(count(limit)),
            Limits::ByPlan(ByPlan { plans, default }) => {
                plans.values().chain([default]).flatten().map(count).max()
            }
            Limits::Asked { .. } => None,
        });
        most.sum()
    }
}

/// One counter for each distinct value of its parts.
pub struct Bucket {
    pub parts: Vec<Part>,
    pub limits: Option<Limits>,
}

/// A `label` is what stands before the answer in a key.
pub enum Part {
    Client,
    Address,
    Network,
    Global,
    Param {
        label: String,
        place: Placeholder,
    },
    /// A value that the client sends: a body's field, a header, a cookie or a query's field.
    Sent {
        label: String,
        question: Question,
    },
    Asked {
        label: String,
        question: Question,
    },
}

#[derive(Clone)]
pub enum Limits {
    Fixed(Limit),
    /// `None` is unlimited.
    ByPlan(ByPlan<Option<Limit>>),
    Asked {
        question: Question,
        window: Option<Micros>,
    },
}

#[derive(Clone)]
pub struct ByPlan<T> {
    pub plans: HashMap<Box<[u8]>, T>,
    pub default: T,
}

impl<T> ByPlan<T> {
    pub fn get(&self, plan: Option<&[u8]>) -> &T {
        plan.and_then(|plan| self.plans.get(plan)).unwrap_or(&self.default)
    }
}

pub enum Cost {
    Fixed(i64),
    Asked(Question),
}

#[derive(Clone, Copy)]
pub struct Concurrency {
    pub max: i64,
    pub ttl: Micros,
}

/// The keys that lead to a callable in the user's array.
pub type CallablePath = Vec<String>;

pub enum RefundWhen {
    Statuses(Vec<i64>),
    Callable(CallablePath),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Question {
    /// The body's field of that name.
    Input(String),
    /// The name is in lower case.
    Header(String),
    Cookie(String),
    Query(String),
    BodySize,
    Callable(CallablePath),
}

impl Question {
    /// For the parts `input:NAME`, `header:NAME`, `cookie:NAME` and `query:NAME`.
    pub fn of_part(kind: &str, name: &str) -> Option<Self> {
        let is_token =
            name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"!#$%&'*-.^_`|~".contains(&byte));
        match kind {
            _ if name.is_empty() || name.contains(',') => None,
            "input" => Some(Self::Input(name.into())),
            "header" if is_token => Some(Self::Header(name.to_ascii_lowercase())),
            "cookie" if is_token => Some(Self::Cookie(name.into())),
            "query" if !name.contains('[') => Some(Self::Query(name.into())),
            _ => None,
        }
    }
}
