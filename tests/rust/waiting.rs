use std::cell::Cell;

use crate::decision::Hit;
use crate::decision::Verdict;
use crate::limit::Limit;
use crate::limiter::{Limiter, Patience};
use crate::time::{HOUR, MILLISECOND, Micros, SECOND};

use super::support::{Servers, Time, consume, limit};

/// Waits on the injected clock, running `meanwhile` in the first sleep. Returns how long it slept.
fn wait(
    limiter: &Limiter,
    time: &Time,
    limit: &Limit,
    max_wait: Micros,
    meanwhile: impl FnOnce(),
) -> (Verdict, Micros) {
    let (start, meanwhile) = (time.now(), Cell::new(Some(meanwhile)));
    let sleep = |span| {
        meanwhile.take().into_iter().for_each(|act| act());
        time.advance(span);
        Ok(())
    };
    let decision =
        limiter.wait(&[Hit::new(b"k", limit, 1)], Patience { max_wait, only_for_queues: false }, sleep);
    (decision.unwrap().verdict, time.now() - start)
}

#[test]
fn a_wait_sleeps_just_long_enough_or_not_at_all() {
    let (servers, time) = (Servers::start(), Time::new());
    for (store, limiter) in servers.each_store("", &time) {
        for limit in ["1/second", "1/second unaligned", "1/second bucket", "1/second queue 3"].map(limit) {
            consume(&limiter, "k", &limit, 1);
            let (verdict, slept) = wait(&limiter, &time, &limit, SECOND - 1, || ());
            assert_eq!((verdict.allowed, slept), (false, 0), "{store}, {limit}");
            let (verdict, slept) = wait(&limiter, &time, &limit, SECOND, || ());
            assert_eq!((verdict.allowed, verdict.delay, slept), (true, 0, SECOND), "{store}, {limit}");
        }
    }
}

#[test]
fn a_full_queue_turns_a_waiter_away_at_once() {
    let (servers, time, limit) = (Servers::start(), Time::new(), limit("10/second queue 1"));
    for (_, limiter) in servers.each_store("", &time) {
        consume(&limiter, "k", &limit, 2);
        let (verdict, slept) = wait(&limiter, &time, &limit, HOUR, || ());
        assert_eq!((verdict.allowed, slept), (false, 0));
    }
}

#[test]
fn a_block_set_during_the_sleep_is_honoured() {
    let (servers, time, limit) = (Servers::start(), Time::new(), limit("10/second queue 5"));
    for (store, limiter) in servers.each_store("", &time) {
        let block = || limiter.block(b"k", &limit, 3 * SECOND).unwrap();
        consume(&limiter, "k", &limit, 1);
        let (verdict, slept) = wait(&limiter, &time, &limit, HOUR, block);
        assert_eq!((verdict.allowed, slept), (true, 3 * SECOND), "{store}");
        let (verdict, slept) = wait(&limiter, &time, &limit, SECOND, block);
        assert_eq!((verdict.allowed, slept), (false, 100 * MILLISECOND), "{store}");
    }
}

#[test]
fn only_a_waiter_that_is_turned_away_earns_the_penalty() {
    let (servers, time, limit) = (Servers::start(), Time::new(), limit("1/second penalty 1h"));
    for (store, limiter) in servers.each_store("", &time) {
        consume(&limiter, "k", &limit, 1);
        assert!(wait(&limiter, &time, &limit, SECOND, || ()).0.allowed, "{store}");
        assert_eq!(wait(&limiter, &time, &limit, MILLISECOND, || ()).0.delay, HOUR, "{store}");
    }
}

#[test]
fn a_waiter_on_several_limits_is_charged_when_it_goes() {
    let (servers, time, both) = (Servers::start(), Time::new(), limit("10/second queue 20; 1/500ms"));
    for (store, limiter) in servers.each_store("", &time) {
        limiter.adjust(Hit::new(b"k", &limit("10/second queue 20"), 5)).unwrap();
        let slept = [0; 3].map(|_| wait(&limiter, &time, &both, HOUR, || ()).1);
        assert_eq!(slept, [500 * MILLISECOND; 3], "{store}");
    }
}
