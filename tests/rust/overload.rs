//! The shedder before a simulated pool with seeded arrivals, and the room for sleepers.

use std::collections::VecDeque;
use std::ops::Range;

use crate::overload::Priority::{self, Critical, High, Low, Normal};
use crate::overload::shedder::{Shedder, Work};
use crate::overload::sleepers::Sleepers;
use crate::overload::{Backlog, Claim};
use crate::time::{HOUR, MILLISECOND, Micros, SECOND, from_seconds};

const SEEDS: Range<u64> = 0..20;
const START: Micros = HOUR;
const SHEDDING_TAKES: Micros = 100;

#[derive(Clone, Copy)]
struct Pool {
    workers: usize,
    request_time: Micros,
    tells_length: bool,
}

const SIXTEEN: Pool = Pool { workers: 16, request_time: 100 * MILLISECOND, tells_length: true };
const TWO: Pool = Pool { workers: 2, request_time: 20 * MILLISECOND, ..SIXTEEN };
const MANY: Pool = Pool { workers: 100, ..SIXTEEN };

/// Random arrivals from some clients. `load` is a share of the pool's capacity.
struct Stream {
    priority: Priority,
    load: f64,
    clients: u64,
    seconds: Range<f64>,
    slowness: i64,
}

fn stream(priority: Priority, load: f64) -> Stream {
    Stream { priority, load, clients: 50, seconds: 0.0..10.0, slowness: 1 }
}

struct Request {
    stream: usize,
    claim: Claim,
    arrived: Micros,
    time: Micros,
    served_at: Option<Micros>,
}

/// What a worker reports at the end of a request that was not shed.
type Served = (Option<Work>, Micros);

struct Waiting(VecDeque<usize>, bool);

impl Backlog for Waiting {
    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn length(&self) -> Option<i64> {
        self.1.then_some(self.0.len() as i64)
    }
}

struct Run(Pool, Vec<Request>);

impl Pool {
    fn arrivals(self, streams: &[Stream], seed: u64) -> Vec<Request> {
        let (mut random, mut requests) = (fastrand::Rng::with_seed(seed), Vec::new());
        for (number, stream) in streams.iter().enumerate() {
            let clients: Vec<u64> = (0..stream.clients).map(|_| random.u64(..)).collect();
            let time = self.request_time * stream.slowness;
            let mut arrived = START + from_seconds(stream.seconds.start);
            loop {
                arrived += (-random.f64().ln() * time as f64 / self.workers as f64 / stream.load) as Micros;
                if arrived >= START + from_seconds(stream.seconds.end) {
                    break;
                }
                let claim =
                    Claim { priority: stream.priority, client: clients[random.usize(..clients.len())] };
                requests.push(Request { stream: number, claim, arrived, time, served_at: None });
            }
        }
        requests.sort_by_key(|request| request.arrived);
        requests
    }

    fn run(self, streams: &[Stream], seed: u64) -> Run {
        let mut requests = self.arrivals(streams, seed);
        let (shedder, mut waiting) = (Box::<Shedder>::default(), Waiting(VecDeque::new(), self.tells_length));
        let mut idle: VecDeque<Micros> = vec![START; self.workers].into();
        let mut busy: Vec<(Micros, Option<Served>)> = Vec::new();
        let mut next = 0;
        while next < requests.len() || !busy.is_empty() {
            let first = (0..busy.len()).min_by_key(|&at| busy[at].0);
            let arrival = requests.get(next).map_or(Micros::MAX, |request| request.arrived);
            let mut now = arrival;
            if let Some(first) = first.filter(|&at| busy[at].0 <= arrival) {
                let (end, served) = busy.swap_remove(first);
                now = end;
                served.into_iter().for_each(|(work, time)| shedder.served(now, work, time));
                shedder.observe(now, &waiting);
                idle.push_back(now);
            } else {
                waiting.0.push_back(next);
                next += 1;
            }
            if !idle.is_empty()
                && let Some(taken) = waiting.0.pop_front()
            {
                let request = &mut requests[taken];
                shedder.begin(now, now - idle.pop_front().unwrap(), &waiting);
                let work = match request.claim.priority {
                    Critical => Some(None),
                    _ => shedder.judge(now, request.claim, &waiting).map(Some),
                };
                request.served_at = work.is_some().then_some(now + request.time);
                busy.push((
                    request.served_at.unwrap_or(now + SHEDDING_TAKES),
                    work.map(|it| (it, request.time)),
                ));
            }
        }
        Run(self, requests)
    }
}

impl Run {
    fn of(&self, stream: usize) -> impl Iterator<Item = &Request> {
        self.1.iter().filter(move |request| request.stream == stream)
    }

    /// The share that was served within two seconds.
    fn served(&self, stream: usize) -> f64 {
        self.of(stream).filter(|request| request.is_useful()).count() as f64 / self.of(stream).count() as f64
    }

    /// In times of one request.
    fn median(&self, stream: usize) -> f64 {
        let mut times: Vec<Micros> =
            self.of(stream).filter_map(|it| Some(it.served_at? - it.arrived)).collect();
        times.sort_unstable();
        times[times.len() / 2] as f64 / self.0.request_time as f64
    }

    /// The share of ten seconds' capacity.
    fn useful_work(&self) -> f64 {
        let useful = self.1.iter().filter(|it| it.is_useful() && it.served_at <= Some(START + 10 * SECOND));
        useful.map(|request| request.time).sum::<Micros>() as f64
            / (10 * SECOND) as f64
            / self.0.workers as f64
    }

    fn shed_after(&self, seconds: f64) -> usize {
        self.1
            .iter()
            .filter(|it| it.served_at.is_none() && it.arrived >= START + from_seconds(seconds))
            .count()
    }
}

impl Request {
    fn is_useful(&self) -> bool {
        self.served_at.is_some_and(|at| at - self.arrived <= 2 * SECOND)
    }
}

fn each_run(streams: &[Stream], check: impl Fn(&Run) -> bool) {
    for (pool, seed) in [SIXTEEN, TWO].into_iter().flat_map(|pool| SEEDS.map(move |seed| (pool, seed))) {
        expect(pool, streams, seed, &check);
    }
    expect(MANY, streams, 0, &check);
}

fn expect(pool: Pool, streams: &[Stream], seed: u64, check: impl Fn(&Run) -> bool) {
    let run = pool.run(streams, seed);
    let served: Vec<f64> = (0..streams.len()).map(|stream| run.served(stream)).collect();
    let (workers, median, useful) = (pool.workers, run.median(0), run.useful_work());
    assert!(
        check(&run),
        "{workers} workers, seed {seed}: served {served:?}, median {median}, useful {useful}"
    );
}

#[test]
fn high_priority_is_served_promptly_and_workers_stay_useful() {
    for (load, clients) in [(3.0, 1), (3.0, 16), (10.0, 50), (10.0, 5000)] {
        each_run(&[stream(High, 0.3), Stream { clients, ..stream(Low, load - 0.3) }], |run| {
            // Two workers that end their requests together keep anyone waiting for half a request.
            let slowdown = if run.0.workers == 2 { 1.7 } else { 1.5 };
            run.served(0) >= 0.99 && run.median(0) <= slowdown && run.useful_work() >= 0.9
        });
    }
}

#[test]
fn a_priority_is_shed_only_once_all_below_it_are() {
    each_run(&[stream(High, 0.3), stream(Normal, 2.0), stream(Low, 1.0)], |run| {
        let late_low = run.of(2).filter(|it| it.served_at > Some(START + 3 * SECOND)).count();
        run.served(0) >= 0.99 && run.served(1) > 0.25 && late_low < run.of(2).count() / 20
    });
    each_run(&[stream(High, 0.2), stream(Normal, 0.4), stream(Low, 3.0)], |run| run.served(1) == 1.0);
}

#[test]
fn high_priority_gives_way_to_critical() {
    each_run(&[stream(Critical, 0.4), stream(High, 3.0)], |run| run.served(0) == 1.0 && run.median(0) < 2.0);
}

#[test]
fn the_client_that_floods_goes_first() {
    each_run(&[stream(Normal, 0.5), Stream { clients: 1, ..stream(Normal, 3.0) }], |run| {
        run.served(0) >= 0.95 && run.useful_work() >= 0.9
    });
}

#[test]
fn chance_does_not_blame_the_others_for_a_flood() {
    let pool = Pool { request_time: 50 * MILLISECOND, ..TWO };
    let streams =
        [Stream { clients: 20, ..stream(Normal, 0.5) }, Stream { clients: 1, ..stream(Normal, 3.0) }];
    (0..100).for_each(|seed| expect(pool, &streams, seed, |run| run.served(0) >= 0.95));
    let streams =
        [Stream { clients: 20, ..stream(Normal, 0.65) }, Stream { clients: 1, ..stream(Normal, 4.0) }];
    (0..40).for_each(|seed| expect(SIXTEEN, &streams, seed, |run| run.served(0) >= 0.95));
}

#[test]
fn a_client_is_heavy_by_its_time_and_not_by_its_requests() {
    let pool = Pool { request_time: 10 * MILLISECOND, ..SIXTEEN };
    let few_but_slow = Stream { clients: 1, slowness: 30, ..stream(Normal, 3.0) };
    let streams = [Stream { clients: 1, ..stream(Normal, 0.4) }, few_but_slow];
    SEEDS.for_each(|seed| expect(pool, &streams, seed, |run| run.served(0) >= 0.95));
}

#[test]
fn a_slight_overload_sheds_little() {
    each_run(&[stream(Low, 1.2)], |run| run.served(0) > 2.0 / 3.0 && run.useful_work() > 0.8);
}

#[test]
fn random_arrivals_within_capacity_shed_nothing() {
    each_run(&[Stream { seconds: 0.0..60.0, ..stream(Low, 0.8) }], |run| run.shed_after(0.0) == 0);
    let (small_and_slow, streams) =
        (Pool { workers: 2, ..SIXTEEN }, [Stream { seconds: 0.0..60.0, ..stream(Low, 0.8) }]);
    SEEDS.for_each(|seed| expect(small_and_slow, &streams, seed, |run| run.shed_after(0.0) == 0));
}

#[test]
fn a_short_burst_sheds_nothing() {
    let burst = Stream { seconds: 2.0..2.01, ..stream(Low, 30.0) };
    each_run(&[stream(Low, 0.1), burst], |run| run.shed_after(0.0) == 0);
}

#[test]
fn shedding_ends_with_the_overload() {
    let flood = || Stream { seconds: 0.0..5.0, ..stream(Low, 5.0) };
    each_run(&[stream(Low, 0.5), flood()], |run| run.shed_after(4.0) > 0 && run.shed_after(6.0) == 0);
    each_run(&[stream(Low, 0.7), flood()], |run| run.shed_after(8.0) == 0);
    let later_burst = Stream { seconds: 7.0..7.01, ..stream(Low, 30.0) };
    each_run(&[flood(), later_burst], |run| run.served(1) == 1.0);
}

#[test]
fn it_sheds_where_the_backlog_has_no_known_length() {
    let pool = Pool { tells_length: false, ..SIXTEEN };
    for seed in SEEDS {
        expect(pool, &[stream(High, 0.3), stream(Low, 2.7)], seed, |run| {
            run.served(0) >= 0.99 && run.median(0) <= 1.5
        });
    }
}

#[test]
fn sleepers_stay_until_a_connection_has_waited() {
    let sleepers = Box::<Sleepers>::default();
    let places: Vec<_> = (0..5).map(|number| sleepers.take_place(START + number).unwrap()).collect();
    let staying = |ms: i64, queued_since| -> Vec<bool> {
        places
            .iter()
            .map(|place| sleepers.may_stay(START + ms * MILLISECOND, place, queued_since, || true))
            .collect()
    };
    assert_eq!(staying(500, None), [true; 5]);
    let queued_since = Some(START + 500 * MILLISECOND);
    assert_eq!(staying(520, queued_since), [true; 5]);
    sleepers.note_growth(START + 530 * MILLISECOND);
    assert_eq!(staying(560, queued_since), [true; 5]);
    assert_eq!(staying(570, queued_since), [true, true, false, false, false]);

    places[2..].iter().for_each(|place| place.leave());
    assert!(!sleepers.has_room(START + 600 * MILLISECOND));
    places[0].leave();
    assert!(sleepers.has_room(START + 600 * MILLISECOND));
    assert!(!sleepers.may_stay(START + 610 * MILLISECOND, places[1], queued_since, || false));
    assert!(!sleepers.has_room(START + 1600 * MILLISECOND));
    assert!(sleepers.has_room(START + 1610 * MILLISECOND));
}

#[test]
fn a_sleeper_that_was_killed_is_not_counted() {
    let (sleepers, later) = (Box::<Sleepers>::default(), START + 2 * SECOND);
    (0..8).for_each(|_| _ = sleepers.take_place(START));
    let place = sleepers.take_place(later).unwrap();
    assert!(!sleepers.may_stay(later, place, Some(START), || true));
}

#[test]
fn sleepers_wait_for_a_pool_to_grow_but_not_for_ever() {
    let sleepers = Box::<Sleepers>::default();
    let place = sleepers.take_place(START).unwrap();
    let stays = |ms: i64| sleepers.may_stay(START + ms * MILLISECOND, place, Some(START), || false);
    assert!(stays(900));
    sleepers.note_growth(START + SECOND);
    assert_eq!([1500, 2100, 2200].map(stays), [true, true, false]);
}
