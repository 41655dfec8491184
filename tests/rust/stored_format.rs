//! Counters that format 1 wrote must always be read whole. The samples in `tests/formats/1` are never
//! made again: a change that fails here needs a new format and a migration.

use std::io::{Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use crate::limiter::Limiter;
use crate::time::{HOUR, MINUTE, SECOND};
use flate2::read::GzDecoder;
use redis::Commands;

use super::support::{START, Servers, Time, consume, limit, peek};

/// Each limit had a hit of cost 2 at each of the first 30 seconds. A minute in, it has this much left.
const SAMPLES: [(&str, i64); 8] = [
    ("100/hour", 40),
    ("100/45s", 72),
    ("100/hour fixed", 40),
    ("100/90m fixed unaligned as Named", 40),
    ("100/month from 15 Europe/Berlin", 40),
    ("60/hour burst 100", 41),
    ("100/minute approximate", 40),
    ("0/hour as nothing", 0),
];

fn keys() -> [String; 2] {
    ["user:{é%}".into(), "long".repeat(100)]
}

fn write_samples(limiter: &Limiter, time: &Time) {
    for second in 0..30 {
        time.set(START + second * SECOND);
        for (key, (text, _)) in keys().iter().flat_map(|key| SAMPLES.map(|sample| (key, sample))) {
            consume(limiter, key, &limit(text), 2);
        }
    }
    limiter.block(b"blocked", &limit("1/second queue 1"), HOUR).unwrap();
    limiter.acquire(b"busy", 1, HOUR).unwrap();
}

fn check_samples(limiter: &Limiter, time: &Time) {
    time.set(START + MINUTE);
    for (key, (text, remaining)) in keys().iter().flat_map(|key| SAMPLES.map(|sample| (key, sample))) {
        assert_eq!(peek(limiter, key, &limit(text)).remaining, remaining, "{text}");
    }
    assert_eq!(peek(limiter, "blocked", &limit("1/second queue 1")).delay, HOUR - 31 * SECOND);
    assert!(limiter.acquire(b"busy", 1, HOUR).unwrap().permit.is_none());
}

fn sample(name: &str) -> Vec<u8> {
    let (path, mut bytes) =
        (Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats/1").join(name), Vec::new());
    GzDecoder::new(std::fs::File::open(path).unwrap()).read_to_end(&mut bytes).unwrap();
    bytes
}

#[test]
fn format_1_is_read_from_shared_memory() {
    let (servers, time) = (Servers::start(), Time::new());
    let path = servers.folder.path().join("old");
    let file =
        std::fs::OpenOptions::new().write(true).create_new(true).mode(0o600).open(path.with_extension("v1"));
    file.unwrap().write_all(&sample("segment.gz")).unwrap();
    check_samples(
        &Limiter::new(servers.config(&format!("shm://{}", path.display()), "host", &[]), time.clock()),
        &time,
    );
}

#[test]
fn format_1_is_read_from_redis() {
    let (servers, time) = (Servers::start(), Time::new());
    let commands: Vec<Vec<Vec<u8>>> = serde_json::from_slice(&sample("redis-commands.json.gz")).unwrap();
    for command in commands {
        redis::Cmd::new().arg(command).exec(&mut servers.connection()).unwrap();
    }
    check_samples(&Limiter::new(servers.config(&servers.redis_dsn(), "host", &[]), time.clock()), &time);
}

#[test]
fn what_is_written_today_reads_the_same_and_every_key_expires() {
    let (servers, time) = (Servers::start(), Time::new());
    for (_, limiter) in servers.each_store("rate_limit:", &time) {
        write_samples(&limiter, &time);
        check_samples(&limiter, &time);
    }
    let mut redis = servers.connection();
    let names: Vec<String> = redis.keys("*").unwrap();
    assert!(names.contains(&"rate_limit:{user:%7B%C3%A9%25%7D}:s:1h".into()));
    assert!(names.iter().all(|name| redis.pttl::<_, i64>(name).unwrap() > 0));
}

#[test]
fn a_value_of_another_format_is_refused_and_left_alone() {
    let (servers, time) = (Servers::start(), Time::new());
    let [.., (_, limiter)] = servers.each_store("", &time);
    for value in [&b"7"[..], &[2; 60]] {
        let () = servers.connection().set("{k}:s:1m", value).unwrap();
        let error = limiter.adjust(crate::decision::Hit::new(b"k", &limit("1/minute"), 1)).err().unwrap();
        assert!(error.to_string().contains("format 1"), "{error}");
        assert_eq!(servers.connection().get::<_, Vec<u8>>("{k}:s:1m").unwrap(), value);
    }
}
