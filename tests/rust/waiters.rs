//! Many waiters at once. Each is a thread, and only one runs at a time, on a clock that they share.

use std::rc::Rc;
use std::sync::{Arc, Condvar, Mutex};

use super::model::Model;
use super::support::{START, Servers, Time, consume, limit};
use crate::decision::{Decision, Hit};
use crate::limiter::{Limiter, Patience};
use crate::time::{Clock, HOUR, MILLISECOND, MINUTE, Micros, NEVER, SECOND};

/// When each worker wakes. The earliest is the one that runs, and its time is the time.
struct Schedule(Mutex<Vec<Micros>>, Condvar);

struct Worker {
    index: usize,
    limiter: Limiter,
    schedule: Arc<Schedule>,
}

impl Worker {
    fn now(&self) -> Micros {
        self.schedule.0.lock().unwrap()[self.index]
    }

    fn sleep(&self, span: Micros) {
        let mut times = self.schedule.0.lock().unwrap();
        times[self.index] += span;
        self.schedule.1.notify_all();
        let is_another_first =
            |times: &mut Vec<Micros>| (0..times.len()).min_by_key(|&index| times[index]) != Some(self.index);
        drop(self.schedule.1.wait_while(times, is_another_first));
    }

    fn wait(&self, limits: &[(&str, &str)], cost: i64, max_wait: Micros) -> Decision {
        let limits: Vec<_> = limits.iter().map(|(key, text)| (key, limit(text))).collect();
        let hits: Vec<Hit> =
            limits.iter().map(|(key, limit)| Hit::new(key.as_bytes(), limit, cost)).collect();
        let sleep = |span| {
            self.sleep(span);
            Ok(())
        };
        self.limiter.wait(&hits, Patience { max_wait, only_for_queues: false }, sleep).unwrap()
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.schedule.0.lock().unwrap()[self.index] = NEVER;
        self.schedule.1.notify_all();
    }
}

/// What each worker gives, on shared memory and then on Redis. They start a microsecond apart.
fn on_each_store<T: Send>(workers: usize, work: impl Fn(&Worker) -> T + Sync) -> [Vec<T>; 2] {
    let servers = Servers::start();
    ["shm://test".into(), servers.redis_dsn()].map(|dsn| {
        let config = servers.config(&dsn, "host", &[]);
        let schedule = Arc::new(Schedule(Mutex::new((START..).take(workers).collect()), Condvar::new()));
        let run = |index: usize| {
            let times = schedule.clone();
            let clock = Clock::Injected(Rc::new(move || Ok(times.0.lock().unwrap()[index])));
            let worker =
                Worker { index, limiter: Limiter::new(config.clone(), clock), schedule: schedule.clone() };
            worker.sleep(0);
            work(&worker)
        };
        std::thread::scope(|scope| {
            let threads: Vec<_> = (0..workers).map(|index| scope.spawn(move || run(index))).collect();
            threads.into_iter().map(|thread| thread.join().unwrap()).collect()
        })
    })
}

fn assert_obeys(text: &str, mut hits: Vec<(Micros, i64)>) {
    let mut model = Model::new(&limit(text).policies()[0]);
    hits.sort_unstable();
    for (time, cost) in hits {
        assert!(model.admits(time, cost, 0), "{text} is exceeded at {}", time - START);
        model.add(time, cost);
    }
}

fn ones(times: impl IntoIterator<Item = Micros>) -> Vec<(Micros, i64)> {
    times.into_iter().map(|time| (time, 1)).collect()
}

#[test]
fn waiters_behind_their_own_queues_and_a_shared_one_obey_both_and_hold_up_nobody() {
    let (own, shared) = ("1/second queue 5", "100/second queue 100");
    let runs = on_each_store(51, |worker| {
        let (key, is_latecomer) = (worker.index.to_string(), worker.index == 50);
        worker.sleep(if is_latecomer { 700 * MILLISECOND } else { 0 });
        let go =
            |_| worker.wait(&[(&key, own), ("all", shared)], 1, MINUTE).verdict.allowed.then(|| worker.now());
        (0..if is_latecomer { 1 } else { 3 }).map(go).collect::<Option<Vec<_>>>().unwrap()
    });
    for times in runs {
        times.iter().for_each(|times| assert_obeys(own, ones(times.clone())));
        assert_obeys(shared, ones(times.concat()));
        assert_eq!(times[50], [START + 700 * MILLISECOND + 50]);
        assert!(*times.concat().iter().max().unwrap() < START + 2550 * MILLISECOND);
    }
}

#[test]
fn a_queue_beside_another_limit_keeps_its_length_order_and_pace() {
    let runs = on_each_store(9, |worker| {
        let decision = worker.wait(&[("k", "10/second queue 5; 1000/hour")], 1, MINUTE);
        (decision.verdict.allowed, (worker.now() - START) / MILLISECOND)
    });
    let expected = [0, 100, 200, 300, 400, 500].map(|time| (true, time));
    for results in runs {
        assert_eq!((&results[..6], &results[6..]), (&expected[..], &[(false, 0); 3][..]));
    }
}

#[test]
fn waiters_on_a_queue_and_a_window_obey_the_window_as_they_go() {
    let runs = on_each_store(25, |worker| {
        assert!(worker.wait(&[("k", "2/second queue 30; 10/10s")], 1, MINUTE).verdict.allowed);
        worker.now()
    });
    for times in runs {
        ["2/second queue 30", "10/10s"].iter().for_each(|text| assert_obeys(text, ones(times.clone())));
    }
}

#[test]
fn booked_turns_obey_every_limit_at_their_times() {
    let (servers, time) = (Servers::start(), Time::new());
    let own = limit("1/second queue 5");
    for shared in
        ["100/second queue 200", "10/10s", "10/10s fixed", "10/10s approximate", "2/second burst 10"]
    {
        for (store, limiter) in servers.each_store(shared, &time) {
            time.set(START);
            let book = |call: i64| {
                time.advance(if call % 50 == 0 { 3 * SECOND } else { 10 * MILLISECOND });
                let key = (call % 7).to_string();
                let hits = [(key.as_bytes(), &own), (b"all", &limit(shared))];
                let verdict = limiter
                    .consume_all(&hits.map(|(key, limit)| Hit::new(key, limit, 1)), 20 * SECOND)
                    .unwrap()
                    .verdict;
                verdict.allowed.then_some((call % 7, time.now() + verdict.delay, verdict.delay))
            };
            let turns: Vec<_> = (0..600).filter_map(book).collect();
            assert!(turns.iter().filter(|turn| turn.2 > 0).count() >= 3, "{store}, {shared}");
            assert_obeys(shared, ones(turns.iter().map(|turn| turn.1)));
            (0..7).for_each(|key| {
                assert_obeys(own.text(), ones(turns.iter().filter(|turn| turn.0 == key).map(|turn| turn.1)))
            });
        }
    }
}

#[test]
fn waiters_get_the_room_that_refunds_free() {
    let runs = on_each_store(8, |worker| {
        let mut times = Vec::new();
        while worker.now() < START + 6 * MINUTE {
            let decision = worker.wait(&[("tokens", "30000/minute bucket")], 4000, HOUR);
            times.push((worker.now(), 500));
            worker.sleep(2 * SECOND);
            assert!(worker.limiter.settle(&decision, |_| Some(500)).unwrap());
        }
        times
    });
    for spent in runs.map(|times| times.concat()) {
        let settled =
            spent.iter().filter(|(time, _)| (START + 3 * MINUTE..START + 6 * MINUTE).contains(time));
        assert!(settled.count() * 500 >= 3 * 30_000 * 95 / 100);
        assert_obeys("30000/minute bucket", spent);
    }
}

#[test]
fn a_refund_ends_the_wait_for_a_window() {
    let runs = on_each_store(2, |worker| {
        let decision = worker.wait(&[("k", "1/hour")], 1, 2 * HOUR);
        let went = worker.now() - START;
        worker.sleep(SECOND);
        worker.limiter.settle(&decision, |_| Some(0)).unwrap();
        went
    });
    runs.iter().for_each(|went| assert!((SECOND..SECOND * 5 / 4).contains(&went[1])));
}

#[test]
fn waiters_on_a_bucket_go_in_order_whatever_their_costs_and_are_not_starved() {
    let runs = on_each_store(6, |worker| {
        let text = "10/second burst 10";
        if worker.index == 5 {
            // It never waits, and takes all the room that it can from the second second on.
            worker.sleep(2300 * MILLISECOND);
            (0..400).for_each(|_| {
                _ = (consume(&worker.limiter, "k", &limit(text), 1), worker.sleep(50 * MILLISECOND))
            });
        } else {
            assert!(worker.wait(&[("k", text)], [10, 10, 1, 10, 8][worker.index], MINUTE).verdict.allowed);
        }
        worker.now() - START
    });
    for times in runs {
        assert!(times.is_sorted() && times[4] < 4 * SECOND, "{times:?}");
    }
}

#[test]
fn a_waiter_on_several_limits_is_not_starved_by_those_on_one() {
    let (queue, bucket) = ("10/second queue 20", "10/second burst 10");
    for (limits, cost) in [([("x", queue), ("y", "1000/minute")], 1), ([("x", bucket), ("y", bucket)], 5)] {
        let runs = on_each_store(5, |worker| {
            let mut admitted = Vec::new();
            worker.sleep(if worker.index == 4 { 2 * SECOND } else { 0 });
            while worker.now() < START + 8 * SECOND {
                let own = if worker.index == 4 { &limits[..] } else { &limits[worker.index % 2..][..1] };
                admitted.push(
                    worker.wait(own, if worker.index == 4 { cost } else { 1 }, 5 * SECOND).verdict.allowed,
                );
                worker.sleep(if own[0].1 == "1000/minute" { SECOND } else { MILLISECOND });
            }
            admitted
        });
        for admitted in runs {
            assert!(admitted[4].len() >= 2 && !admitted[4].contains(&false), "{limits:?}: {:?}", admitted[4]);
        }
    }
}
