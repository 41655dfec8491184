//! Shared memory that grows: nothing is lost on the way, and it stops at its ceiling.

use std::thread;

use fastrand::Rng;

use super::model::Model;
use super::support::{Time, config, consume, limit, peek};
use crate::decision::Hit;
use crate::limiter::Limiter;
use crate::store::host::Event;
use crate::time::{Clock, HOUR, MILLISECOND, SECOND};

fn dsn(folder: &tempfile::TempDir) -> String {
    format!("shm://{}/test?timeout=20&on_failure=throw", folder.path().display())
}

fn file_len(limiter: &Limiter) -> u64 {
    limiter.path().unwrap().metadata().unwrap().len()
}

#[test]
fn a_million_and_a_half_counters_are_exact_at_the_default_settings() {
    let (folder, time) = (tempfile::tempdir().unwrap(), Time::new());
    let (limiter, limit) = (Limiter::new(config(&dsn(&folder), &[]), time.clock()), limit("9/month"));
    peek(&limiter, "any", &limit);
    assert!(file_len(&limiter) <= 2 << 20);

    let used = |key: i64| key % 9 + 1;
    assert!((0..1_500_000).all(|key| consume(&limiter, &key.to_string(), &limit, used(key)).allowed));
    assert!((0..1_500_000).all(|key| peek(&limiter, &key.to_string(), &limit).remaining == 9 - used(key)));
    assert_eq!(limiter.stats().unwrap().count(Event::Eviction), 0);
    assert!(file_len(&limiter) <= 256 << 20, "{}", file_len(&limiter));
}

#[test]
fn traces_with_growth_at_random_points_follow_the_model() {
    let limits =
        ["40/20s", "30/7s fixed", "30/9s unaligned", "30/8s approximate", "3/second burst 30"].map(limit);
    for seed in 0..std::env::var("SEEDS").map_or(12, |seeds| seeds.parse().unwrap()) {
        let (folder, time, rng) = (tempfile::tempdir().unwrap(), Time::new(), &mut Rng::with_seed(seed));
        // Each has a mapping of its own, and the file outgrows the first one's.
        let open = |size| Limiter::new(config(&dsn(&folder), &[("size", size)]), time.clock());
        let (reader, writers) = (open("1M"), [open("48M"), open("64M")]);
        peek(&reader, "any", &limits[0]);
        let mut models: Vec<_> = (0..60).map(|key| Model::new(&limits[key % 5].policies()[0])).collect();
        let (mut sizes, mut crowd) = (vec![file_len(&reader)], 0);
        for step in 0..4000 {
            time.advance(rng.i64(1..8 * MILLISECOND));
            let (key, cost, now, writer) =
                (rng.usize(..60), rng.i64(1..4), time.now(), &writers[rng.usize(..2)]);
            let (name, limit, model) = (format!("key {key}"), &limits[key % 5], &mut models[key]);
            match rng.u16(..400) {
                0..4 => {
                    for _ in 0..rng.usize(..2000) {
                        crowd += 1;
                        time.advance(1);
                        consume(writer, &rng.usize(..crowd).to_string(), &limits[0], 1);
                    }
                }
                4..6 => {
                    writer.block(name.as_bytes(), limit, SECOND).unwrap();
                    model.block(now + SECOND);
                }
                6..30 => {
                    writer.adjust(Hit::new(name.as_bytes(), limit, -cost)).unwrap();
                    model.add(now, -cost);
                }
                _ => {
                    let admits = model.admits(now, cost, 0);
                    assert_eq!(
                        consume(writer, &name, limit, cost).allowed,
                        admits,
                        "seed {seed}, step {step}"
                    );
                    model.add(now, if admits { cost } else { 0 });
                }
            }
            let verdict = peek(&reader, &name, limit);
            let expected = (model.remaining(time.now()), model.wait(time.now(), 1));
            assert_eq!((verdict.remaining, verdict.delay), expected, "seed {seed}, step {step}");
            sizes.push(file_len(&reader));
        }
        sizes.dedup();
        assert!(sizes.len() > 5 && file_len(&reader) > 1 << 20, "seed {seed} grew by {sizes:?}");
    }
}

#[test]
fn threads_that_grow_it_together_lose_no_hit() {
    let folder = tempfile::tempdir().unwrap();
    let (config, limit_text) = (config(&dsn(&folder), &[("size", "64M")]), "20/day; 20/day unaligned");
    let work = |start: usize| {
        let (limiter, limit) = (Limiter::new(config.clone(), Clock::System), limit(limit_text));
        (0..30_000).for_each(|key| _ = consume(&limiter, &((start + key) % 30_000).to_string(), &limit, 1));
    };
    thread::scope(|scope| (0..6).for_each(|thread| _ = scope.spawn(move || work(thread * 5000))));

    let limiter = Limiter::new(config, Clock::System);
    for limit in limit_text.split(';').map(limit) {
        assert!((0..30_000).all(|key| peek(&limiter, &key.to_string(), &limit).remaining == 14));
    }
}

#[test]
fn it_stops_at_the_ceiling_and_goes_on_when_that_is_raised() {
    let (folder, time, limit) = (tempfile::tempdir().unwrap(), Time::new(), limit("5/day"));
    let open = |size| Limiter::new(config(&dsn(&folder), &[("size", size)]), time.clock());
    let fill = |limiter: &Limiter, name: &str| {
        let before = limiter.stats().unwrap().count(Event::Eviction);
        for hit in 0..120_000 {
            time.advance(1);
            consume(limiter, &format!("{name} {}", hit / 3), &limit, 1);
        }
        limiter.stats().unwrap().count(Event::Eviction) - before
    };
    assert!(fill(&open("2M"), "early") > 0);
    assert!(file_len(&open("2M")) <= 2 << 20);

    time.advance(HOUR);
    assert_eq!(fill(&open("32M"), "late"), 0);
}
