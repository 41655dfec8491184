//! Runs `tests/cases.json` on each store.

use crate::decision::Decision;
use crate::decision::Hit;
use crate::limit::Limit;
use crate::limiter::Limiter;
use crate::time::{Micros, from_seconds, to_seconds};
use serde_json::{Value, json};

use super::support::{START, Servers, Time, limit};

#[test]
fn every_case_passes_on_every_store() {
    let cases: Value = serde_json::from_str(include_str!("../cases.json")).unwrap();
    let (servers, time) = (Servers::start(), Time::new());
    for case in ["core", "quotas"].iter().flat_map(|group| cases[group].as_array().unwrap()) {
        let name = case["name"].as_str().unwrap();
        for (store, limiter) in servers.each_store(name, &time) {
            time.set(START);
            let mut last_charge = None;
            for (index, step) in case["steps"].as_array().unwrap().iter().enumerate() {
                let found = run_step(&limiter, &time, case, step, &mut last_charge);
                for (field, expected) in step["expect"].as_object().into_iter().flatten() {
                    assert_eq!(&found[field], expected, "{name}, {store}, step {index}: {field}");
                }
            }
        }
    }
}

fn run_step(
    limiter: &Limiter,
    time: &Time,
    case: &Value,
    step: &Value,
    last_charge: &mut Option<Decision>,
) -> Value {
    let span = |field: &str| -> Micros { from_seconds(step[field].as_f64().unwrap_or(0.0)) };
    if step["at"].is_number() {
        time.set(START + span("at"));
    }
    let limits: Vec<(&str, Limit)> = match step.get("limit").unwrap_or(&case["limit"]) {
        Value::Object(by_key) => {
            by_key.iter().map(|(key, text)| (&key[..], limit(text.as_str().unwrap()))).collect()
        }
        text => vec![(step["key"].as_str().unwrap_or("k"), limit(text.as_str().unwrap()))],
    };
    let cost = step["cost"].as_i64().unwrap_or(1);
    let asks: Vec<Hit> = limits.iter().map(|(key, limit)| Hit::new(key.as_bytes(), limit, cost)).collect();
    let (mut admitted, mut fields) = (0, Value::Null);
    for repeat in 0..step["times"].as_i64().unwrap_or(1) {
        time.advance(if repeat > 0 { span("every") } else { 0 });
        let verdict = match step["call"].as_str().unwrap_or("consume") {
            "consume" | "consumeAll" | "reserve" => {
                Some(last_charge.insert(limiter.consume_all(&asks, span("maxWait")).unwrap()).verdict)
            }
            "peek" => Some(limiter.peek(asks[0]).unwrap().verdict),
            "adjust" => Some(limiter.adjust(asks[0]).unwrap().verdict),
            "settle" => limiter.settle(last_charge.as_ref().unwrap(), |_| Some(cost)).map(|_| None).unwrap(),
            "block" => limiter.block(asks[0].key, asks[0].limit, span("seconds")).map(|()| None).unwrap(),
            "reset" => limiter.reset(asks[0].key, asks[0].limit).map(|()| None).unwrap(),
            other => panic!("unknown call {other}"),
        };
        let Some(verdict) = verdict else { continue };
        admitted += i64::from(verdict.allowed);
        fields = json!({
            "allowed": verdict.allowed, "remaining": verdict.remaining, "reset": verdict.reset_seconds(),
            "retryAfter": verdict.retry_after(), "delay": to_seconds(verdict.delay), "admitted": admitted,
        });
    }
    fields
}
