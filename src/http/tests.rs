//! Rules from JSON to keys and admissions.

use std::rc::Rc;

use super::admission::Admission;
use super::charge;
use super::key::Identity;
use super::request::{Facts, Request};
use super::rule::{Question, RuleSet};
use super::value::Value;
use crate::dsn::Config;
use crate::error::{Outage, Result};
use crate::limiter::Limiter;
use crate::time::{Clock, SECOND};

fn compile(json: &str) -> Result<RuleSet> {
    RuleSet::compile(&Value::from_json(json.as_bytes())?, |_| false)
}

fn request(json: &str, path: &str) -> Request {
    let rules = Rc::new(compile(json).unwrap());
    let matches = rules.matching(b"GET", path.as_bytes(), None);
    let facts = Facts { address: "192.0.2.1/32".parse().ok(), ..Facts::default() };
    Request { rules, matches, prefix: String::new(), max_wait: SECOND, facts }
}

fn limits(request: &Request) -> Vec<String> {
    let charges = request.charges().unwrap();
    charge::enforced(&charges)
        .unwrap()
        .iter()
        .map(|(key, limit, _)| format!("{} {limit}", key.escape_ascii()))
        .collect()
}

#[test]
fn every_match_applies_and_the_default_only_without_one() {
    let rules =
        r#"{"/a/*": "9/s", "/a/b": "2/s", "/a/free": null, "/try": {"shadow": "1/s"}, "default": "5/s"}"#;
    assert_eq!(limits(&request(rules, "/a/b")), ["/a/*|ip:192.0.2.1 9/second", "/a/b|ip:192.0.2.1 2/second"]);
    assert_eq!(limits(&request(rules, "/b")), ["default|ip:192.0.2.1 5/second"]);
    assert_eq!(limits(&request(rules, "/try")), ["default|ip:192.0.2.1 5/second"]);
    assert!(limits(&request(rules, "/a/free")).is_empty());
    assert!(limits(&request(r#"{"default": null}"#, "/")).is_empty());
}

#[test]
fn a_lone_limit_is_known_by_its_text() {
    assert_eq!(limits(&request(r#""5 per Minute""#, "/")), ["5/minute|ip:192.0.2.1 5/minute"]);
}

#[test]
fn rules_of_one_name_share_a_key() {
    let rules = r#"{"/*": {"name": "a|b", "limit": ["9/s", "99/m"]}, "/x": {"name": "a|b", "limit": "1/h"}}"#;
    assert_eq!(limits(&request(rules, "/x")), ["a%7Cb|ip:192.0.2.1 9/second; 99/minute; 1/hour"]);
}

#[test]
fn an_unknown_plan_gets_the_default() {
    let rules = r#"{"/": {"limit": {"default": 1, "pro": "2/s", "staff": null}, "windowSeconds": "60"}}"#;
    let on_plan = |plan: &str| {
        let mut request = request(rules, "/");
        request.facts.plan = Some(plan.into());
        limits(&request)
    };
    assert_eq!(on_plan("pro"), ["/|ip:192.0.2.1 2/second"]);
    assert_eq!(on_plan("gold"), ["/|ip:192.0.2.1 1/minute"]);
    assert!(on_plan("staff").is_empty());
}

#[test]
fn each_part_has_a_key_of_its_own() {
    let mut request = request(r#"{"/": {"limit": "1/s", "by": ["client", "IP + global", "input:to"]}}"#, "/");
    request.facts.identity = Some(Identity::user(b"ip:192.0.2.1"));
    request.facts.answers = vec![(Question::Input("to".into()), Value::Text("\u{200b} ABC\n".into()))];
    let expected =
        ["user:ip:192.0.2.1", "from:192.0.2.1+global", "input:to=ba7816bf8f01cfea414140de5dae2223"];
    assert_eq!(limits(&request), expected.map(|client| format!("/|{client} 1/second")));

    request.facts.answers = vec![(Question::Input("to".into()), Value::List(Vec::new()))];
    assert_eq!(limits(&request)[2], "/|input:to=ip:192.0.2.1 1/second");
}

#[test]
fn an_interrupted_wait_gives_back_its_turn_and_its_permit() {
    let limiter =
        Limiter::new(Config::parse(b"memory://", &[]).unwrap(), Clock::Injected(Rc::new(|| Ok(SECOND))));
    let request = request(r#"{"/": {"limit": "2/s queue 1", "concurrency": 2}}"#, "/");
    let admit = |slept: Result<()>| {
        let decision = Admission::new(request.charges()?).admit(&limiter, |_| slept.clone());
        decision.map(|decision| decision.map(|decision| (decision.verdict.allowed, decision.verdict.delay)))
    };
    assert_eq!(admit(Ok(())), Ok(Some((true, 0))));
    assert_eq!(admit(Err(Outage::Interrupted.into())), Err(Outage::Interrupted.into()));
    assert_eq!(admit(Ok(())), Ok(Some((true, SECOND / 2))));
}

#[test]
fn a_rule_lists_its_plans_and_what_it_depends_on() {
    let rules =
        r#"{"/a": null, "/b": {"by": {"ip+input:to": {"default": "1/s", "pro": null}}, "concurrency": 1}}"#;
    let rules = compile(rules).unwrap();
    let all = rules.all();
    let [rule] = rules.get(&all).collect::<Vec<_>>()[..] else { panic!("an exemption is no rule") };
    assert_eq!((rule.id.as_str(), rule.plans()), ("/b", [&b"pro"[..]].into()));
    assert_eq!(rule.depends_on(), ["concurrency", "input"].into());
}

#[test]
fn a_mistake_is_placed_and_explained() {
    for (rule, cause) in [
        ("100", "100 has no period"),
        ("true", "got a boolean"),
        ("{}", "no limit is given"),
        (r#"{"limit": null}"#, "make the rule null"),
        (r#"{"limit": 1.5, "windowSeconds": 1}"#, "limit: expected a whole number"),
        (r#"{"limit": "1/s", "windowSeconds": 60}"#, "windowSeconds would be ignored"),
        (r#"{"limit": 1, "windowSeconds": 0}"#, "windowSeconds: expected a number of seconds"),
        (r#"{"limit": 1, "window_seconds": 1}"#, "did you mean windowSeconds"),
        (r#"{"limt": "1/s"}"#, "did you mean limit?"),
        (r#"{"limit": "1/s", "TTL": 5}"#, "did you mean ttl?"),
        (r#"{"limit": "1/s", "refund": [200]}"#, "did you mean refundWhen?"),
        (r#"{"deny": true}"#, r#"the limit "0/minute""#),
        (r#"{"exempt": true}"#, "make the rule null"),
        (r#"{"limit": "1/s", "burst": 5}"#, "goes in the limit's text"),
        (r#"{"limit": 1, "period": 5}"#, "windowSeconds"),
        (r#"{"max": 1}"#, "did you mean limit?"),
        (r#"{"limit": "1/s", "key": "ip"}"#, "did you mean by?"),
        (r#"{"limit": "1/s", "methods": ["GET"]}"#, "goes in the pattern"),
        (r#"{"limit": "1/s", "trusted_proxies": []}"#, "argument of the middleware"),
        (r#"{"limit": "1/s", "colour": 1}"#, "expected one of limit, windowSeconds, by,"),
        (r#"{"limit": {"pro": "1/s"}}"#, r#"needs "default""#),
        (r#"{"limit": {"default": "1/s", "pro": "fast"}}"#, r#"limit: plan "pro": "#),
        (r#"{"pro": "2/s", "default": "1/s"}"#, r#"goes under "limit""#),
        (r#"{"limit": "1/s", "by": "user"}"#, r#"by: "user" is not client"#),
        (r#"{"limit": "1/s", "by": "input:a, ip"}"#, "is not client"),
        (r#"{"limit": "1/s", "by": []}"#, "at least one part"),
        (r#"{"limit": "1/s", "by": {"ip": "1/s"}}"#, r#"drop "limit""#),
        (r#"{"limit": "1/s", "cost": -1}"#, "cost: expected"),
        (r#"{"limit": "1/s", "ttl": 5}"#, "needs concurrency"),
        (r#"{"limit": "1/s", "refundWhen": ["2xx"]}"#, "HTTP statuses"),
        (r#"{"limit": "1/s", "onFailure": "local"}"#, r#""allow" or "deny""#),
        (r#"{"limit": "1/s", "maxWait": "NaN"}"#, "maxWait: expected"),
        (&format!(r#"{{"by": ["ip", "global"], "limit": "{}"}}"#, ["1/s"; 17].join(";")), "at most 32"),
        (r#"[{"limit": "1/s"}, {"limit": "9/s", "cost": 2}]"#, "a name of its own"),
    ] {
        let error = compile(&format!(r#"{{"/x": {rule}}}"#)).err().expect(rule).to_string();
        assert!(error.starts_with(r#"rule "/x": "#) && error.contains(cause), "{rule}: {error}");
    }
}
