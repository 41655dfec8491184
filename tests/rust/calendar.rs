use crate::time::{DAY, HOUR, Micros};
use jiff::Timestamp;

use super::support::{Servers, Time, consume, limit, peek};

fn at(text: &str) -> Micros {
    text.parse::<Timestamp>().unwrap().as_microsecond()
}

#[test]
fn a_quota_ends_on_the_real_boundary() {
    let (servers, time) = (Servers::start(), Time::new());
    for (index, (text, now, end)) in [
        ("1/month from 31", "2055-01-31T00:00Z", "2055-02-28T00:00Z"),
        ("1/month from 31", "2055-02-28T00:00Z", "2055-03-31T00:00Z"),
        ("1/month from 30", "2056-02-01T00:00Z", "2056-02-29T00:00Z"),
        ("1/month from 15", "2055-01-14T23:59Z", "2055-01-15T00:00Z"),
        ("1/month Pacific/Auckland", "2055-05-31T13:00Z", "2055-06-30T12:00Z"),
        ("1/year America/New_York", "2055-01-01T04:00Z", "2055-01-01T05:00Z"),
        ("1/week fixed", "2055-01-01T00:00Z", "2055-01-04T00:00Z"),
        // Days of 23 and 25 hours, and one with no midnight.
        ("1/day fixed Europe/Berlin", "2055-03-27T23:00Z", "2055-03-28T22:00Z"),
        ("1/day fixed Europe/Berlin", "2055-10-30T22:00Z", "2055-10-31T23:00Z"),
        ("1/day fixed America/Havana", "2055-03-13T12:00Z", "2055-03-14T05:00Z"),
    ]
    .into_iter()
    .enumerate()
    {
        for (store, limiter) in servers.each_store(&index.to_string(), &time) {
            time.set(at(now));
            assert_eq!(
                consume(&limiter, "k", &limit(text), 1).reset,
                at(end) - at(now),
                "{store}: {text} at {now}"
            );
            time.set(at(end) - 1);
            assert!(!peek(&limiter, "k", &limit(text)).allowed);
            time.advance(1);
            assert!(peek(&limiter, "k", &limit(text)).allowed);
        }
    }
}

#[test]
fn a_new_billing_day_applies_after_the_period_that_has_begun_and_a_new_period_at_once() {
    let (servers, time) = (Servers::start(), Time::new());
    for (store, limiter) in servers.each_store("", &time) {
        time.set(at("2055-01-10T00:00Z"));
        consume(&limiter, "k", &limit("10/month; 10/month as plan"), 7);
        let moved = consume(&limiter, "k", &limit("100/month from 15"), 1);
        assert_eq!((moved.remaining, moved.reset), (92, 22 * DAY), "{store}");
        let shortened = peek(&limiter, "k", &limit("7/hour fixed as plan"));
        assert_eq!((shortened.allowed, shortened.delay), (false, HOUR), "{store}");
        time.advance(HOUR);
        assert_eq!(peek(&limiter, "k", &limit("7/hour fixed as plan")).remaining, 7, "{store}");
        time.set(at("2055-02-01T00:00Z"));
        let moved = consume(&limiter, "k", &limit("100/month from 15"), 1);
        assert_eq!((moved.remaining, moved.reset), (99, 14 * DAY), "{store}");
    }
}
