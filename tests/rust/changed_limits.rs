//! Limits that change, and limits that meet on one counter.

use crate::decision::Hit;
use crate::time::{DAY, HOUR, MILLISECOND, SECOND};
use redis::Commands;

use super::support::{START, Servers, Time, consume, limit, peek};

#[test]
fn a_denial_under_a_tightened_limit_keeps_the_usage_for_as_long_as_it_says() {
    let (servers, time) = (Servers::start(), Time::new());
    for (before, after, later) in [
        ("5/minute burst 5", "1/minute burst 5", 61 * SECOND),
        ("5/minute as login", "5/hour as login", 61 * SECOND),
        ("5/month", "5/month from 15", 11 * DAY),
    ] {
        for (store, limiter) in servers.each_store(after, &time) {
            time.set(START + 19 * DAY);
            consume(&limiter, "k", &limit(before), 5);
            let denial = consume(&limiter, "k", &limit(after), 5);
            if store == "redis" {
                let names: Vec<String> = servers.connection().keys(format!("{after}*")).unwrap();
                let ttl: i64 = servers.connection().pttl(&names[0]).unwrap();
                let real_now = jiff::Timestamp::now().as_microsecond();
                assert!(real_now + (ttl + 1) * MILLISECOND >= denial.now + denial.delay, "{after}");
            }
            time.advance(later);
            assert_eq!(
                consume(&limiter, "k", &limit(after), 5).delay,
                denial.delay - later,
                "{store}, {after}"
            );
        }
    }
}

#[test]
fn rules_of_different_paces_on_one_counter_are_each_exact() {
    let (servers, time) = (Servers::start(), Time::new());
    for (text, pause, admitted) in [
        ("10/second burst 10; 1/second burst 100", 200 * MILLISECOND, 100),
        ("5/second as x; 5000/day as x", 500 * MILLISECOND, 100),
        ("3/second fixed as x; 60/minute fixed as x", 250 * MILLISECOND, 60),
        ("100/minute; 10/minute", MILLISECOND, 10),
    ] {
        for (store, limiter) in servers.each_store(text, &time) {
            time.set(START);
            let hits =
                (0..100).filter(|_| (consume(&limiter, "k", &limit(text), 1).allowed, time.advance(pause)).0);
            assert_eq!(hits.count(), admitted, "{store}, {text}");
        }
    }
}

#[test]
fn no_call_wipes_a_quota_by_naming_it_a_little_differently() {
    let (servers, time) = (Servers::start(), Time::new());
    for (quota, other, used_at, named_at) in [
        ("1000/month from 15", "1000/month", 19 * DAY, 32 * DAY),
        ("1000/month", "1000/month from 15", 3 * DAY, 20 * DAY),
        ("1000/day fixed America/New_York", "1000/day fixed", 20 * HOUR, 25 * HOUR),
        ("1000/month as plan", "500/month from 2 Asia/Tokyo as Plan", 0, 2 * DAY),
    ] {
        for (store, limiter) in servers.each_store(quota, &time) {
            time.set(START + used_at);
            let ends = time.now() + consume(&limiter, "k", &limit(quota), 900).reset;
            time.set(START + named_at);
            limiter.adjust(Hit::new(b"k", &limit(other), -1)).unwrap();
            let verdict = peek(&limiter, "k", &limit(quota));
            assert_eq!((verdict.remaining, time.now() + verdict.reset), (101, ends), "{store}, {quota}");
        }
    }
}

#[test]
fn a_denial_of_no_cost_keeps_the_usage_too() {
    let (servers, time) = (Servers::start(), Time::new());
    let [.., (_, limiter)] = servers.each_store("", &time);
    consume(&limiter, "k", &limit("5/second as a"), 5);
    let expiry = || servers.connection().pttl::<_, i64>("{k}:s=a").unwrap();
    let before = expiry();
    assert!(!peek(&limiter, "k", &limit("2/hour as a")).allowed && expiry() <= before);
    assert!(!consume(&limiter, "k", &limit("2/hour as a"), 0).allowed && expiry() > before + 3_000_000);
}
