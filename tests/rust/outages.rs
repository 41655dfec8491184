//! An outage goes on from where Redis left off, and Redis learns what was admitted in it.

use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;

use fastrand::Rng;

use super::model::Model;
use super::support::{START, Servers, Time, charge, consume, limit, peek};
use crate::decision::{Decision, Hit};
use crate::limit::Limit;
use crate::limiter::Limiter;
use crate::store::host::BreakerState;
use crate::store::shm::Namespace;
use crate::time::{Clock, DAY, HOUR, MILLISECOND, MINUTE, SECOND};

/// A host whose way to Redis can be cut, through a link of its own to the socket.
struct Host<'a> {
    limiter: Limiter,
    servers: &'a Servers,
    link: PathBuf,
}

impl<'a> Host<'a> {
    fn new(servers: &'a Servers, name: &str, prefix: &str, clock: Clock) -> Self {
        let link = servers.folder.path().join(format!("{name}.sock"));
        let options = [("on_failure", "local"), ("deny_cache", "0"), ("prefix", prefix), ("size", "64M")];
        let config = servers.config(&format!("unix://{}", link.display()), name, &options);
        let host = Self { limiter: Limiter::new(config, clock), servers, link };
        host.mend();
        host
    }

    /// The breaker opens at once, so no call is in flight.
    fn cut(&self) {
        _ = std::fs::remove_file(&self.link);
        redis::cmd("CLIENT").arg(&["KILL", "TYPE", "normal"]).exec(&mut self.servers.connection()).unwrap();
        self.with_memory(|memory| {
            let breaker = memory.segment().breakers().of_shard(Some(0));
            (0..2).for_each(|_| {
                _ = breaker.fail(BreakerState::HalfOpen, crate::time::uptime() + 10 * SECOND, 0)
            });
        });
    }

    fn mend(&self) {
        _ = std::os::unix::fs::symlink(self.servers.folder.path().join("redis.sock"), &self.link);
        self.with_memory(|memory| {
            _ = memory.segment().breakers().of_shard(Some(0)).succeed(BreakerState::HalfOpen, 0)
        });
    }

    fn with_memory(&self, act: impl FnOnce(&Namespace)) {
        act(&self.limiter.context().unwrap().memory);
    }

    fn admits(&self, key: &str, limit: &Limit, tries: usize) -> usize {
        (0..tries).filter(|_| consume(&self.limiter, key, limit, 1).allowed).count()
    }

    /// Calls on another key until every debt has had its chance.
    fn pay(&self, calls: usize) {
        (0..calls).for_each(|_| assert!(!peek(&self.limiter, "other", &limit("1/second")).degraded));
    }
}

fn two_hosts<'a>(servers: &'a Servers, time: &Time) -> [Host<'a>; 2] {
    ["a", "b"].map(|name| Host::new(servers, name, "", time.clock()))
}

const KINDS: [&str; 6] =
    ["20/month", "20/hour fixed", "20/hour unaligned", "20/hour", "20/hour approximate", "20/hour bucket"];

#[test]
fn a_counter_goes_on_from_its_last_reading_and_redis_is_paid_once() {
    let (servers, time) = (Servers::start(), Time::new());
    let [a, b] = two_hosts(&servers, &time);
    for limit in KINDS.map(limit) {
        assert_eq!(
            (b.admits("k", &limit, 4), a.admits("k", &limit, 4), a.admits("spent", &limit, 20)),
            (4, 4, 20)
        );
        a.cut();
        assert_eq!((a.admits("k", &limit, 5), a.admits("spent", &limit, 5)), (5, 0), "{limit}");
        assert_eq!((peek(&a.limiter, "k", &limit).remaining, b.admits("k", &limit, 1)), (7, 1), "{limit}");
        a.mend();
        a.pay(3);
        assert_eq!(peek(&b.limiter, "k", &limit).remaining, 6, "{limit}");
        assert_eq!(a.admits("k", &limit, 20), 6, "{limit}");
    }
}

#[test]
fn blocks_penalties_and_permits_hold_on_both_sides_of_an_outage() {
    let (servers, time, limit) = (Servers::start(), Time::new(), limit("1/minute penalty 1h"));
    let [a, b] = two_hosts(&servers, &time);
    a.admits("punished before", &limit, 2);
    a.limiter.block(b"blocked", &limit, HOUR).unwrap();
    let before = a.limiter.acquire(b"busy", 2, DAY).unwrap().permit.unwrap();
    a.cut();
    a.admits("punished during", &limit, 2);
    let during = a.limiter.acquire(b"busy", 2, DAY).unwrap().permit.unwrap();
    assert!(a.limiter.acquire(b"busy", 2, DAY).unwrap().permit.is_none());
    assert!(a.limiter.renew(&before).unwrap(), "a permit stands until it expires");

    time.advance(HOUR - SECOND);
    for key in ["punished before", "blocked", "punished during"] {
        let verdict = consume(&a.limiter, key, &limit, 1);
        assert_eq!(
            (verdict.allowed, verdict.degraded, verdict.violated, verdict.delay),
            (false, true, 1, SECOND)
        );
    }
    a.mend();
    a.pay(1);
    assert_eq!(peek(&b.limiter, "punished during", &limit).delay, SECOND);
    assert!(a.limiter.acquire(b"busy", 2, DAY).unwrap().permit.is_none());
    a.limiter.release(&during).unwrap();
    assert!(a.limiter.acquire(b"busy", 2, DAY).unwrap().permit.is_some());
}

#[test]
fn refunds_in_an_outage_reach_redis_and_a_failed_reset_changes_nothing() {
    let (servers, time) = (Servers::start(), Time::new());
    let [a, b] = two_hosts(&servers, &time);
    for limit in KINDS.map(limit) {
        let take = |_| (time.advance(MILLISECOND), charge(&a.limiter, "k", &limit, 4)).1;
        let before = [0; 3].map(take);
        a.cut();
        let during = [0; 2].map(take);
        assert!(a.limiter.reset(b"k", &limit).is_err() && a.limiter.block(b"k", &limit, HOUR).is_err());
        for decision in [&before[1], &during[0], &before[0]] {
            assert!(a.limiter.settle(decision, |_| Some(1)).unwrap());
        }
        assert_eq!(a.admits("k", &limit, 2), 2);
        a.mend();
        a.pay(1);
        assert_eq!([&a, &b].map(|host| peek(&host.limiter, "k", &limit).remaining), [7, 7], "{limit}");
    }
}

#[test]
fn a_refund_counts_even_if_another_host_opened_the_counter_after_its_hit() {
    let (servers, time) = (Servers::start(), Time::new());
    let [a, b] = two_hosts(&servers, &time);
    for limit in KINDS.map(limit) {
        a.cut();
        let [early, late] = [5, 4].map(|cost| charge(&a.limiter, "k", &limit, cost));
        assert!(a.limiter.settle(&early, |_| Some(0)).unwrap());
        time.advance(SECOND);
        assert_eq!(b.admits("k", &limit, 1), 1);
        a.mend();
        a.pay(1);
        assert_eq!(peek(&b.limiter, "k", &limit).remaining, 15, "{limit}");
        assert!(a.limiter.settle(&late, |_| Some(0)).unwrap());
        a.pay(1);
        assert_eq!(peek(&b.limiter, "k", &limit).remaining, 19, "{limit}");
    }
}

#[test]
fn the_newest_reading_counts() {
    let (servers, time) = (Servers::start(), Time::new());
    let [a, b] = two_hosts(&servers, &time);
    for limit in KINDS.map(limit) {
        a.cut();
        assert_eq!(a.admits("k", &limit, 21), 20);
        a.mend();
        a.pay(1);
        b.limiter.reset(b"k", &limit).unwrap();
        assert_eq!(a.admits("k", &limit, 1), 1);
        a.cut();
        assert_eq!(a.admits("k", &limit, 30), 19, "{limit}");
    }
}

#[test]
fn hits_are_paid_to_the_window_in_which_they_were_made() {
    let (servers, time) = (Servers::start(), Time::new());
    let [a, b] = two_hosts(&servers, &time);
    // Ten at 0:40, three elsewhere at 0:50, and four at 1:10. It is read at 1:30, and again at 1:45.
    for (text, remaining) in
        [("20/hour fixed", [16, 16]), ("20/hour", [3, 13]), ("20/hour approximate", [9, 12])]
    {
        let (limit, at) = (limit(text), |minutes| time.set(START + minutes * MINUTE));
        a.cut();
        for (minutes, host, hits) in [(40, &a, 10), (50, &b, 3), (70, &a, 4)] {
            at(minutes);
            assert_eq!(host.admits("k", &limit, hits), hits);
        }
        a.mend();
        a.pay(1);
        assert_eq!(
            [90, 105].map(|minutes| (at(minutes), peek(&b.limiter, "k", &limit).remaining).1),
            remaining,
            "{text}"
        );
    }
}

#[test]
fn a_steady_client_is_not_denied_and_a_burst_is_not_forgiven_whichever_host_saw_them() {
    let (servers, time, limit) = (Servers::start(), Time::new(), limit("100/minute"));
    let [a, b] = two_hosts(&servers, &time);
    for (key, share) in [("always here", 1), ("sometimes here", 4), ("new here", 300)] {
        for hit in 1..=600 {
            time.advance(MINUTE / 95);
            let host = if hit >= 300 || hit % share == 0 { &a } else { &b };
            assert_eq!(host.admits(key, &limit, 1), 1, "{key}, hit {hit}");
            if hit == 300 {
                a.cut();
            }
        }
        a.mend();
    }
    b.admits("burst", &limit, 1);
    time.advance(55 * SECOND);
    assert_eq!((b.admits("burst", &limit, 98), a.admits("burst", &limit, 1)), (98, 1));
    a.cut();
    time.advance(50 * SECOND);
    assert_eq!(a.admits("burst", &limit, 100), 1);
}

#[test]
fn many_denied_keys_stay_denied_and_many_debts_are_paid() {
    let (servers, time, limit) = (Servers::start(), Time::new(), limit("1/hour"));
    let [a, b] = two_hosts(&servers, &time);
    let keys: Vec<String> = (0..42_000).map(|key| key.to_string()).collect();
    let admitted = |host: &Host, count: usize| {
        let keys: Vec<&[u8]> = keys[..count].iter().map(|key| key.as_bytes()).collect();
        host.limiter
            .consume_each(&keys, &limit, 1)
            .unwrap()
            .iter()
            .filter(|decision| decision.verdict.allowed)
            .count()
    };
    assert_eq!(admitted(&a, 40_000), 40_000);
    a.cut();
    assert_eq!(admitted(&a, 42_000), 2000);
    a.mend();
    time.advance(SECOND);
    a.pay(50);
    assert_eq!(admitted(&b, 42_000), 0);
}

#[test]
fn a_misjudged_clock_costs_one_more_trip_and_is_learned() {
    let (servers, limit) = (Servers::start(), limit("5/hour"));
    let host = Host::new(&servers, "a", "", Clock::System);
    for (skew, trips, remaining) in [(-HOUR, 2, 4), (HOUR, 1, 3)] {
        host.with_memory(|memory| memory.segment().clock_skew().store(skew, Relaxed));
        let before = host.limiter.stats().unwrap().round_trips();
        let verdict = consume(&host.limiter, "k", &limit, 1);
        assert_eq!((verdict.degraded, verdict.remaining), (false, remaining));
        assert_eq!(host.limiter.stats().unwrap().round_trips() - before, trips);
        host.with_memory(|memory| assert!(memory.segment().clock_skew().load(Relaxed).abs() < MINUTE));
    }
}

/// Each call goes to a host that has outages, and to a store that has none.
#[test]
fn with_one_host_outages_change_nothing_on_fixed_windows_and_never_admit_more_on_others() {
    let (servers, time) = (Servers::start(), Time::new());
    let texts = [
        "12/minute fixed",
        "12/month from 3",
        "12/minute",
        "12/minute approximate",
        "12/minute burst 9",
        "12/minute unaligned",
        "12/minute fixed penalty 20s; 40/5m fixed",
    ];
    // After a payment, the last three refund a bucket, charge a log with new totals, and drain out of step.
    for seed in (0..std::env::var("SEEDS").map_or(56, |seeds| seeds.parse().unwrap())).chain([67, 261, 1831])
    {
        let (mut rng, kind) = (Rng::with_seed(seed), seed as usize % texts.len());
        let (limit, pace) = (limit(texts[kind]), if kind == 1 { 2 * DAY } else { 4 * SECOND });
        time.set(START);
        let host = Host::new(&servers, &seed.to_string(), &seed.to_string(), time.clock());
        let calm = Limiter::new(super::support::config("memory://", &[]), time.clock());
        let (is_exact, corrects) =
            (matches!(kind, 0 | 1 | 6) || seed % 2 == 0, matches!(kind, 0 | 1 | 6) || seed % 2 == 1);
        let mut model = Model::new(&limit.policies()[0]);
        let mut open: Vec<([Decision; 2], i64, Model)> = Vec::new();
        for step in 0..400 {
            time.advance(rng.i64(0..pace / MILLISECOND) * MILLISECOND + 1);
            let (cost, now, story) =
                (rng.i64(1..=3), time.now(), format!("{limit}, seed {seed}, step {step}"));
            match rng.u8(..24) {
                0 => host.cut(),
                1 => host.mend(),
                2 | 3 if corrects && !open.is_empty() => {
                    let ([own, other], charged, then) = open.swap_remove(rng.usize(..open.len()));
                    let actual = rng.i64(0..=4);
                    assert!(host.limiter.settle(&own, |_| Some(actual)).unwrap(), "{story}");
                    calm.settle(&other, |_| Some(actual)).unwrap();
                    if actual < charged {
                        model.refund(now, charged - actual, &then)
                    } else {
                        model.add(now, actual - charged)
                    }
                }
                4 if corrects => {
                    let hit = Hit::new(b"k", &limit, if rng.bool() { cost } else { -cost });
                    [&host.limiter, &calm].iter().for_each(|limiter| _ = limiter.adjust(hit).unwrap());
                    model.add(now, hit.cost);
                }
                _ => {
                    let both = [&host.limiter, &calm].map(|limiter| charge(limiter, "k", &limit, cost));
                    let [own, other] =
                        [0, 1].map(|which| (both[which].verdict.allowed, both[which].verdict.remaining));
                    // A bucket is paid in whole units, so it may be left up to one fuller.
                    assert!(own == other || !is_exact || kind == 4, "{story}: {own:?}, not {other:?}");
                    if own.0 {
                        assert!(kind == 1 || model.admits(now, cost, 0), "{story}");
                        model.add(now, cost);
                        open.push((both, cost, model.clone()));
                    }
                }
            }
        }
    }
}
