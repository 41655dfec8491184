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

/// Gives each of `keys` keys `hits` hits at distinct times, which must all be served. Returns the evictions so far.
fn fill(limiter: &Limiter, time: &Time, text: &str, keys: usize, hits: usize) -> u64 {
    let limit = limit(text);
    for _ in 0..hits {
        time.advance(MILLISECOND);
        for key in 0..keys {
            let verdict = consume(limiter, &format!("fresh:{key}"), &limit, 1);
            assert!(verdict.allowed && !verdict.degraded, "{text}");
        }
    }
    limiter.stats().unwrap().count(Event::Eviction)
}

#[test]
fn a_ceiling_holds_the_documented_numbers_exactly() {
    for (text, keys, hits) in [
        ("1/hour unaligned", 350_000, 1),
        ("7/hour", 120_000, 7),
        ("100/hour", 10_000, 100),
        ("1000/hour", 500, 1000),
    ] {
        let ((limiter, time), limit) = (table("64M"), limit(text));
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
    let ((limiter, time), limit) = (table("2M"), limit("1000/second"));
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
    assert!(census.log_capacity < 100 * 1000 * 3 / 5, "the logs would have fitted");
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
fn a_table_of_spent_keys_serves_and_limits_new_ones_and_gives_up_blocks_last() {
    let (limiter, time) = table("1M");
    let (once, twice) = (limit("1/hour"), limit("2/hour"));
    (0..200).for_each(|key| limiter.block(format!("blocked {key}").as_bytes(), &once, HOUR).unwrap());
    assert!(fill(&limiter, &time, "1/hour", 30_000, 1) > 20_000);

    for key in (0..200).map(|key| format!("new {key}")) {
        let calls = [0; 3].map(|_| {
            time.advance(1);
            consume(&limiter, &key, &twice, 1)
        });
        assert_eq!(calls.map(|it| (it.allowed, it.degraded)), [(true, false), (true, false), (false, false)]);
    }
    assert!((0..200).all(|key| !peek(&limiter, &format!("blocked {key}"), &once).allowed));
    limiter.block(b"new", &once, MINUTE).unwrap();
    assert!(!peek(&limiter, "new", &once).allowed);
    let permits = [0; 2].map(|_| limiter.acquire(b"new", 1, MINUTE).unwrap().permit);
    assert!(permits[0].is_some() && permits[1].is_none());
}

#[test]
fn neither_short_windows_nor_long_quotas_starve_the_other_kind() {
    for (flood, text) in [("1/month", "5/minute"), ("1/minute", "1000/month")] {
        let ((limiter, time), limit) = (table("2M"), limit(text));
        let keys = || (0..1000).map(|key| format!("other {key}"));
        fill(&limiter, &time, flood, 40_000, 1);
        keys().for_each(|key| _ = consume(&limiter, &key, &limit, 1));
        fill(&limiter, &time, &format!("{flood} as second"), 40_000, 1);

        let kept = keys().filter(|key| peek(&limiter, key, &limit).remaining < limit.policies()[0].capacity);
        assert!(kept.count() >= 980, "{text}");
    }
}

#[test]
fn permits_past_all_room_are_still_granted() {
    let (limiter, time) = table("1M");
    for _ in 0..8000 {
        time.advance(1);
        assert!(limiter.acquire(b"k", 10_000, HOUR).unwrap().permit.is_some());
    }
    assert!(limiter.stats().unwrap().count(Event::Eviction) > 0);
}

#[test]
fn logs_stay_exact_while_the_arena_is_packed_again_and_again() {
    let (limiter, time) = table("2M");
    let limit = limit("200/second");
    for round in 0..3000 {
        time.advance(10 * MILLISECOND);
        for key in 0..60 {
            let verdict = consume(&limiter, &key.to_string(), &limit, 1);
            assert_eq!((verdict.remaining, verdict.degraded), (200 - (round + 1).min(100), false));
        }
    }
}
