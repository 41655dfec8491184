//! This worker's part in its pool. A pool is watched from its first request that has a priority or a queue.

use std::cell::{Cell, OnceCell};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::listener::Listener;
use super::pool::{Pool, Server};
use super::shedder::Work;
use super::sleepers::{NAP, Place};
use super::{Backlog, Claim, Priority};
use crate::error::{Outage, Result};
use crate::log;
use crate::time::{Micros, uptime};

#[derive(Default)]
struct Worker {
    listener: OnceCell<Option<Listener>>,
    /// When the current request began. None if it was shed, or if the pool was not watched yet.
    began: Cell<Option<Micros>>,
    work: Cell<Option<Work>>,
    /// When the last request ended, if nothing was waiting then.
    idle_since: Cell<Option<Micros>>,
    has_worked: Cell<bool>,
    connection: Cell<Option<u64>>,
    /// The request came on the last one's connection, past the backlog. Shedding it would not shorten that.
    is_kept_alive: Cell<bool>,
}

static IS_FULL: OnceLock<fn() -> bool> = OnceLock::new();

thread_local!(static WORKER: Worker = Worker::default());

/// A server whose workers take one request at a time from a socket calls this before it forks them.
/// `is_full` tells a worker whether its pool is known to have all the workers that it may have.
pub fn prepare(is_full: fn() -> bool) {
    IS_FULL.get_or_init(|| is_full);
    Server::prepare();
}

#[inline]
pub fn begin_request() {
    if Server::get().is_some_and(Server::watches_any) {
        WORKER.with(Worker::begin);
    }
}

#[inline]
pub fn end_request() {
    if Server::get().is_some_and(Server::watches_any) {
        WORKER.with(Worker::end);
    }
}

/// Whether the current request is to be shed.
pub fn sheds(claim: Claim) -> bool {
    claim.priority != Priority::Critical && WORKER.with(|worker| worker.sheds(claim))
}

impl Worker {
    fn begin(&self) {
        let Some((pool, listener)) = self.pool(Server::find) else { return };
        let now = uptime();
        if !self.has_worked.replace(true) {
            pool.shedder.note_growth(now);
            pool.sleepers.note_growth(now);
        }
        let connection = if listener.is_empty() { None } else { listener.connection() };
        self.is_kept_alive.set(self.connection.replace(connection) == connection && connection.is_some());
        self.began.set(Some(now));
        pool.shedder.begin(now, self.idle_since.take().map_or(0, |since| now - since), self);
    }

    fn end(&self) {
        let Some((pool, _)) = self.pool(Server::find) else { return };
        let (now, work) = (uptime(), self.work.take());
        if let Some(began) = self.began.take() {
            pool.shedder.served(now, work, now - began);
        }
        self.idle_since.set(pool.shedder.observe(now, self).is_none().then_some(now));
    }

    fn sheds(&self, claim: Claim) -> bool {
        let Some((pool, _)) = self.pool(Server::watch) else {
            Obstacle::NoPool.log_once();
            return false;
        };
        if self.is_kept_alive.get() {
            Obstacle::KeptAlive.log_once();
        }
        let work = pool.shedder.judge(uptime(), claim, self);
        let is_shed = work.is_none();
        if is_shed {
            self.began.set(None);
        }
        self.work.set(work);
        is_shed
    }

    fn pool(
        &self,
        get: fn(&'static Server, u64) -> Option<&'static Pool>,
    ) -> Option<(&'static Pool, &Listener)> {
        let server = Server::get()?;
        let listener = self.listener.get_or_init(Listener::find).as_ref()?;
        Some((get(server, listener.id())?, listener))
    }

    fn listener(&self) -> Option<&Listener> {
        self.listener.get()?.as_ref()
    }
}

/// The backlog that this worker would take its next request from.
impl Backlog for Worker {
    fn is_empty(&self) -> bool {
        self.is_kept_alive.get() || self.listener().is_none_or(Listener::is_empty)
    }

    fn length(&self) -> Option<i64> {
        self.listener()?.length()
    }
}

/// A request that may wait for its turn in a queue limit, for as long as the pool can spare its worker.
pub struct Sleeper {
    pool: &'static Pool,
    place: Cell<Option<&'static Place>>,
    has_given_way: Cell<bool>,
}

impl Sleeper {
    /// None where there is no pool to watch.
    pub fn new() -> Option<Self> {
        let pool = WORKER.with(|worker| Some(worker.pool(Server::watch)?.0))?;
        Some(Self { pool, place: Cell::new(None), has_given_way: Cell::new(false) })
    }

    pub fn has_room(&self) -> bool {
        self.pool.sleepers.has_room(uptime())
    }

    /// Passes the time in naps. It fails if the worker is needed, and [`Self::has_given_way`] then says so.
    pub fn sleep(&self, span: Micros, nap: impl Fn(Micros) -> Result<()>) -> Result<()> {
        let end = uptime() + span;
        while let now = uptime()
            && now < end
        {
            if !self.may_stay(now) {
                self.has_given_way.set(true);
                return Err(Outage::Interrupted.into());
            }
            nap((end - now).min(NAP))?;
        }
        Ok(())
    }

    pub fn has_given_way(&self) -> bool {
        self.has_given_way.get()
    }

    fn may_stay(&self, now: Micros) -> bool {
        let Pool { shedder, sleepers } = self.pool;
        self.place.set(self.place.get().or_else(|| sleepers.take_place(now)));
        let queued_since = WORKER.with(|worker| shedder.observe(now, worker.listener()?));
        let place = self.place.get().zip(IS_FULL.get());
        place.is_some_and(|(place, &is_full)| sleepers.may_stay(now, place, queued_since, is_full))
    }
}

impl Drop for Sleeper {
    fn drop(&mut self) {
        self.place.get().inspect(|place| place.leave());
    }
}

#[derive(Clone, Copy)]
enum Obstacle {
    NoPool,
    KeptAlive,
}

impl Obstacle {
    /// Once for a server, or for a process that has none.
    fn log_once(self) {
        static LOGGED: AtomicU64 = AtomicU64::new(0);
        let bit = 1 << self as u64;
        if Server::get().map_or(&LOGGED, Server::logged).fetch_or(bit, Relaxed) & bit == 0 {
            log::write(match self {
                Self::NoPool => {
                    "priority sheds nothing here: it needs a pool of PHP-FPM or Apache workers on Linux, \
                     and sees no backlog from a long-lived worker or the built-in server"
                }
                Self::KeptAlive => {
                    "priority cannot shed while connections to the workers are kept alive: \
                     turn off fastcgi_keep_conn in nginx, or KeepAlive in Apache"
                }
            });
        }
    }
}
