//! What shared memory holds, and what it gives up when it is full.

use crate::decision::Hit;
use crate::limiter::Limiter;
use crate::store::host::Event;
use crate::time::{HOUR, MILLISECOND, MINUTE, SECOND};

use super::support::{START, Time, config, consume, limit, peek};

fn table(size: &str) -> (Limiter, Time) {
    let time = Time::new();
    (Limiter::new(config("memory://", &[("size", size)]), time.clock()), time)
}

/// Gives each of `keys` keys `hits` hits at distinct times. Returns how many decisions were degraded.
fn fill(limiter: &Limiter, time: &Time, text: &str, keys: usize, hits: usize) -> usize {
    let limit = limit(text);
    let round = |_| {
        time.advance(MILLISECOND);
        (0..keys).filter(|key| consume(limiter, &format!("fresh:{key}"), &limit, 1).degraded).count()
    };
    (0..hits).map(round).sum()
}

#[test]
fn the_default_size_holds_the_documented_numbers_exactly() {
    for (text, keys, hits) in [
        ("1/hour unaligned", 130_000, 1),
        ("7/hour", 100_000, 7),
        ("100/hour", 5_000, 100),
        ("1000/hour", 120, 1000),
    ] {
        let ((limiter, time), limit) = (table("32M"), limit(text));
        assert_eq!(fill(&limiter, &time, text, keys, hits), 0, "{text}");
        time.set(START + HOUR + MILLISECOND);
        assert!(
            (0..keys).all(|key| peek(&limiter, &format!("fresh:{key}"), &limit).remaining == 1),
            "{text}"
        );
    }
}

#[test]
fn too_many_long_logs_are_thinned_and_no_key_is_admitted_more() {
    let ((limiter, time), limit) = (table("1M"), limit("1000/second"));
    let mut admitted = vec![Vec::new(); 100];
    for _ in 0..5000 {
        time.advance(700);
        for (key, hits) in admitted.iter_mut().enumerate() {
            let verdict = consume(&limiter, &key.to_string(), &limit, 1);
            hits.extend(verdict.allowed.then_some(time.now()));
            let within = |span| (hits.len() - hits.partition_point(|&hit| hit <= time.now() - span)) as i64;
            assert!(
                (within(SECOND)..=within(SECOND + 20 * MILLISECOND)).contains(&(1000 - verdict.remaining))
            );
            assert!(!verdict.degraded);
        }
    }
    let (_, census) = limiter.census().unwrap();
    assert!(census.log_capacity < 100 * 1000 / 2, "the logs would have fitted");
}

#[test]
fn a_flood_of_fresh_keys_forgives_nobody_and_spares_long_quotas() {
    for (keys, hits) in [(50_000, 1), (6_000, 14)] {
        let (limiter, time) = table("1M");
        let (short, monthly) = (limit("20/minute"), limit("100000/month"));
        for _ in 0..20 {
            time.advance(1);
            consume(&limiter, "exhausted", &short, 1);
        }
        // Exhausted, and then added to under a looser limit; and exhausted only by a stricter one.
        consume(&limiter, "added to", &short, 20);
        for key in ["added to", "lowered"] {
            limiter.adjust(Hit::new(key.as_bytes(), &limit("1000000/minute"), 20)).unwrap();
        }
        assert!(!peek(&limiter, "lowered", &short).allowed);
        consume(&limiter, "nearly", &short, 19);
        consume(&limiter, "quota", &monthly, 1);
        limiter.block(b"blocked", &short, HOUR).unwrap();
        let permit = limiter.acquire(b"busy", 1, HOUR).unwrap().permit.unwrap();

        assert!(fill(&limiter, &time, "20/minute", keys, hits) > 0);

        assert!(limiter.stats().unwrap().count(Event::Eviction) > 0);
        for key in ["exhausted", "added to", "lowered"] {
            assert_eq!(peek(&limiter, key, &short).remaining, 0, "{key}");
        }
        assert_eq!(peek(&limiter, "nearly", &short).remaining, 1);
        assert_eq!(peek(&limiter, "quota", &monthly).remaining, 99_999);
        assert!(!peek(&limiter, "blocked", &short).allowed);
        assert!(limiter.renew(&permit).unwrap());
    }
}

#[test]
fn when_nothing_can_go_a_new_key_is_denied_and_its_call_charges_nothing() {
    let (limiter, time) = table("1M");
    let (daily, once) = (limit("10/day"), limit("1/minute"));
    consume(&limiter, "old", &daily, 1);
    fill(&limiter, &time, "1/minute", 30_000, 1);

    let verdict =
        limiter.consume_all(&[Hit::new(b"old", &daily, 1), Hit::new(b"new", &once, 1)], 0).unwrap().verdict;
    assert_eq!((verdict.allowed, verdict.degraded, verdict.violated), (false, true, 0));
    assert_eq!(peek(&limiter, "old", &daily).remaining, 9);
    assert!(limiter.block(b"new", &once, MINUTE).is_err());
    assert!(limiter.acquire(b"new", 1, MINUTE).unwrap().permit.is_none());

    time.advance(2 * MINUTE);
    assert_eq!(fill(&limiter, &time, "1/minute", 2_000, 1), 0);
}

#[test]
fn logs_stay_exact_while_the_arena_is_packed_again_and_again() {
    let (limiter, time) = table("1M");
    let limit = limit("200/second");
    for round in 0..3000 {
        time.advance(10 * MILLISECOND);
        for key in 0..60 {
            let verdict = consume(&limiter, &key.to_string(), &limit, 1);
            assert_eq!((verdict.remaining, verdict.degraded), (200 - (round + 1).min(100), false));
        }
    }
}
