//! Counters that a release wrote must always be read whole. The samples in `tests/formats` are never made
//! again: a change that fails here needs a new format and a migration.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use crate::limiter::Limiter;
use crate::store::FORMAT_VERSION;
use crate::store::host::Event;
use crate::time::{HOUR, MINUTE, SECOND};
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use redis::Commands;

use super::support::{START, Servers, Time, config, consume, limit, peek};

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
        (Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats").join(name), Vec::new());
    GzDecoder::new(File::open(path).unwrap()).read_to_end(&mut bytes).unwrap();
    bytes
}

/// Puts a sample where [`open`] looks for a file of that format.
fn plant(folder: &Path, format: u32, name: &str) -> File {
    let path = folder.join(format!("app.v{format}"));
    let mut file = File::options().write(true).create_new(true).mode(0o600).open(path).unwrap();
    file.write_all(&sample(&format!("{format}/{name}"))).unwrap();
    file
}

fn open(folder: &Path, time: &Time) -> Limiter {
    Limiter::new(
        config(&format!("shm://{}/app?size=1M&on_failure=throw", folder.display()), &[]),
        time.clock(),
    )
}

fn names_in(folder: &Path) -> Vec<String> {
    let mut names: Vec<_> =
        folder.read_dir().unwrap().map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn each_format_is_read_from_shared_memory() {
    for format in [1, 2] {
        let (folder, time) = (tempfile::tempdir().unwrap(), Time::new());
        plant(folder.path(), format, "segment.gz");
        check_samples(&open(folder.path(), &time), &time);
        assert_eq!(names_in(folder.path()), ["app.v2"]);
    }
}

/// The sample `stripes.gz` is a file of 3 MiB. Just before this time, key `n` of 300 had `n % 7 + 1` hits.
const STRIPES_MADE: i64 = (1798897141 + 1) * SECOND;
const STRIPES_LIMIT: &str = "5/hour; 100/day unaligned";

fn check_stripes(limiter: &Limiter, added: i64) {
    for key in 0..300 {
        let left = |text| peek(limiter, &format!("key {key}"), &limit(text)).remaining;
        let used = (key % 7 + 1 + added).min(5);
        assert_eq!([left("5/hour"), left("100/day unaligned")], [5 - used, 100 - used], "key {key}");
    }
    let stats = limiter.stats().unwrap();
    let allowed = (0..300).map(|key| (key % 7 + 1 + added).min(5) as u64).sum();
    let denied = (0..300).map(|key| (key % 7 + 1 + added - 5).max(0) as u64).sum();
    assert_eq!(
        [Event::Allowed, Event::Denied, Event::Eviction].map(|it| stats.count(it)),
        [allowed, denied, 0]
    );
}

fn add_to_stripes(limiter: &Limiter) {
    (0..300).for_each(|key| _ = consume(limiter, &format!("key {key}"), &limit(STRIPES_LIMIT), 1));
}

#[test]
fn format_1_is_charged_while_it_is_carried_over() {
    let (folder, time) = (tempfile::tempdir().unwrap(), Time::new());
    plant(folder.path(), 1, "stripes.gz");
    time.set(STRIPES_MADE);
    let limiter = open(folder.path(), &time);
    add_to_stripes(&limiter);
    check_stripes(&limiter, 1);
    assert_eq!(names_in(folder.path()), ["app.v2"]);
}

#[test]
fn while_an_old_worker_has_its_file_open_the_hits_go_there() {
    let (folder, time) = (tempfile::tempdir().unwrap(), Time::new());
    let old_worker = plant(folder.path(), 1, "stripes.gz");
    old_worker.lock_shared().unwrap();
    time.set(STRIPES_MADE);
    let limiter = open(folder.path(), &time);
    add_to_stripes(&limiter);
    check_stripes(&limiter, 1);
    assert!(limiter.census().unwrap().1.has_old_workers);

    let copy = tempfile::tempdir().unwrap();
    std::fs::copy(folder.path().join("app.v1"), copy.path().join("app.v1")).unwrap();
    assert_eq!(peek(&open(copy.path(), &time), "key 0", &limit("5/hour")).remaining, 3);

    old_worker.unlock().unwrap();
    add_to_stripes(&limiter);
    check_stripes(&limiter, 2);
    assert_eq!(names_in(folder.path()), ["app.v2"]);
}

#[test]
#[ignore = "it writes the sample of a new format"]
fn freeze_the_current_format() {
    let (folder, time) = (tempfile::tempdir().unwrap(), Time::new());
    let limiter = open(folder.path(), &time);
    write_samples(&limiter, &time);
    let path = format!("{}/tests/formats/{FORMAT_VERSION}/segment.gz", env!("CARGO_MANIFEST_DIR"));
    let mut sample = GzEncoder::new(File::create_new(path).unwrap(), flate2::Compression::best());
    sample.write_all(&std::fs::read(limiter.path().unwrap()).unwrap()).unwrap();
}

#[test]
fn format_1_is_read_from_redis() {
    let (servers, time) = (Servers::start(), Time::new());
    let commands: Vec<Vec<Vec<u8>>> = serde_json::from_slice(&sample("1/redis-commands.json.gz")).unwrap();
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
