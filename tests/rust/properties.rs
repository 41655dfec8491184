//! Seeded random traces: the stores against the naive model, and against each other.

use crate::decision::Hit;
use crate::decision::{Decision, Verdict};
use crate::limit::{Limit, MAX_COUNT};
use crate::limiter::Limiter;
use crate::time::{DAY, MILLISECOND, MINUTE, Micros, NEVER, SECOND};
use fastrand::Rng;

use super::model::Model;
use super::support::{START, Servers, Time, consume, limit};

const KINDS: [&str; 6] = ["sliding", "fixed", "unaligned", "approximate", "burst", "queue"];

/// `SEEDS=5000 cargo test` searches further.
fn seeds(default: u64) -> std::ops::Range<u64> {
    0..std::env::var("SEEDS").map_or(default, |seeds| seeds.parse().unwrap())
}

fn random_rule(rng: &mut Rng, kind: &str, is_huge: bool) -> String {
    let count = match (is_huge && kind != "sliding", rng.u8(..10)) {
        (true, _) => rng.i64(MAX_COUNT / 4000..=MAX_COUNT / 64),
        (false, 0) => rng.i64(1..=1000) * i64::from(rng.u8(..6) > 0),
        (false, _) => rng.i64(1..12),
    };
    let period = rng.choice([MILLISECOND, 1_777, SECOND, 7_000_003, MINUTE, 30 * DAY]).unwrap();
    let size =
        if matches!(kind, "burst" | "queue") { rng.i64(0..=count * 2).to_string() } else { String::new() };
    let penalty =
        if rng.u8(..5) == 0 { format!("penalty {}ms", rng.i64(1..=period / 500)) } else { String::new() };
    format!("{count}/{}ms {kind} {size} {penalty}", period as f64 / 1000.0)
}

/// The same calls made on each store, which must all answer alike.
struct Trace {
    stores: [(&'static str, Limiter); 3],
    story: String,
    open_charges: Vec<Vec<Decision>>,
}

impl Trace {
    fn new(servers: &Servers, time: &Time, seed: u64) -> Self {
        time.set(START + seed as i64 * 7_654_321);
        Self {
            stores: servers.each_store(&seed.to_string(), time),
            story: format!("seed {seed}"),
            open_charges: Vec::new(),
        }
    }

    fn each<T>(&mut self, what: String, call: impl Fn(&Limiter) -> crate::error::Result<T>) -> Vec<T> {
        self.story += &format!("\n{what}");
        self.stores.iter().map(|(_, limiter)| call(limiter).unwrap()).collect()
    }

    fn agreed(&self, decisions: &[Decision]) -> Verdict {
        for ((store, _), decision) in self.stores.iter().zip(decisions) {
            assert_eq!(decision.verdict, decisions[0].verdict, "{store} differs after {}", self.story);
        }
        decisions[0].verdict
    }

    fn ask(&mut self, what: String, call: impl Fn(&Limiter) -> crate::error::Result<Decision>) -> Verdict {
        let decisions = self.each(what, call);
        self.agreed(&decisions)
    }

    fn take(&mut self, now: Micros, hits: &[Hit], max_wait: Micros) -> Verdict {
        let parts: Vec<String> = hits.iter().map(|hit| format!("{} of {}", hit.cost, hit.limit)).collect();
        let decisions = self.each(format!("{now}: take {parts:?} within {max_wait}"), |limiter| {
            limiter.consume_all(hits, max_wait)
        });
        let verdict = self.agreed(&decisions);
        if verdict.allowed {
            self.open_charges.push(decisions);
        }
        verdict
    }

    fn settle(&mut self, now: Micros, index: usize, actual: i64) {
        self.story += &format!("\n{now}: settle charge {index} at {actual}");
        for ((_, limiter), decision) in self.stores.iter().zip(self.open_charges.remove(index)) {
            assert!(limiter.settle(&decision, |_| Some(actual)).unwrap());
        }
    }
}

fn expected(models: &[Model], now: Micros, denied: u32, cost: i64, delay: Micros) -> Verdict {
    let base = Verdict { allowed: denied == 0, violated: denied, now, ..Verdict::default() };
    let verdicts = models.iter().zip(0..).filter(|(_, index)| denied == 0 || denied >> index & 1 == 1).map(
        |(model, decider)| {
            let delay = if denied == 0 { delay } else { model.wait(now, cost) };
            let reset = if denied == 0 || delay == NEVER { model.reset(now) } else { delay };
            Verdict {
                decider,
                limit: model.spec.capacity,
                remaining: model.remaining(now),
                reset,
                delay,
                ..base
            }
        },
    );
    verdicts
        .min_by_key(
            |verdict| if denied == 0 { (verdict.remaining, -verdict.reset) } else { (-verdict.delay, 0) },
        )
        .unwrap()
}

fn denials(models: &[Model], now: Micros, cost: i64, max_wait: Micros) -> u32 {
    models.iter().zip(0..).map(|(model, index)| u32::from(!model.admits(now, cost, max_wait)) << index).sum()
}

#[test]
fn every_store_follows_the_model() {
    let (servers, time) = (Servers::start(), Time::new());
    for seed in seeds(150) {
        let (rng, mut trace) = (&mut Rng::with_seed(seed), Trace::new(&servers, &time, seed));
        let (mut kinds, is_huge, rules) = (KINDS, seed % 4 == 0, rng.choice([1, 1, 2, 3]).unwrap());
        rng.shuffle(&mut kinds);
        let limit = limit(
            &kinds[..rules].iter().map(|kind| random_rule(rng, kind, is_huge) + ";").collect::<String>(),
        );
        let mut models: Vec<Model> = limit.policies().iter().map(|rule| Model::new(rule)).collect();
        let (capacity, period) = (models[0].spec.capacity, models[0].spec.period);
        let mut charges: Vec<(i64, Vec<Model>)> = Vec::new();
        let mut promised: Option<i64> = None;
        for _ in 0..120 {
            let (now, small) = (time.now(), rng.i64(1..=1 + capacity / 6));
            let cost =
                promised.unwrap_or(rng.choice([1, 1, small, small, 0, capacity, capacity + 1]).unwrap());
            let hit = Hit::new(b"k", &limit, cost);
            match if promised.is_some() { 0 } else { rng.u8(..24) } {
                kind @ ..12 => {
                    let max_wait = if kind > 8 { rng.i64(0..2 * period) } else { 0 };
                    let latest =
                        models.iter().map(|model| model.latest_turn(now)).fold(now + max_wait, i64::min);
                    let denied = denials(&models, now, cost, latest - now);
                    let delay = models.iter().map(|model| model.wait(now, cost)).max().unwrap();
                    for (index, model) in models.iter_mut().enumerate() {
                        match denied {
                            0 => model.book(now, now + delay, cost),
                            _ if denied >> index & 1 == 1 => model.punish(now, cost),
                            _ => {}
                        }
                    }
                    let verdict = trace.take(now, &[hit], max_wait);
                    assert_eq!(verdict, expected(&models, now, denied, cost, delay), "{}", trace.story);
                    assert!(verdict.allowed || promised.is_none(), "waited in vain: {}", trace.story);
                    charges.extend(verdict.allowed.then(|| (cost, models.clone())));
                    promised = None;
                    if let Some(seconds) = verdict
                        .retry_after()
                        .filter(|_| max_wait == 0 && verdict.delay < 90 * DAY && rng.bool())
                    {
                        time.advance(if rng.bool() { seconds * SECOND } else { verdict.delay });
                        promised = Some(cost);
                    }
                }
                12..14 => {
                    let verdict =
                        trace.ask(format!("{now}: peek {cost} of {limit}"), |limiter| limiter.peek(hit));
                    assert_eq!(
                        verdict,
                        expected(&models, now, denials(&models, now, cost, 0), cost, 0),
                        "{}",
                        trace.story
                    );
                }
                14 | 15 => {
                    let amount = if rng.bool() { small } else { -small };
                    models.iter_mut().for_each(|model| model.add(now, amount));
                    let over = models
                        .iter()
                        .zip(0..)
                        .map(|(model, index)| u32::from(!model.is_within(now)) << index)
                        .sum();
                    let verdict = trace.ask(format!("{now}: adjust {amount}"), |limiter| {
                        limiter.adjust(Hit { cost: amount, ..hit })
                    });
                    assert_eq!(verdict, expected(&models, now, over, 0, 0), "{}", trace.story);
                }
                16 | 17 if !charges.is_empty() => {
                    let index = charges.len() - 1 - rng.usize(..charges.len().min(5));
                    let (cost, thens) = charges.remove(index);
                    let actual = rng.choice([0, 0, cost / 2, cost + small]).unwrap();
                    trace.settle(now, index, actual);
                    for (model, then) in models.iter_mut().zip(thens) {
                        if actual < cost {
                            model.refund(now, cost - actual, &then)
                        } else {
                            model.add(now, actual - cost)
                        }
                    }
                }
                18 if rng.bool() => {
                    let span = rng.i64(0..2 * period);
                    trace.each(format!("{now}: block {span}"), |limiter| limiter.block(b"k", &limit, span));
                    models.iter_mut().for_each(|model| model.block(now + span));
                }
                18 => {
                    trace.each(format!("{now}: reset"), |limiter| limiter.reset(b"k", &limit));
                    models.iter_mut().for_each(|model| *model = Model::new(&model.spec));
                }
                _ => time.advance(
                    rng.choice([1, period / 50, period / 7, period / 2, period - 1, period]).unwrap(),
                ),
            }
        }
    }
}

/// What the model leaves out: long and merged logs, one counter named twice, calendars, several keys,
/// changing limits, a clock that steps back, and usage that saturates.
#[test]
fn the_stores_agree_where_the_model_is_silent() {
    let (servers, time) = (Servers::start(), Time::new());
    let families: [(&[&str], Micros, i64); 8] = [
        (&["5000/second", "900/second", "40/second"], 900, 1),
        (&["1000/second", "30/second; 1000/second"], 400, 1),
        (&["100_000/second", "20_000/second"], 3_000, 900),
        (&["10/second as a; 40/minute as a", "40/minute as a"], 300_000, 3),
        (&["5/second burst 9; 8/second burst 4", "5/second burst 20"], 100_000, 3),
        (&["9/month from 31 America/New_York", "5/week fixed Asia/Tokyo; 2/day fixed"], 2 * DAY, 2),
        (
            &["140737488355328/day", "140737488355328/day approximate; 140737488355328/day bucket"],
            DAY / 9,
            i64::MAX / 40_000,
        ),
        (&["7/second approximate; 9/second approximate", "6/second fixed; 4/second fixed"], 150_000, 2),
    ];
    for seed in seeds(16) {
        let (rng, mut trace) = (&mut Rng::with_seed(seed), Trace::new(&servers, &time, seed));
        let (texts, pace, most) = families[seed as usize % families.len()];
        let limits: Vec<Limit> = texts.iter().map(|text| limit(text)).collect();
        for _ in 0..if pace < SECOND / 100 { 3500 } else { 500 } {
            time.advance(if rng.u8(..30) == 0 { -rng.i64(0..pace) } else { rng.i64(0..pace) });
            let (now, limit) = (
                time.now(),
                &limits[rng.usize(..limits.len() * 3) % limits.len() * usize::from(rng.u8(..4) == 0)],
            );
            let (hit, open) = (Hit::new(b"k", limit, rng.i64(1..=most)), trace.open_charges.len());
            match rng.u8(..20) {
                0 if open > 0 => trace.settle(now, open - 1 - rng.usize(..open.min(300)), rng.i64(0..=most)),
                1 => _ = trace.ask(format!("{now}: adjust {}", hit.cost), |limiter| limiter.adjust(hit)),
                2 => {
                    _ = trace.ask(format!("{now}: adjust -{}", hit.cost), |limiter| {
                        limiter.adjust(Hit { cost: -hit.cost, ..hit })
                    })
                }
                3 => {
                    _ = trace.ask(format!("{now}: peek"), |limiter| {
                        limiter.peek(Hit::new(b"k", limit, hit.cost * 20))
                    })
                }
                4 => _ = trace.take(now, &[hit, Hit::new(b"other", &limits[1], 1)], pace),
                _ => _ = trace.take(now, &[hit], 0),
            }
        }
    }
}

#[test]
fn a_large_sliding_window_counts_a_hit_longer_by_a_thousandth_at_most() {
    let (servers, time, limit) = (Servers::start(), Time::new(), limit("3000/second"));
    for (store, limiter) in servers.each_store("", &time) {
        let (mut rng, mut admitted) = (Rng::with_seed(1), Vec::<Micros>::new());
        for _ in 0..9000 {
            time.advance(rng.i64(0..500));
            let verdict = consume(&limiter, "k", &limit, 1);
            admitted.extend(verdict.allowed.then_some(time.now()));
            let within =
                |span| (admitted.len() - admitted.partition_point(|&hit| hit <= time.now() - span)) as i64;
            assert!(
                (within(SECOND)..=within(SECOND + MILLISECOND)).contains(&(3000 - verdict.remaining)),
                "{store}"
            );
        }
        assert!(admitted.len() < 9000, "the limit was never reached");
    }
}

#[test]
fn permits_follow_a_list_of_expiries() {
    let (servers, time) = (Servers::start(), Time::new());
    for (store, limiter) in servers.each_store("", &time) {
        let (mut rng, mut held) = (Rng::with_seed(2), Vec::new());
        for step in 0..3000 {
            time.advance(rng.i64(0..40) * MILLISECOND);
            let (now, index) = (time.now(), held.len().saturating_sub(rng.usize(1..30)));
            match rng.u8(..4) {
                0 if !held.is_empty() => {
                    let (permit, _, _) = held.remove(index);
                    limiter.release(&permit).unwrap();
                    assert!(!limiter.renew(&permit).unwrap());
                }
                1 if !held.is_empty() => {
                    let (permit, ttl, expires) = &mut held[index];
                    assert_eq!(limiter.renew(permit).unwrap(), *expires > now, "{store}, step {step}");
                    *expires = if *expires > now { now + *ttl } else { 0 };
                }
                _ => {
                    let (max, ttl) = (rng.i64(0..25), rng.i64(1..3000) * MILLISECOND);
                    let has_room =
                        (held.iter().filter(|(_, _, expires)| *expires > now).count() as i64) < max;
                    let permit = limiter.acquire(b"k", max, ttl).unwrap().permit;
                    assert_eq!(permit.is_some(), has_room, "{store}, step {step}");
                    held.extend(permit.map(|permit| (permit, ttl, now + ttl)));
                }
            }
        }
        assert!(limiter.most_denied().unwrap()[0].limit.ends_with(b" at once"), "{store}");
    }
}
