//! A lock in shared memory that outlives a killed holder and gives up on a stopped one.
//!
//! It is one word that names its [`Holder`]. A waiter writes nothing until the lock is its own, so killing
//! one harms nobody.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::Duration;

use super::holder::Holder;
use crate::time::{MILLISECOND, Micros, uptime};

const FREE: u64 = 0;
/// A lock is held for tens of nanoseconds, so a short spin usually saves a sleep.
const SPINS: u32 = 40;

/// Any bytes are a valid lock: a word that names no live holder is taken over.
#[repr(C)]
pub struct Lock {
    holder: AtomicU64,
    /// 1 if someone timed out here and nobody has had the lock since. The rest then wait only briefly.
    stalled: AtomicU32,
}

pub struct Guard<'a>(&'a Lock);

/// Why a lock, or what it guards, could not be had.
pub enum Trouble {
    /// The holder did not let go in time. It is news to the first caller that notices.
    Stalled { is_news: bool },
    /// This process has no descriptor or addresses left.
    Resources,
}

impl Lock {
    /// The new holder may find the work of a killed one half done.
    #[inline(always)]
    pub fn lock(&self, holder: &Holder, timeout: Micros) -> Result<Guard<'_>, Trouble> {
        let id = holder.id().ok_or(Trouble::Resources)?;
        self.take_from(FREE, id).map_or_else(|| self.wait(holder, id, timeout), Ok)
    }

    /// Never sleeps.
    #[inline]
    pub fn try_lock(&self, holder: &Holder) -> Option<Guard<'_>> {
        let id = holder.id()?;
        self.take_from(FREE, id).or_else(|| self.contend(holder, id))
    }

    #[inline(always)]
    fn take_from(&self, former: u64, id: u64) -> Option<Guard<'_>> {
        self.holder.compare_exchange(former, id, Acquire, Relaxed).ok().map(|_| Guard(self))
    }

    #[cold]
    fn contend(&self, holder: &Holder, id: u64) -> Option<Guard<'_>> {
        for spin in 0..SPINS {
            (0..4 + spin).for_each(|_| std::hint::spin_loop());
            if self.holder.load(Relaxed) == FREE
                && let Some(guard) = self.take_from(FREE, id)
            {
                return Some(guard);
            }
        }
        let former = self.holder.load(Relaxed);
        (former == FREE || holder.is_gone(former)).then(|| self.take_from(former, id))?
    }

    #[cold]
    fn wait(&self, holder: &Holder, id: u64, timeout: Micros) -> Result<Guard<'_>, Trouble> {
        let timeout = if self.stalled.load(Relaxed) == 1 { timeout.min(MILLISECOND) } else { timeout };
        poll(timeout, || self.contend(holder, id))
            .ok_or_else(|| Trouble::Stalled { is_news: self.stalled.swap(1, Relaxed) != 1 })
    }
}

/// Tries until the time is up, with pauses that grow to a millisecond.
pub fn poll<T>(timeout: Micros, mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    let start = uptime();
    loop {
        let waited = uptime() - start;
        let outcome = attempt();
        if outcome.is_some() || waited >= timeout {
            return outcome;
        }
        // Uneven, so that waiters stop meeting one another.
        let pause = (waited / 8).min(MILLISECOND) + 10 + start % 32;
        std::thread::sleep(Duration::from_micros(pause as u64));
    }
}

impl Guard<'_> {
    /// Whether this holder is the first after a stall.
    #[inline]
    pub fn ends_stall(&self) -> bool {
        self.0.stalled.load(Relaxed) == 1 && self.0.stalled.swap(0, Relaxed) == 1
    }
}

impl Drop for Guard<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.holder.store(FREE, Release);
    }
}
