//! Compiled rules.

use foldhash::HashMap;

use super::router::{Found, Matches, Router};
use crate::limit::{Algorithm, Limit};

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

    pub fn all(&self) -> Matches {
        (0..self.rules.len()).collect()
    }

    pub fn get<'a>(&'a self, matches: &'a Matches) -> impl Iterator<Item = &'a Rule> {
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
    pub refund_when: Option<RefundWhen>,
    pub on_failure: Option<OnFailure>,
    /// Seconds.
    pub max_wait: Option<f64>,
    /// What must be found out from the request. The `Asked` variants hold a position in this list.
    pub questions: Vec<Question>,
    pub needs: Needs,
}

impl Rule {
    pub(super) fn parts(&self) -> impl Iterator<Item = &Part> {
        self.buckets.iter().flat_map(|bucket| &bucket.parts)
    }

    /// Those of the shadow too.
    pub(super) fn limits(&self) -> impl Iterator<Item = &Limits> {
        self.buckets.iter().flat_map(|bucket| &bucket.limits).chain(&self.shadow)
    }

    pub(super) fn enforces(&self) -> bool {
        self.concurrency.is_some() || self.buckets.iter().any(|bucket| bucket.limits.is_some())
    }
}

bitflags::bitflags! {
    /// What the middleware must see to, so that it calls no callable whose answer would go unused.
    #[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
    pub struct Needs: u8 {
        const CLIENT = 1;
        const PLAN = 2;
        /// More than a cost of 1 on limits that admit or deny at once.
        const EXTRAS = 4;
        /// A private address that is not trusted sent the forwarded header.
        const PROXY_WARNING = 8;
    }
}

/// One counter for each distinct value of its parts.
pub struct Bucket {
    pub parts: Vec<Part>,
    pub limits: Option<Limits>,
}

pub enum Part {
    Client,
    Address,
    Global,
    /// The body's field of that name, which is escaped for a key.
    Input(String, usize),
    /// A callable's answer. `place` counts a pattern's callables from 0, to keep their buckets apart.
    Asked {
        question: usize,
        place: usize,
    },
}

#[derive(Clone)]
pub enum Limits {
    Fixed(Limit),
    /// `None` is unlimited.
    ByPlan {
        plans: HashMap<Box<[u8]>, Option<Limit>>,
        default: Option<Limit>,
    },
    Asked {
        question: usize,
        window_seconds: Option<f64>,
    },
}

impl Limits {
    /// Every limit that is known before the request.
    pub(super) fn known(&self) -> Vec<&Limit> {
        match self {
            Self::Fixed(limit) => vec![limit],
            Self::ByPlan { plans, default } => plans.values().chain([default]).flatten().collect(),
            Self::Asked { .. } => Vec::new(),
        }
    }
}

pub(super) fn has_queue(limit: &Limit) -> bool {
    limit.policies().iter().any(|rule| rule.algorithm == Algorithm::Queue)
}

#[derive(Clone, Copy)]
pub enum Cost {
    Fixed(i64),
    Asked(usize),
}

#[derive(Clone, Copy)]
pub struct Concurrency {
    pub max: i64,
    /// Seconds.
    pub ttl: f64,
}

/// The keys that lead to a callable in the user's array.
pub type CallablePath = Vec<String>;

pub enum RefundWhen {
    Statuses(Vec<i64>),
    Callable(CallablePath),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OnFailure {
    Allow,
    Deny,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Question {
    Input(String),
    BodySize,
    Callable(CallablePath),
}
