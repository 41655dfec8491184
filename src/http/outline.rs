//! What each rule depends on, for tools that judge requests from less than the whole request.

use std::collections::BTreeSet;

use super::rule::{Cost, Limits, Question, RefundWhen, Rule, RuleSet};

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
    let questions = rule.questions.iter().map(|question| match (question, &rule.cost) {
        (_, Cost::Asked(cost)) if question == cost => "cost",
        (Question::Input(_), _) => "input",
        _ => "callable",
    });
    let options = [
        rule.is_by_client().then_some("client"),
        matches!(rule.refund_when.as_deref(), Some(RefundWhen::Callable(_))).then_some("refund"),
        rule.concurrency.map(|_| "concurrency"),
    ];
    let plans = rule.limits().filter_map(|limits| match limits {
        Limits::ByPlan { plans, .. } => Some(plans.keys().map(|plan| &**plan)),
        _ => None,
    });
    Outline {
        rule: &rule.id,
        plans: plans.flatten().collect(),
        depends_on: questions.chain(options.into_iter().flatten()).collect(),
    }
}
