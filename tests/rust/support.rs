use std::cell::Cell;
use std::process::{Child, Command, Stdio};
use std::rc::Rc;
use std::time::{Duration, Instant};

use crate::decision::Hit;
use crate::decision::{Decision, Verdict};
use crate::dsn::Config;
use crate::limit::Limit;
use crate::limiter::Limiter;
use crate::time::{Clock, Micros, SECOND};
use tempfile::TempDir;

/// 2055-01-01, whose calendar is that of 2027. Redis expires keys by the real clock, so injected time
/// has to be ahead of it.
pub const START: Micros = 2_682_374_400 * SECOND;

/// A redis-server on a Unix socket, and a folder for shared memory.
pub struct Servers {
    redis: Child,
    pub folder: TempDir,
}

impl Servers {
    pub fn start() -> Self {
        let folder = tempfile::tempdir_in("/dev/shm").unwrap();
        let redis = Command::new(std::env::var("REDIS_SERVER").unwrap_or("redis-server".into()))
            .args(["--port", "0", "--save", "", "--unixsocket"])
            .arg(folder.path().join("redis.sock"))
            .stdout(Stdio::null())
            .spawn()
            .expect("redis-server is installed");
        let servers = Self { redis, folder };
        let deadline = Instant::now() + Duration::from_secs(20);
        while redis::Client::open(servers.redis_dsn()).unwrap().get_connection().is_err() {
            assert!(Instant::now() < deadline, "redis-server did not start");
            std::thread::sleep(Duration::from_millis(5));
        }
        servers
    }

    pub fn redis_dsn(&self) -> String {
        format!("unix://{}/redis.sock", self.folder.path().display())
    }

    pub fn connection(&self) -> redis::Connection {
        redis::Client::open(self.redis_dsn()).unwrap().get_connection().unwrap()
    }

    /// The settings of a store as one of several hosts sees it.
    pub fn config(&self, dsn: &str, host: &str, options: &[(&str, &str)]) -> Config {
        let folder = self.folder.path().join(host);
        let defaults = [
            ("shm_dir", folder.to_str().unwrap()),
            ("timeout", "20"),
            ("size", "2M"),
            ("on_failure", "throw"),
        ];
        let defaults = defaults.iter().filter(|default| options.iter().all(|option| option.0 != default.0));
        config(dsn, &defaults.chain(options).copied().collect::<Vec<_>>())
    }

    /// One limiter for each store, with keys of its own.
    pub fn each_store(&self, prefix: &str, time: &Time) -> [(&'static str, Limiter); 3] {
        let options = [("prefix", prefix), ("deny_cache", "0")];
        [("memory", "memory://".into()), ("shm", "shm://test".into()), ("redis", self.redis_dsn())].map(
            |(name, dsn): (_, String)| {
                (name, Limiter::new(self.config(&dsn, "host", &options), time.clock()))
            },
        )
    }

    pub fn kill_redis(&mut self) {
        _ = self.redis.kill();
        _ = self.redis.wait();
    }
}

impl Drop for Servers {
    fn drop(&mut self) {
        self.kill_redis();
    }
}

#[derive(Clone)]
pub struct Time(Rc<Cell<Micros>>);

impl Time {
    pub fn new() -> Self {
        Self(Rc::new(Cell::new(START)))
    }

    pub fn now(&self) -> Micros {
        self.0.get()
    }

    pub fn set(&self, now: Micros) {
        self.0.set(now);
    }

    pub fn advance(&self, span: Micros) {
        self.set(self.now() + span);
    }

    pub fn clock(&self) -> Clock {
        let time = self.clone();
        Clock::Injected(Rc::new(move || Ok(time.now())))
    }
}

pub fn config(dsn: &str, options: &[(&str, &str)]) -> Config {
    let options: Vec<_> = options.iter().map(|(name, value)| (name.as_bytes(), value.as_bytes())).collect();
    Config::parse(dsn.as_bytes(), &options).unwrap()
}

pub fn limit(text: &str) -> Limit {
    Limit::parse(text.as_bytes()).unwrap()
}

pub fn charge(limiter: &Limiter, key: &str, limit: &Limit, cost: i64) -> Decision {
    limiter.consume_all(&[Hit::new(key.as_bytes(), limit, cost)], 0).unwrap()
}

pub fn consume(limiter: &Limiter, key: &str, limit: &Limit, cost: i64) -> Verdict {
    charge(limiter, key, limit, cost).verdict
}

pub fn peek(limiter: &Limiter, key: &str, limit: &Limit) -> Verdict {
    limiter.peek(Hit::new(key.as_bytes(), limit, 1)).unwrap().verdict
}
