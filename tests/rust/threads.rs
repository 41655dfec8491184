//! Many threads on the one pool and the one file, as in a thread-safe PHP.

use std::sync::atomic::{AtomicI64, Ordering::SeqCst};
use std::thread;

use crate::decision::Hit;
use crate::dsn::Config;
use crate::limiter::Limiter;
use crate::time::{Clock, MINUTE};

use super::support::{Servers, limit, peek};

fn race(config: &Config, work: impl Fn(&Limiter, usize) -> usize + Sync) -> usize {
    thread::scope(|scope| {
        let work = &work;
        let racer = |index| scope.spawn(move || work(&Limiter::new(config.clone(), Clock::System), index));
        (0..24).map(racer).collect::<Vec<_>>().into_iter().map(|thread| thread.join().unwrap()).sum()
    })
}

fn configs(servers: &Servers) -> [Config; 2] {
    ["shm://race", &servers.redis_dsn()].map(|dsn| servers.config(dsn, "host", &[("size", "8M")]))
}

#[test]
fn racing_threads_are_admitted_exactly_the_limit() {
    let servers = Servers::start();
    for config in configs(&servers) {
        for text in ["900/day", "900/day unaligned", "1/day burst 400", "900/year"] {
            let admitted = race(&config, |limiter, index| {
                let (shared, own) = (limit(text), limit("1000/day"));
                let key = format!("{text} {index}");
                // Half of the threads name the keys in the other order.
                let mut asks = [Hit::new(b"shared", &shared, 1), Hit::new(key.as_bytes(), &own, 1)];
                asks.rotate_left(index % 2);
                let admitted =
                    (0..100).filter(|_| limiter.consume_all(&asks, 0).unwrap().verdict.allowed).count();
                assert_eq!(peek(limiter, &key, &own).remaining, 1000 - admitted as i64);
                admitted
            });
            assert_eq!(admitted as i64, limit(text).policies()[0].capacity, "{text}");
        }
    }
}

#[test]
fn racing_threads_never_hold_more_permits_than_there_are() {
    let (servers, holders) = (Servers::start(), AtomicI64::new(0));
    for config in configs(&servers) {
        let granted = race(&config, |limiter, _| {
            let permits = (0..100).filter_map(|_| limiter.acquire(b"k", 3, MINUTE).unwrap().permit);
            let use_permit = |permit| {
                assert!(holders.fetch_add(1, SeqCst) < 3);
                thread::yield_now();
                holders.fetch_sub(1, SeqCst);
                limiter.release(&permit).unwrap();
            };
            permits.map(use_permit).count()
        });
        assert!(granted >= 3);
    }
}
