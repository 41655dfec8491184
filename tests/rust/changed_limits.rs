//! Limits that change, and limits that meet on one counter.

use crate::time::{DAY, MILLISECOND, SECOND};
use redis::Commands;

use super::support::{START, Servers, Time, consume, limit};

#[test]
fn a_denial_under_a_tightened_limit_keeps_the_usage_for_as_long_as_it_says() {
    let (servers, time) = (Servers::start(), Time::new());
    for (before, after, later) in [
        ("5/minute burst 5", "1/minute burst 5", 61 * SECOND),
        ("5/minute as login", "5/hour as login", 61 * SECOND),
        ("5/month", "5/month from 15", 13 * DAY),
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
