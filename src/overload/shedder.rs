//! Which requests to shed.
//!
//! A request has a *grade*: by its priority, and within that, lower the more worker time its client asks for.
//! The *cut* is the highest grade that is shed. It rises while the backlog stands and is long. A request at the
//! cut is shed only if another waits behind it, so workers stay busy and the backlog stays short.
//!
//! A short backlog then says nothing of whether the overload goes on. So the *debt* stands in for it: the work
//! shed at the cut, less the time that workers have since idled or given to lower grades. The cut falls when
//! that is paid.

use std::sync::atomic::{AtomicBool, AtomicI64, AtomicUsize, Ordering::Relaxed};

use super::clients::{Clients, SHARES};
use super::mean::Mean;
use super::{Backlog, Claim, GROWS_WITHIN, Priority};
use crate::time::{MILLISECOND, Micros, SECOND};

/// Grades count from 1, so that a cut of 0 sheds nothing.
const GRADES: usize = 1 + Priority::Critical as usize * SHARES;

/// For the cut to rise: how long the backlog must stand, how long it must be, and how long its last must wait.
struct Patience {
    stood: Micros,
    length: i64,
    wait: Micros,
}

/// Longer than a burst, and than the waits that random arrivals make at 80% of capacity.
const FOR_A_PRIORITY: Patience = Patience { stood: 500 * MILLISECOND, length: 24, wait: 250 * MILLISECOND };
const WITHIN_A_PRIORITY: Patience = Patience { stood: 200 * MILLISECOND, length: 8, wait: 100 * MILLISECOND };
/// A backlog with this wait is too long, however few are in it.
const LONGEST_WAIT: Micros = 2 * SECOND;
/// Slow requests lengthen the times, up to this.
const MOST_PATIENCE: Micros = SECOND;
/// A cut that will have emptied the backlog in this time is high enough.
const DRAIN_TIME: Micros = 4 * SECOND;
/// Chance decides how fast a few requests drain a backlog, so it takes this many to fail a cut early.
const FAIR_TRIAL: i64 = 32;
/// The wait that is borne while the pool starts workers.
const WAIT_WHILE_GROWING: Micros = 750 * MILLISECOND;
const REVIEW_EVERY: Micros = 25 * MILLISECOND;
/// In requests. Less would let a chance lull end the shedding, and more would let it outlast the overload.
const MOST_DEBT: i64 = 24;
/// While the cut's own grade is shed at least this often, lower grades get only a worker that it left idle.
const CONTENDED_FOR: Micros = 100 * MILLISECOND;
/// A worker that idles for this long, and for two requests, shows that the overload is over.
const LULL: Micros = 250 * MILLISECOND;
/// Workers that have ended report no idle time, so a cut that sheds nothing for this long is dropped.
const CALM: Micros = SECOND;

#[derive(Default)]
pub struct Shedder {
    /// When the backlog was first seen after it had been empty, or 0.
    queued_since: AtomicI64,
    cut: AtomicUsize,
    debt: AtomicI64,
    shed_at: AtomicI64,
    /// Too much was shed, so the next request of the cut's priority is spared.
    has_idled: AtomicBool,
    reviewed_at: AtomicI64,
    grown_at: AtomicI64,
    trial: Trial,
    mean_time: Mean,
    grades: [Grade; GRADES],
    clients: Clients,
}

/// How the backlog has fared since it formed, or since the cut rose.
#[derive(Default)]
struct Trial {
    since: AtomicI64,
    first_length: AtomicI64,
    taken: AtomicI64,
    served: AtomicI64,
    time_by_grade: [AtomicI64; GRADES],
}

#[derive(Default)]
struct Grade {
    seen_at: AtomicI64,
    mean_time: Mean,
}

/// A request that was judged and not shed.
pub struct Work {
    claim: Claim,
    grade: usize,
    expected_time: Micros,
}

impl Shedder {
    /// A worker has taken a request. `idle` is how long it had none to take.
    pub fn begin(&self, now: Micros, idle: Micros, backlog: &impl Backlog) {
        if idle > LULL.max(2 * self.expected_time(0)) {
            self.cut.store(0, Relaxed);
        } else if idle > 0 {
            self.has_idled.store(true, Relaxed);
            self.pay(now, idle);
        }
        if self.observe(now, backlog).is_some() {
            self.trial.taken.fetch_add(1, Relaxed);
            if now - self.reviewed_at.load(Relaxed) >= REVIEW_EVERY
                && now - self.reviewed_at.swap(now, Relaxed) >= REVIEW_EVERY
            {
                self.review(now, backlog);
            }
        }
    }

    /// Looks at the backlog, and gives since when it has stood.
    pub fn observe(&self, now: Micros, backlog: &impl Backlog) -> Option<Micros> {
        let (is_empty, since) = (backlog.is_empty(), self.queued_since.load(Relaxed));
        if since == 0 && now - self.shed_at.load(Relaxed) > CALM {
            self.cut.store(0, Relaxed);
        }
        if is_empty {
            self.queued_since.store(0, Relaxed);
            return None;
        }
        if since != 0 {
            return Some(since);
        }
        self.trial.start(now, 0);
        self.queued_since.store(now, Relaxed);
        Some(now)
    }

    /// `None` sheds the request. The priority must be below critical.
    pub fn judge(&self, now: Micros, claim: Claim, backlog: &impl Backlog) -> Option<Work> {
        let grade = 1 + claim.priority as usize * SHARES + self.clients.share(claim);
        let expected_time = self.clients.mean_time(claim).get().unwrap_or_else(|| self.expected_time(grade));
        // What is shed counts too, or shedding a client would make it look light.
        self.clients.add(now, claim, expected_time);
        self.grades[grade].seen_at.store(now, Relaxed);
        self.trial.time_by_grade[grade].fetch_add(expected_time, Relaxed);

        let cut = self.cut.load(Relaxed);
        let is_shed = grade <= cut && self.is_in_the_way(now, grade, cut, backlog);
        if is_shed && grade == cut {
            self.shed_at.store(now, Relaxed);
            let owed = |debt: Micros| Some((debt + expected_time).min(MOST_DEBT * self.expected_time(cut)));
            _ = self.debt.try_update(Relaxed, Relaxed, owed);
        }
        if !is_shed && grade < cut {
            self.pay(now, expected_time);
        }
        (!is_shed).then_some(Work { claim, grade, expected_time })
    }

    /// A request that was not shed has held its worker for that long.
    pub fn served(&self, now: Micros, work: Option<Work>, time: Micros) {
        self.mean_time.add(time);
        self.trial.served.fetch_add(1, Relaxed);
        if let Some(Work { claim, grade, expected_time }) = work {
            self.grades[grade].mean_time.add(time);
            self.clients.mean_time(claim).add(time);
            self.clients.add(now, claim, time - expected_time);
        }
    }

    /// The pool has a new worker, so it may not be at its size yet.
    pub fn note_growth(&self, now: Micros) {
        self.grown_at.store(now, Relaxed);
    }

    fn is_in_the_way(&self, now: Micros, grade: usize, cut: usize, backlog: &impl Backlog) -> bool {
        let is_queued = self.observe(now, backlog).is_some();
        let is_spared = || is_same_priority(grade, cut) && self.has_idled.swap(false, Relaxed);
        if grade < cut && now - self.shed_at.load(Relaxed) < CONTENDED_FOR {
            is_queued || !is_spared()
        } else {
            is_queued && !is_spared()
        }
    }

    fn review(&self, now: Micros, backlog: &impl Backlog) {
        let (cut, stood) = (self.cut.load(Relaxed), now - self.trial.since.load(Relaxed));
        let is_current = |grade| self.is_seen_since(grade, now - stood / 4);
        let Some(next) = (cut + 1..GRADES).find(|&grade| is_current(grade)) else {
            return;
        };
        let patience = if is_same_priority(cut, next) { WITHIN_A_PRIORITY } else { FOR_A_PRIORITY };
        // A cut shows its effect only once the requests that it would have shed have ended.
        let one_request = self.expected_time(cut).max(self.expected_time(0)).min(MOST_PATIENCE);
        let least_stood = patience.stood.max((2 * one_request).min(MOST_PATIENCE));
        if stood < least_stood {
            return;
        }
        let is_growing = cut == 0 && now - self.grown_at.load(Relaxed) < GROWS_WITHIN;
        let least_wait = one_request.max(if is_growing { WAIT_WHILE_GROWING } else { patience.wait });
        let length = backlog.length();
        if cut > 0 && stood < MOST_PATIENCE && length.is_some_and(|length| !self.trial.has_failed(length)) {
            return;
        }
        let is_too_long = |length: i64| {
            let wait = length * stood / self.trial.taken.load(Relaxed).max(1);
            let drained = self.trial.first_length.load(Relaxed) - length;
            let is_long = length >= patience.length && wait >= least_wait;
            (is_long || wait >= LONGEST_WAIT) && length * stood > drained * DRAIN_TIME
        };
        // With no length to go by, only time tells a standing backlog from one that comes and goes.
        if length.map_or(stood >= 2 * least_stood, is_too_long) {
            let enough = self.trial.cut_for(next, length.unwrap_or(0), self.expected_time(0));
            let next = (next..=enough).rfind(|&grade| is_current(grade)).unwrap_or(next);
            self.trial.start(now, length.unwrap_or(0));
            self.shed_at.store(now, Relaxed);
            self.debt.store(self.first_debt(next), Relaxed);
            self.cut.store(next, Relaxed);
        }
    }

    fn pay(&self, now: Micros, spare_time: Micros) {
        let mut cut = self.cut.load(Relaxed);
        if cut == 0 {
            return;
        }
        let mut debt = self.debt.fetch_sub(spare_time, Relaxed) - spare_time;
        while debt <= 0 && cut > 0 {
            cut = (1..cut).rfind(|&grade| self.is_seen_since(grade, now - CALM)).unwrap_or(0);
            debt += self.first_debt(cut);
            self.debt.store(debt, Relaxed);
            self.cut.store(cut, Relaxed);
        }
    }

    fn first_debt(&self, grade: usize) -> Micros {
        MOST_DEBT / 2 * self.expected_time(grade)
    }

    fn expected_time(&self, grade: usize) -> Micros {
        self.grades[grade].mean_time.get().or(self.mean_time.get()).unwrap_or(MILLISECOND)
    }

    fn is_seen_since(&self, grade: usize, time: Micros) -> bool {
        self.grades[grade].seen_at.load(Relaxed) >= time.max(1)
    }
}

fn is_same_priority(grade: usize, other: usize) -> bool {
    grade.div_ceil(SHARES) == other.div_ceil(SHARES)
}

impl Trial {
    fn start(&self, now: Micros, length: i64) {
        self.since.store(now, Relaxed);
        self.first_length.store(length, Relaxed);
        self.time_by_grade
            .iter()
            .chain([&self.taken, &self.served])
            .for_each(|count| count.store(0, Relaxed));
    }

    /// Whether the backlog plainly still grows.
    fn has_failed(&self, length: i64) -> bool {
        self.served.load(Relaxed) >= FAIR_TRIAL
            && length - self.first_length.load(Relaxed) > self.taken.load(Relaxed) / 2
    }

    /// From `grade` up within its priority, the first that would shed half of what the backlog has grown by.
    fn cut_for(&self, grade: usize, length: i64, mean_time: Micros) -> usize {
        let (taken, growth) = (self.taken.load(Relaxed), (length - self.first_length.load(Relaxed)).max(0));
        let mut shed = 0;
        let is_enough = |&grade: &usize| {
            shed += self.time_by_grade[grade].load(Relaxed);
            2 * (shed / mean_time) * (taken + growth) >= growth * taken
        };
        let highest = grade.next_multiple_of(SHARES);
        (grade..highest).find(is_enough).unwrap_or(highest)
    }
}
