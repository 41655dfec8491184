//! The deny cache, leases and the fallback, on simulated hosts that share one Redis and one clock.

use crate::limit::Limit;
use crate::limiter::Limiter;
use crate::time::{HOUR, MILLISECOND, Micros, SECOND};
use fastrand::Rng;

use super::model::Model;
use super::support::{Servers, Time, charge, consume, limit, peek};

fn hosts(servers: &Servers, time: &Time, count: usize, options: &[(&str, &str)]) -> Vec<Limiter> {
    let host = |index: usize| {
        Limiter::new(servers.config(&servers.redis_dsn(), &index.to_string(), options), time.clock())
    };
    (0..count).map(host).collect()
}

fn trips(hosts: &[Limiter]) -> u64 {
    hosts.iter().map(|host| host.stats().unwrap().round_trips()).sum()
}

/// Sends hits to random hosts, and holds those admitted to an exact model. Returns their total cost.
fn load(
    hosts: &[Limiter],
    time: &Time,
    key: &str,
    limit: &Limit,
    hits: usize,
    mut next: impl FnMut() -> (Micros, i64),
) -> i64 {
    let (mut rng, mut model, mut admitted) = (Rng::with_seed(4), Model::new(&limit.policies()[0]), 0);
    for _ in 0..hits {
        let (pause, cost) = next();
        time.advance(pause);
        if consume(rng.choice(hosts).unwrap(), key, limit, cost).allowed {
            model.add(time.now(), cost);
            assert!(model.usage(time.now()) <= model.spec.capacity, "{key}: {limit} was exceeded");
            admitted += cost;
        }
    }
    admitted
}

#[test]
fn no_traffic_gets_more_than_the_limit_through_leases_or_the_deny_cache() {
    let (servers, time) = (Servers::start(), Time::new());
    for seed in 0..24 {
        let mut rng = Rng::with_seed(seed);
        let options = [("lease", rng.choice(["0.02", "0.3", "5"]).unwrap()), ("deny_cache", "0.1")];
        let hosts = hosts(&servers, &time, rng.usize(1..6), &options);
        let limit = limit(
            ["300/second fixed", "300/second bucket", "100/second burst 500", "40/second"][seed as usize % 4],
        );
        // Rushes and lulls of random lengths, so that leases are often spent late or left over.
        let mut pace = 1;
        let admitted = load(&hosts, &time, &format!("seed {seed}"), &limit, 3000, || {
            if rng.u8(..) < 3 {
                pace = rng.choice([1, 300, 3_000, 12_000]).unwrap();
            }
            let pause = if rng.u16(..700) == 0 { rng.i64(0..2 * SECOND) } else { rng.i64(0..=pace) };
            (pause, if seed % 3 == 0 { rng.i64(1..4) } else { 1 })
        });
        assert!(admitted >= 40);
    }
}

#[test]
fn steady_overload_gets_ninety_nine_percent_through_leases() {
    let (servers, time) = (Servers::start(), Time::new());
    let hosts = hosts(&servers, &time, 4, &[("lease", "0.1")]);
    for (text, promised) in
        [("1000/second fixed", 10_000), ("1000/second unaligned", 10_000), ("1000/second bucket", 11_000)]
    {
        for pause in [800, 250] {
            time.set(time.now() / SECOND * SECOND + SECOND - 1);
            let (key, limit) = (format!("{pause}"), limit(text));
            let admitted =
                load(&hosts, &time, &key, &limit, 10 * SECOND as usize / pause, || (pause as i64, 1));
            assert!(admitted * 100 >= promised * 99, "{text} every {pause} µs admitted {admitted}");
        }
    }
}

#[test]
fn a_hot_key_rarely_asks_redis_and_what_is_unspent_goes_back() {
    let (servers, time, limit) = (Servers::start(), Time::new(), limit("1_000_000/hour fixed"));
    let hosts = hosts(&servers, &time, 1, &[("lease", "1")]);
    for hit in 1..=5000 {
        assert_eq!(consume(&hosts[0], "k", &limit, 1).remaining, 1_000_000 - hit);
    }
    assert!(trips(&hosts) < 20);
    time.advance(2 * SECOND);
    assert_eq!(consume(&hosts[0], "k", &limit, 1).remaining, 1_000_000 - 5001);

    hosts[0].block(b"k", &limit, SECOND).unwrap();
    assert!(!consume(&hosts[0], "k", &limit, 1).allowed);
}

#[test]
fn a_refund_elsewhere_leaves_a_buckets_lease_its_margin() {
    let (servers, time, limit) = (Servers::start(), Time::new(), limit("100/second burst 1000"));
    let hosts = hosts(&servers, &time, 2, &[("lease", "0.5")]);
    let elsewhere = charge(&hosts[1], "k", &limit, 60);
    (0..33).for_each(|_| _ = consume(&hosts[0], "k", &limit, 1));
    hosts[1].settle(&elsewhere, |_| Some(0)).unwrap();
    time.advance(490 * MILLISECOND);
    let at_once = |host| (0..1200).filter(|_| consume(host, "k", &limit, 1).allowed).count();
    assert!(at_once(&hosts[1]) + at_once(&hosts[0]) <= 1000);
}

#[test]
fn a_host_without_its_folder_keeps_leases_in_the_memory_that_stands_in() {
    let (servers, time, limit) = (Servers::start(), Time::new(), limit("1_000_000/hour fixed"));
    let folder = format!("{}/redis.sock/none", servers.folder.path().display());
    let hosts = hosts(&servers, &time, 1, &[("lease", "1"), ("shm_dir", &folder)]);
    (0..50).for_each(|_| assert!(consume(&hosts[0], "k", &limit, 1).allowed));
    assert!((1..25).contains(&trips(&hosts)));
}

#[test]
fn only_a_flood_is_denied_without_asking_and_only_briefly() {
    let (servers, time, limit) = (Servers::start(), Time::new(), limit("2/minute; 9/hour"));
    let hosts = hosts(&servers, &time, 2, &[]);
    let first = charge(&hosts[0], "k", &limit, 2);
    let before = trips(&hosts);
    let denial = consume(&hosts[0], "k", &limit, 1);
    (0..1000).for_each(|_| assert_eq!(consume(&hosts[0], "k", &limit, 1), denial));
    assert_eq!(trips(&hosts) - before, 16);
    assert!(consume(&hosts[0], "k", &limit, 0).allowed, "another cost is another question");

    hosts[0].settle(&first, |_| Some(1)).unwrap();
    assert!(consume(&hosts[0], "k", &limit, 1).allowed, "a refund on this host is seen at once");

    (0..100).for_each(|_| assert!(!consume(&hosts[0], "k", &limit, 1).allowed));
    hosts[1].reset(b"k", &limit).unwrap();
    time.advance(100 * MILLISECOND);
    assert!(consume(&hosts[0], "k", &limit, 1).allowed, "a reset elsewhere is seen after deny_cache");
}

#[test]
fn a_cached_denial_ends_when_the_wait_does() {
    let (servers, time, limit) = (Servers::start(), Time::new(), limit("1/30ms"));
    let host = &hosts(&servers, &time, 1, &[])[0];
    let admitted = (0..300).filter(|_| (consume(host, "k", &limit, 1).allowed, time.advance(MILLISECOND)).0);
    assert_eq!(admitted.count(), 10);
}

#[test]
fn a_calendar_quota_is_never_leased_and_any_other_gets_its_units_back() {
    let (servers, time) = (Servers::start(), Time::new());
    let hosts = hosts(&servers, &time, 2, &[("lease", "1")]);
    let (monthly, rolling) = (limit("100000/month"), limit("100000/30d unaligned"));
    for limit in [&monthly, &rolling] {
        (0..4200).for_each(|_| assert!(consume(&hosts[0], "k", limit, 1).allowed));
    }
    assert_eq!(peek(&hosts[1], "k", &monthly).remaining, 100_000 - 4200);
    time.advance(25 * HOUR);
    consume(&hosts[0], "another key", &monthly, 1);
    assert_eq!(peek(&hosts[1], "k", &rolling).remaining, 100_000 - 4200);
}
