//! What each rule depends on, for tools that judge requests from less than the whole request.

use std::collections::BTreeSet;

use super::rule::{Cost, Limits, Part, RefundWhen, Rule, RuleSet};

pub struct Outline<'a> {
    pub rule: &'a str,
    /// The plans that have a limit of their own.
    pub plans: BTreeSet<&'a [u8]>,
    pub depends_on: BTreeSet<&'static str>,
}

impl RuleSet {
    pub fn outline(&self) -> impl Iterator<Item = Outline<'_>> {
        self.rules.iter().flatten().map(outline)
    }
}

fn outline(rule: &Rule) -> Outline<'_> {
    let parts = rule.parts().filter_map(|part| match part {
        Part::Client => Some("client"),
        Part::Input(..) => Some("input"),
        Part::Asked { .. } => Some("callable"),
        Part::Address | Part::Global => None,
    });
    let options = [
        rule.limits().any(|limits| matches!(limits, Limits::Asked { .. })).then_some("callable"),
        matches!(rule.cost, Cost::Asked(_)).then_some("cost"),
        matches!(rule.refund_when, Some(RefundWhen::Callable(_))).then_some("refund"),
        rule.concurrency.map(|_| "concurrency"),
    ];
    let plans = rule.limits().filter_map(|limits| match limits {
        Limits::ByPlan { plans, .. } => Some(plans.keys().map(|plan| &**plan)),
        _ => None,
    });
    Outline {
        rule: &rule.id,
        plans: plans.flatten().collect(),
        depends_on: parts.chain(options.into_iter().flatten()).collect(),
    }
}
