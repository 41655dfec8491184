//! A refund gives back the caller's own charge, and never another's.

use crate::decision::Hit;
use crate::time::{HOUR, MILLISECOND, Micros, SECOND};
use fastrand::Rng;

use super::model::Model;
use super::support::{Servers, Time, charge, consume, limit, peek};

#[test]
fn a_refund_after_a_reset_credits_no_later_hit() {
    let (servers, time) = (Servers::start(), Time::new());
    for (store, limiter) in servers.each_store("", &time) {
        for limit in
            ["5/hour", "5/hour fixed", "5/hour unaligned", "5/hour bucket", "5/hour approximate"].map(limit)
        {
            let early = charge(&limiter, "k", &limit, 2);
            limiter.reset(b"k", &limit).unwrap();
            time.advance(1);
            consume(&limiter, "k", &limit, 3);
            limiter.settle(&early, |_| Some(0)).unwrap();
            assert_eq!(consume(&limiter, "k", &limit, 0).remaining, 2, "{store}, {limit}");
        }
    }
}

#[test]
fn the_hits_that_are_not_refunded_keep_within_a_bucket() {
    let (servers, time, limit) = (Servers::start(), Time::new(), limit("1/second burst 100"));
    for (store, limiter) in servers.each_store("", &time) {
        let (mut rng, mut open, mut kept) = (Rng::with_seed(5), Vec::new(), Vec::<(Micros, i64)>::new());
        for _ in 0..4000 {
            time.advance(rng.choice([0, 0, 0, 1, 9, 49]).unwrap() * SECOND);
            let cost = rng.choice([1, 10, 25, 50]).unwrap();
            if rng.u8(..3) == 0 && !open.is_empty() {
                limiter.settle(&open.swap_remove(rng.usize(..open.len())), |_| Some(0)).unwrap();
            } else if open.len() < 4 && rng.bool() {
                open.push(charge(&limiter, "k", &limit, cost));
            } else {
                kept.extend(consume(&limiter, "k", &limit, cost).allowed.then_some((time.now(), cost)));
            }
        }
        let mut model = Model::new(&limit.policies()[0]);
        for (now, cost) in kept {
            model.add(now, cost);
            assert!(model.usage(now) <= 100, "{store}");
        }
    }
}

#[test]
fn a_buckets_charges_can_be_refunded_in_any_order() {
    let (servers, time, limit) = (Servers::start(), Time::new(), limit("10/hour bucket"));
    for (store, limiter) in servers.each_store("", &time) {
        for order in [[0, 1, 2], [2, 1, 0], [1, 2, 0]] {
            let charges = [0; 3].map(|_| (charge(&limiter, "k", &limit, 2), time.advance(MILLISECOND)).0);
            order.iter().for_each(|&index| assert!(limiter.settle(&charges[index], |_| Some(0)).unwrap()));
            assert_eq!(peek(&limiter, "k", &limit).remaining, 10, "{store}");
        }
    }
}

#[test]
fn only_the_last_booked_turn_is_given_to_another() {
    let (servers, time) = (Servers::start(), Time::new());
    for (store, limiter) in servers.each_store("", &time) {
        for limit in ["10/second queue 9", "10/second burst 1"].map(limit) {
            let reserve = || limiter.consume_all(&[Hit::new(b"k", &limit, 1)], HOUR).unwrap();
            let turns = [0; 4].map(|_| reserve());
            limiter.settle(&turns[1], |_| Some(0)).unwrap();
            let next = reserve();
            assert_eq!(next.verdict.delay, 400 * MILLISECOND, "{store}, {limit}");
            limiter.settle(&next, |_| Some(0)).unwrap();
            assert_eq!(reserve().verdict.delay, 400 * MILLISECOND, "{store}, {limit}");
        }
    }
}
